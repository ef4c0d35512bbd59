"""Adapters for the programs that run agents. They are clients of the local door, and no more."""

from importlib import import_module
from pathlib import Path
from typing import NamedTuple, Protocol, cast

from antline.home import Home

# By the name of the host's program.
MODULES = {"dsh": "dsh", "claude": "claude_code", "codex": "codex"}


class Change(NamedTuple):
    """An edit to one of a host's files. None stands for a file that does not exist."""

    path: Path
    before: bytes | None
    after: bytes | None


class Host(Protocol):
    """What a host's module offers to `antline run`, `connect` and `disconnect`."""

    def run(self, home: Home, agent: str, argv: list[str]) -> int:
        """Run the host as `agent`, changing none of its files, and return its exit status."""

    def connect(self, home: Home) -> list[Change]:
        """The edits that set the host up for good. The command shows and applies them."""

    def disconnect(self, home: Home) -> list[Change]:
        """The edits that undo those."""


def load(name: str) -> Host:
    return cast(Host, import_module(f"{__name__}.{MODULES[name]}"))
