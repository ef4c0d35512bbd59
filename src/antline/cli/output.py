"""Plain output, for the commands that must start quickly. Nothing here can steer a terminal."""

import json
import sys
from collections.abc import Iterable
from typing import Any

import click

from antline.text import printable

_NEXT_STEPS = {
    "unreachable": "Start the recipient, or see `antline doctor`.",
    "unauthorized": "`antline doctor` on the recipient's machine names the fix.",
}

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def say(text: str) -> None:
    print(printable(text), flush=True)


def complain(text: str) -> None:
    print(f"antline: {printable(' '.join(text.splitlines()))}", file=sys.stderr)


def print_json(data: object, *, indent: int | None = 2) -> None:
    print(json.dumps(data, indent=indent), flush=True)


def print_json_list(items: Iterable[object]) -> None:
    """As `print_json` would, but holding only one item at a time."""
    before = "["
    for item in items:
        print(before + json.dumps([item], indent=2)[1:-2], end="")
        before = ","
    print("[]" if before == "[" else "\n]", flush=True)


def report(data: object, text: str, as_json: bool) -> None:
    if as_json:
        print_json(data)
    else:
        say(text)


def report_outcome(data: dict[str, Any], text: str, as_json: bool) -> None:
    """For a tool's result that has a `state`. An error ends the command."""
    failed = data["state"] == "error"
    if as_json or not failed:
        report(data, text, as_json)
    if failed:
        step = _NEXT_STEPS.get(data["status"], "")
        complain(f"{data['status']}: {data['detail']} {step}".rstrip())
        sys.exit(1)
