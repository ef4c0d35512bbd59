"""antline run, connect and disconnect"""

import difflib
import os
import sys
from contextlib import suppress
from itertools import takewhile

import click

from antline import conversations, hosts
from antline.cli.agent import save, turns_option, wake_option
from antline.cli.output import json_option, report
from antline.errors import InvalidInput
from antline.home import Home, write_atomically
from antline.hosts import Change
from antline.hosts.launch import agent_environment, become, find_program
from antline.hosts.versions import require_supported
from antline.settings import portable_name
from antline.shell import require_person

_host_argument = click.argument("host", type=click.Choice(list(hosts.MODULES)))
_dry_run_option = click.option("--dry-run", is_flag=True, help="Only show what would change.")


@click.command("run")
@click.argument("name")
@wake_option
@turns_option
@click.option(
    "--resume", is_flag=True, help="Take up its last conversation here, ready to be woken."
)
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
def run_command(
    name: str, wake: tuple[str, ...], turns: int | None, resume: bool, command: tuple[str, ...]
) -> None:
    """Start a host as the agent NAME, which is added if it is new.

    \b
    antline run ada --wake lily -- dsh web
    antline run lily --wake ada -- claude

    None of the host's files is changed. A program that is no host of antline's is run
    with ANTLINE_AGENT set.
    """  # fmt: skip
    home, name, argv = Home(), portable_name(name), list(command)
    program, host = os.path.abspath(find_program(argv[0])), hosts.name_of(argv[0])
    if host:
        require_supported(home, host, program)
    elif resume:
        raise InvalidInput(f"--resume needs one of these hosts: {', '.join(hosts.MODULES)}.")
    save(home, name, wake, turns)
    if not host:
        sys.exit(become(argv, agent_environment(home, name)))
    if resume:
        latest = conversations.latest(home, name, host, os.getcwd())
        argv = hosts.load_resumable(host).command(home, name, argv, latest)
    sys.exit(hosts.load(host).run(home, name, argv))


@click.command("connect")
@_host_argument
@_dry_run_option
@json_option
def connect_command(host: str, dry_run: bool, as_json: bool) -> None:
    """Set a host up for good, so that it needs no `antline run`."""
    require_person()
    _apply(hosts.load(host).connect(Home()), f"{host} is connected", dry_run, as_json)


@click.command("disconnect")
@_host_argument
@_dry_run_option
@json_option
def disconnect_command(host: str, dry_run: bool, as_json: bool) -> None:
    """Take antline out of a host's files again."""
    require_person()
    _apply(hosts.load(host).disconnect(Home()), f"{host} is disconnected", dry_run, as_json)


def _apply(changes: list[Change], outcome: str, dry_run: bool, as_json: bool) -> None:
    changes = [change for change in changes if change.before != change.after]
    diffs = [{"path": str(change.path), "diff": _diff(change)} for change in changes]
    for change in () if dry_run else changes:
        _write(change)
    closing = f"{outcome}. Restart it to take that up." if changes else f"{outcome} already."
    lines = [each["diff"] for each in diffs] + ["Nothing was changed." if dry_run else closing]
    report({"applied": not dry_run, "changes": diffs}, "\n".join(lines), as_json)


def _write(change: Change) -> None:
    if change.after is None and not change.path.is_symlink():
        change.path.unlink()
        with suppress(OSError):  # A folder of our own goes with its last file.
            for folder in takewhile(lambda each: "antline" in each.parts[-2:], change.path.parents):
                folder.rmdir()
    else:
        target = change.path.resolve()  # Dotfiles are often links into a repository.
        mode = target.stat().st_mode if change.before is not None else None
        write_atomically(target, change.after or b"")
        if mode:
            target.chmod(mode)


def _diff(change: Change) -> str:
    before, after = (
        (x or b"").decode(errors="replace").splitlines() for x in (change.before, change.after)
    )
    # No lines of context: a host's settings may hold secrets.
    path = str(change.path)
    return "\n".join(difflib.unified_diff(before, after, path, path, n=0, lineterm=""))
