"""Asking the node, for commands and hooks."""

from contextlib import suppress
from typing import Any

from antline.door.build import node_is_older
from antline.door.request import TIMEOUT_S, NotRunning, call_running
from antline.home import Home
from antline.shell import in_agents_shell


def call(home: Home, op: str, *, timeout: float | None = TIMEOUT_S, **arguments: object) -> Any:
    """Ask the node. It is started if none runs, or replaced if it is older: see `start_node`."""
    inside = in_agents_shell()
    if inside or not node_is_older(home):
        with suppress(NotRunning):
            return call_running(home, op, timeout=timeout, **arguments)
    from antline.door.start import start_node  # Late, as subprocess is slow to import.

    home.create()
    start_node(home, unless_stopped=inside)
    return call_running(home, op, timeout=timeout, **arguments)
