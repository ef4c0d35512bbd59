"""antline status"""

import time
from collections import Counter
from typing import Any

import click
from rich.filesize import decimal
from rich.text import Text

from antline.cli.output import json_option, print_json, report
from antline.cli.rich_output import console, plain, print_findings, print_table
from antline.door.call import call
from antline.door.request import call_running
from antline.door.start import is_running
from antline.home import Home
from antline.node.oversight.finding import key_conflict
from antline.text import count, duration, one_line

_COLOURS = {"busy": "cyan", "idle": "green", "offline": "dim", "blocked": "yellow"}
_COLOURS |= {"stopped": "yellow", "error": "red", "unresponsive": "red"}
_HEADINGS = "AGENT", "STATE", "FOR", "SESSIONS", "WAITING", "OWES", "TURNS", "WAKES", "CONTEXT"
MOST_ALERTS = 3
MOST_REASONS = 5  # Lines about one agent's waiting mail.


@click.command("status")
@json_option
def status_command(as_json: bool) -> None:
    """Show the node, its agents, and anything that holds mail back."""
    home = Home()
    if home.stopped.exists() and not is_running(home):
        return report(
            {"running": False}, "The node was stopped. `antline serve` starts it.", as_json
        )
    status = call(home, "status")
    findings = call_running(home, "findings")
    if as_json:
        return print_json(status | {"findings": findings})
    _print_node(status)
    if status["agents"]:
        print_table((*_HEADINGS, "TOKENS", "WAKES FOR"), map(_row, status["agents"]))
    else:
        console.print("No agent yet. `antline run NAME -- dsh web` adds one and starts its host.")
    if lines := [line for agent in status["agents"] for line in _waiting(agent)]:
        console.print(plain("\n" + "\n".join(lines)), soft_wrap=True)
    if status["for_me"]:
        console.print(plain(f"\n{for_me_line(status['for_me'])}", "bold"))
    # The table says which agents are offline, and that is often how their owner wants them.
    if findings := [each for each in findings if each["code"] != "no-adapter"]:
        console.print()
        print_findings(findings)
    if alerts := status["alerts"][-MOST_ALERTS:]:
        console.print(plain("\nLatest alerts", "bold"))
        console.print(plain("\n".join(f"  {event_line(each)}" for each in alerts)), soft_wrap=True)
    return None


def _print_node(status: dict[str, Any]) -> None:
    mesh, fleet, up = status["mesh"], status["fleet"], duration(time.time() - status["started"])
    lines = [f"Node {status['pid']} serves {status['home']}, up {up}"]
    if mesh["listening"]:
        lines.append(f"Mesh on {mesh['host']}:{mesh['port']}")
    if fleet and fleet["connected"]:
        lines.append(f"Fleet on {fleet['url']}, as {fleet['name']}")
    console.print(plain("\n".join(lines) + "\n"), soft_wrap=True)


def _row(agent: dict[str, Any]) -> list[object]:
    hosts = Counter(session["host"] for session in agent["sessions"])
    return [
        plain(agent["name"], "bold"),
        state_cell(agent),
        duration(time.time() - agent["since"]),
        ", ".join(host if n == 1 else f"{n} {host}" for host, n in hosts.items()) or "-",
        plain(agent["pending"], "yellow" if agent["pending"] else ""),
        owes_cell(agent),
        f"{agent['turns']}/{agent['runaway_limit']}",
        agent["wakes"],
        decimal(agent["context_bytes"]).replace(" bytes", " B"),
        tokens_cell(agent),
        one_line(", ".join(agent["wake"]), 60) or "nobody",
    ]


def state_cell(agent: dict[str, Any]) -> Text:
    held = [(f", {word}", "yellow") for word in ("paused", "tripped") if agent[word]]
    return Text.assemble((agent["state"], _COLOURS[agent["state"]]), *held)


def owes_cell(agent: dict[str, Any]) -> Text:
    stalled = sum(agent["owes"]["stalled"].values())
    total = str(agent["owes"]["open"] + stalled)
    return Text.assemble(total, (f" ({stalled} stalled)" if stalled else "", "red"))


def tokens_cell(agent: dict[str, Any]) -> str:
    if agent["input_tokens"] is None:
        return "unknown"
    return "/".join(_short(agent[key]) for key in ("input_tokens", "output_tokens"))


def _short(number: int) -> str:
    if number < 10_000:
        return str(number)
    return f"{number / 1e3:.0f}k" if number < 999_500 else f"{number / 1e6:.1f}M"


def for_me_line(number: int) -> str:
    return f"You have {count(number, 'message')}: `antline inbox me`."


def event_line(event: dict[str, Any]) -> str:
    times = f" ({event['count']} times)" if event["count"] > 1 else ""
    when = time.strftime("%a %H:%M", time.localtime(event["last"]))
    return f"{when} {one_line(event['text'], 400)}{times}"


def _waiting(agent: dict[str, Any]) -> list[str]:
    name, groups = agent["name"], agent["waiting"]
    lines = [
        f"{name} has {count(each['count'], 'message')} waiting from {each['from']}: {each['why']}."
        for each in groups[:MOST_REASONS]
    ]
    if len(groups) > MOST_REASONS:
        lines.append(f"`antline inbox {name}` shows the rest.")
    return lines


def conflict_text(conflict: dict[str, str]) -> str:
    finding = key_conflict(conflict)
    return f"{finding.text} {finding.fix}"
