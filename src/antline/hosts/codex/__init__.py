"""Codex runs the adapter as an MCP server, calls it from hooks, and is woken by its app-server.

The relay imports this package and must stay small, so each command imports what it needs.
"""

import os
from pathlib import Path

from antline.home import Home
from antline.hosts import Change


def run(home: Home, agent: str, argv: list[str]) -> int:
    from antline.hosts.codex import launch

    return launch.run(home, agent, argv)


def connect(home: Home) -> list[Change]:
    from antline.hosts.codex import setup

    return setup.connect(home)


def disconnect(home: Home) -> list[Change]:
    from antline.hosts.codex import setup

    return setup.disconnect(home)


def codex_home() -> Path:
    return Path(os.environ.get("CODEX_HOME") or "~/.codex").expanduser()
