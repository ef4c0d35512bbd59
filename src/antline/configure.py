"""Edit antline.toml, keeping its comments. A running node sees the change at its next request."""

import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from filelock import FileLock

from antline import settings
from antline.errors import InvalidInput, NotFound
from antline.home import Home, write_atomically
from antline.mesh.keys import agent_key
from antline.shell import require_person
from antline.toml_text import rewrite


@contextmanager
def editing(home: Home) -> Iterator[dict[str, Any]]:
    """Yield the document, and save it if it has changed and is still valid."""
    require_person()
    home.create()
    with FileLock(home.path / "settings.lock", mode=0o600):
        before = settings.read_text(home.settings)
        settings.parse(before, home.settings)
        document = tomllib.loads(before)
        yield document
        after = rewrite(before, document)
        if re.search("[\ud800-\udfff]", after):
            raise InvalidInput("An argument is not valid UTF-8 text.")
        for name, agent in settings.parse(after, home.settings).agents.items():
            agent_key(home, name, agent.key_path)
        if after != before:
            write_atomically(home.settings.resolve(), after.encode())


def agent_table(document: dict[str, Any], name: str) -> dict[str, Any]:
    """The agent's table, made if there is none."""
    agents = document.setdefault("agents", {})
    name = _spelling(agents, name) or settings.portable_name(name)
    table: dict[str, Any] = agents.setdefault(name, {"wake": []})
    return table


def save_agent(home: Home, name: str, changes: Mapping[str, object]) -> None:
    """Add the agent, or update it. A key that `changes` leaves out or sets to None is kept."""
    with editing(home) as document:
        table = agent_table(document, name)
        table.update({key: value for key, value in changes.items() if value is not None})


def remove_agent(home: Home, name: str) -> None:
    with editing(home) as document:
        spelling = _spelling(document.get("agents", {}), name)
        if spelling is None:
            raise NotFound(f"There is no agent {name!r}. `antline agent list` shows them.")
        del document["agents"][spelling]


def _spelling(agents: Mapping[str, object], name: str) -> str | None:
    return next((key for key in agents if key.lower() == name.lower()), None)
