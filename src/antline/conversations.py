"""Each agent's latest conversation on each host, which the node notes and `run --resume` takes up.

A host's own "continue" would not do: it gives every agent in a folder the same conversation.
"""

import os
import re
from contextlib import suppress
from pathlib import Path

import msgspec

from antline.home import Home, write_atomically

_PLAIN_ID = re.compile(r"\w[\w.:-]*")  # It goes on a command line, and into paths.


class Conversation(msgspec.Struct, frozen=True):
    id: str
    folder: str


def remember(home: Home, agent: str, host: str, conversation: Conversation) -> None:
    by_host = _load(home, agent)
    if by_host.get(host) != conversation:
        with suppress(OSError):  # A full disk must not fail the turn.
            write_atomically(
                _file(home, agent), msgspec.json.encode(by_host | {host: conversation})
            )


def latest(home: Home, agent: str, host: str, folder: str) -> str | None:
    """The conversation's id, unless it was in another folder."""
    known = _load(home, agent).get(host)
    if not known or not _PLAIN_ID.fullmatch(known.id):
        return None
    return known.id if os.path.realpath(known.folder) == os.path.realpath(folder) else None


def _load(home: Home, agent: str) -> dict[str, Conversation]:
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode(_file(home, agent).read_bytes(), type=dict[str, Conversation])
    return {}


def _file(home: Home, agent: str) -> Path:
    return home.path / "conversations" / f"{agent}.json"
