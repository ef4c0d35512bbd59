"""Which agent a root session belongs to. Only the host's own facts count, never a model's."""

from collections.abc import Mapping
from pathlib import Path

from antline.errors import NotConfigured
from antline.home import Home
from antline.protocol.adapters import Open
from antline.settings import AgentSettings


def bind(
    agents: Mapping[str, AgentSettings], home: Home, facts: Open, folders: tuple[Path, ...]
) -> str:
    """The agent's name, or "" if no rule fits. Raises NotConfigured on a tie or a wrong name.

    `folders` are the session's directory and workspace.
    """
    session_id, preset = facts.session, facts.preset
    if named := facts.agent:
        if named.lower() not in agents:
            raise NotConfigured(f"ANTLINE_AGENT is {named!r}, but there is no such agent")
        return named.lower()
    rules = {
        "session_id": [name for name, a in agents.items() if a.session_id == session_id],
        "preset": [name for name, a in agents.items() if preset and a.preset == preset],
        "workspace": _closest(agents, home, folders),
    }
    for rule, names in rules.items():
        if len(names) > 1:
            raise NotConfigured(f"the agents {' and '.join(names)} match its {rule} equally")
        if names:
            return names[0]
    return ""


def _closest(
    agents: Mapping[str, AgentSettings], home: Home, folders: tuple[Path, ...]
) -> list[str]:
    """The agents whose workspace is the nearest folder around the session."""
    places = {
        name: home.resolve(a.workspace).resolve() for name, a in agents.items() if a.workspace
    }
    for folder in folders if places else ():
        for around in (folder.resolve(), *folder.resolve().parents):
            if names := [name for name, place in places.items() if place == around]:
                return names
    return []
