"""antline doctor"""

import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import click
import msgspec
from rich.text import Text

from antline import settings
from antline.cli import file_checks
from antline.cli.output import complain, json_option, print_json
from antline.cli.rich_output import console, plain, print_findings, working
from antline.door.build import node_build, node_is_older
from antline.door.call import call
from antline.door.request import NotRunning, Sandboxed, address, call_running
from antline.door.start import is_running
from antline.errors import AntlineError, InvalidSettings, NodeUnavailable
from antline.home import Home
from antline.mesh.proxy import public_proxies
from antline.node.oversight.finding import CHECKS, Finding, ok
from antline.shell import require_person
from antline.text import count
from antline.version import VERSION

ANSWER_S = 10


@click.command("doctor")
@click.option("--offline", is_flag=True, help="Ask no peer and no registry.")
@click.option("--alert", is_flag=True, help="Send a test alert first.")
@json_option
def doctor_command(offline: bool, alert: bool, as_json: bool) -> None:
    """Find what keeps mail from arriving or from waking an agent, and say how to fix it.

    The exit status is 1 if anything blocks delivery.
    """
    if alert:
        require_person()
    with working("Checking the node, its hosts and its peers"):
        findings = _in_order(list(_examine(Home(), network=not offline, test_alert=alert)))
    failed, warned = (sum(each.level == level for each in findings) for level in ("fail", "warn"))
    rows = msgspec.to_builtins(findings)
    if as_json:
        print_json({"ok": not failed, "findings": rows})
    else:
        print_findings(rows)
    if failed:
        complain(f"Delivery is blocked by {count(failed, 'problem')}. Each is shown with its fix.")
        sys.exit(1)
    if not as_json:
        warnings = f" {count(warned, 'warning')}." if warned else ""
        verdict = plain("Nothing blocks delivery.", "green")
        if any(each.check == "mail" and each.level == "warn" for each in findings):
            verdict = plain("Some work has not come back.", "yellow")
        console.print(Text.assemble("\n", verdict, warnings))


def _examine(home: Home, **options: bool) -> Iterator[Finding]:
    loaded = None
    try:
        loaded = settings.load(home.settings)
        yield ok("settings", str(home.settings) if home.settings.exists() else "The defaults.")
    except InvalidSettings as error:
        yield Finding("fail", "settings", "bad-settings", str(error), "Correct the file.")
    yield from file_checks.disk(home)
    yield from file_checks.file_system(home)
    yield from file_checks.set_ups(home)
    yield from file_checks.host_versions(home)
    agents = []
    try:
        agents = call_running(home, "status", timeout=ANSWER_S)["agents"]
    except NotRunning:
        pass
    except Sandboxed as error:
        yield Finding("fail", "node", "sandboxed", str(error), "Run this outside the sandbox.")
        return
    except NodeUnavailable:
        with suppress(NotRunning):  # The silence was another program's, on a dead node's port.
            pid = address(home).pid
            text = f"The node has not answered in {ANSWER_S} s."
            fix = f"End process {pid} if it is antline. The next command starts another."
            yield Finding("fail", "node", "node-stalled", text, fix)
            return
    if loaded:  # Before a node is started, as that would replace a key that is gone.
        yield from file_checks.keys(home, loaded, {a["name"]: a["fingerprint"] for a in agents})
    try:
        yield from _ask_the_node(home, **options)
        if loaded:
            yield from _proxy(home, loaded.mesh)
    except AntlineError as error:
        yield _no_node(home, error)
        yield from file_checks.store(home)
        if loaded and loaded.agents and not is_running(home):
            yield from file_checks.port(home, loaded.mesh)


def _ask_the_node(home: Home, **options: bool) -> list[Finding]:
    ask = call_running if home.stopped.exists() else call
    status: dict[str, Any] = ask(home, "status", timeout=ANSWER_S)
    found = call_running(home, "doctor", timeout=120, **options)
    running = ok("node", f"Version {status['version']} runs as process {status['pid']}.")
    if node_is_older(home):
        text = f"Process {status['pid']} is a node from before this install of {VERSION}."
        fix = "From your own terminal, run `antline stop` and `antline serve --background`."
        running = Finding("warn", "node", "node-outdated", text, fix)
    return [running, *msgspec.convert(found, list[Finding])]


def _proxy(home: Home, mesh: settings.MeshSettings) -> Iterator[Finding]:
    """Name the node's proxy. Unless the settings choose one, it is that of whoever started it."""
    if not (build := node_build(home)):
        return
    here = public_proxies(mesh.proxy)
    in_use = build.proxies if mesh.proxy is None else here
    if in_use != here:
        text = f"The node was started with {_named(in_use)}, but this shell has {_named(here)}."
        fix = f"To choose, set mesh.proxy in {home.settings}, or restart the node from here."
        yield Finding("warn", "proxy", "other-proxy", text, fix)
    elif in_use:
        source = "its environment" if mesh.proxy is None else "mesh.proxy"
        yield ok("proxy", f"The node uses {_named(in_use)}, from {source}.")


def _named(proxies: dict[str, str]) -> str:
    named = (f"the proxy {url} for {scheme}" for scheme, url in proxies.items())
    return " and ".join(named) or "no proxy"


def _no_node(home: Home, error: AntlineError) -> Finding:
    if isinstance(error, NotRunning) and home.stopped.exists():
        text = "The node was stopped, and hosts do not start it again."
        return Finding("fail", "node", "stopped", text, "Run `antline serve --background`.")
    fix = f"Fix what else is listed here, then run `antline serve`. Its log is {home.log}."
    return Finding("fail", "node", "no-node", str(error), fix)


def _in_order(findings: list[Finding]) -> list[Finding]:
    """Each check's troubles, once each and the worst first, or else its first word of health."""
    shown: list[Finding] = []
    for check in CHECKS:
        own = {each.text: each for each in findings if each.check == check}.values()
        troubles = sorted((each for each in own if each.level != "ok"), key=lambda x: x.level)
        shown += troubles or list(own)[:1]
    return shown
