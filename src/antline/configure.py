"""Edit antline.toml, keeping its comments. A running node sees the change at its next request."""

import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from filelock import FileLock

from antline import settings
from antline.errors import InvalidInput, InvalidSettings, NotFound
from antline.home import Home, write_atomically
from antline.mesh.keys import agent_key
from antline.shell import require_person
from antline.toml_text import append, rewrite


@contextmanager
def editing(home: Home) -> Iterator[dict[str, Any]]:
    """Yield the document, and save it if it has changed and is still valid."""
    with _locked(home) as text:
        document = tomllib.loads(text)
        yield document
        _save(home, text, _with_document(text, document))


def agent_table(document: dict[str, Any], name: str) -> dict[str, Any]:
    """The agent's table, made if there is none."""
    agents = document.setdefault("agents", {})
    name = _spelling(agents, name) or settings.portable_name(name)
    table: dict[str, Any] = agents.setdefault(name, {"wake": []})
    return table


def save_agent(home: Home, name: str, changes: Mapping[str, object]) -> None:
    """Add the agent, or update it. A key that `changes` leaves out or sets to None is kept."""
    values = {key: value for key, value in changes.items() if value is not None}
    with _locked(home) as text:
        if (name := settings.portable_name(name)) not in settings.parse(text, home.settings).agents:
            # Taking the text apart costs more with each agent. An inline `agents` table needs it.
            with suppress(InvalidSettings):
                return _save(home, text, append(text, ("agents", name), {"wake": []} | values))
        document = tomllib.loads(text)
        agent_table(document, name).update(values)
        return _save(home, text, _with_document(text, document))


def remove_agent(home: Home, name: str) -> None:
    with editing(home) as document:
        spelling = _spelling(document.get("agents", {}), name)
        if spelling is None:
            raise NotFound(f"There is no agent {name!r}. `antline agent list` shows them.")
        del document["agents"][spelling]


@contextmanager
def _locked(home: Home) -> Iterator[str]:
    """Yield the file's text, which is valid, and keep other editors out meanwhile."""
    require_person()
    home.create()
    with FileLock(home.path / "settings.lock", mode=0o600):
        text = settings.read_text(home.settings)
        settings.parse(text, home.settings)
        yield text


def _with_document(text: str, document: dict[str, Any]) -> str:
    return text if document == tomllib.loads(text) else rewrite(text, document)


def _save(home: Home, before: str, after: str) -> None:
    """Raises, and changes nothing, unless the settings and each new key can be used."""
    if after == before:
        return
    if re.search("[\ud800-\udfff]", after):
        raise InvalidInput("An argument is not valid UTF-8 text.")
    known = settings.parse(before, home.settings).agents
    for name, agent in settings.parse(after, home.settings).agents.items():
        if agent != known.get(name):
            agent_key(home, name, agent.key_path)
    write_atomically(home.settings.resolve(), after.encode())


def _spelling(agents: Mapping[str, object], name: str) -> str | None:
    return next((key for key in agents if key.lower() == name.lower()), None)
