"""A length of time on the command line, such as 12h."""

import re

import click

_UNITS = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400, "w": 604_800}


def seconds(context: click.Context, option: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    found = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?) ?([a-z]+)", text.strip().lower())
    if not found or found[2] not in _UNITS:
        raise click.BadParameter(f"{text!r} is no length of time. Write 90s, 30m, 12h, 2d or 1w.")
    return float(found[1]) * _UNITS[found[2]]
