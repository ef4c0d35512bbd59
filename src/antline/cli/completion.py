"""antline completion, and the names that a shell is offered. None of it starts a node."""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial

import click
from click.shell_completion import CompletionItem, get_completion_class

from antline import settings
from antline.door.request import call_running
from antline.errors import AntlineError
from antline.home import Home

Source = Callable[[Home], Iterable[str]]


@click.command("completion")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion_command(context: click.Context, shell: str) -> None:
    """Print the script that lets a shell complete commands and names.

    \b
    bash, in ~/.bashrc:     eval "$(antline completion bash)"
    zsh, in ~/.zshrc:       eval "$(antline completion zsh)"
    fish, in config.fish:   antline completion fish | source
    """  # fmt: skip
    completer = get_completion_class(shell)
    assert completer
    click.echo(completer(context.find_root().command, {}, "antline", "_ANTLINE_COMPLETE").source())


def _agents(home: Home) -> Iterable[str]:
    return settings.load(home.settings).agents


def _teams(home: Home) -> Iterable[str]:
    return filter(None, (agent.team for agent in settings.load(home.settings).agents.values()))


def _peers(home: Home) -> Iterable[str]:
    with suppress(AntlineError):
        return list(call_running(home, "peer_names", timeout=1))
    return [*_agents(home), *(os.listdir(home.peers) if home.peers.is_dir() else ())]


def _message_ids(home: Home) -> Iterable[str]:
    return [message["id"] for message in reversed(call_running(home, "log", timeout=1))]


# By a parameter's name, or by its command's name and its own.
_SOURCES: dict[str, Source] = {
    "name": _agents,
    "names": _agents,
    "team": _teams,
    "agent": _agents,
    "to": _peers,
    "wake": _peers,
    "peer remove name": _peers,
    "peer sync name": _peers,
    "peer trust name": _peers,
    "message_id": _message_ids,
    "ref": _message_ids,
}


def offer_names(command: click.Command, path: str) -> None:
    for parameter in command.params:
        source = _SOURCES.get(f"{path} {parameter.name}") or _SOURCES.get(parameter.name or "")
        if source:
            parameter.shell_complete = partial(_complete, source)  # type: ignore[method-assign]
    for name, child in getattr(command, "commands", {}).items():
        offer_names(child, f"{path} {name}")


def _complete(source: Source, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
    with suppress(AntlineError, OSError):
        # Peers choose ids, and a shell puts what we offer on its command line unquoted.
        names = filter(settings.WIRE_NAME.fullmatch, dict.fromkeys(source(Home())))
        return [CompletionItem(name) for name in names if name.startswith(incomplete)]
    return []
