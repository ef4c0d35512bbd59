"""Which agent a root session belongs to. Only the host's own facts count, never a model's."""

from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

from antline.errors import NotConfigured
from antline.field.workspace import workspace_of
from antline.home import Home
from antline.protocol.adapters import Open
from antline.settings import AgentSettings


class Rules:
    """The binding rules as they stand now. Links may change, so keep them for one operation."""

    def __init__(self, agents: Mapping[str, AgentSettings], home: Home) -> None:
        self._agents = agents
        self._home = home

    def bind(self, facts: Open) -> str:
        """The agent's name, or "" if no rule fits. Raises NotConfigured on a tie or wrong name."""
        if named := facts.agent:
            if named.lower() not in self._agents:
                raise NotConfigured(f"ANTLINE_AGENT is {named!r}, but there is no such agent")
            return named.lower()
        agents, preset = self._agents.items(), facts.preset
        rules = {
            "session_id": [name for name, a in agents if a.session_id == facts.session],
            "preset": [name for name, a in agents if preset and a.preset == preset],
            "workspace": self._closest(Path(facts.cwd)),
        }
        for rule, names in rules.items():
            if len(names) > 1:
                raise NotConfigured(f"the agents {' and '.join(names)} match its {rule} equally")
            if names:
                return names[0]
        return ""

    @cached_property
    def _by_workspace(self) -> dict[Path, list[str]]:
        places = defaultdict(list)
        for name, agent in self._agents.items():
            if agent.workspace:
                places[self._home.resolve(agent.workspace).resolve()].append(name)
        return places

    def _closest(self, cwd: Path) -> list[str]:
        """The agents of the nearest folder around the session, or else around its workspace."""
        if not self._by_workspace:
            return []
        return self._around(cwd.resolve()) or self._around(workspace_of(cwd))

    def _around(self, folder: Path) -> list[str]:
        return next(filter(None, map(self._by_workspace.get, (folder, *folder.parents))), [])
