"""This node's agents and their keys."""

from collections.abc import Iterator, Mapping

from nacl.signing import SigningKey

from antline.core import guards, lifecycle
from antline.core.agent import Agent
from antline.errors import no_agent
from antline.home import Home, Stamp, stamp
from antline.mesh.identity import Peer
from antline.mesh.keys import agent_key, key_file
from antline.node.runner import Runner
from antline.settings import AgentSettings
from antline.store.agents import load_guards
from antline.store.database import Store
from antline.store.ledger import Ledger


class Agents(Mapping[str, Agent]):
    """The configured agents. One that is removed keeps its mail and guards, should it return."""

    def __init__(self, home: Home, store: Store, ledger: Ledger, runner: Runner) -> None:
        self.tables: Mapping[str, AgentSettings] = {}
        self.signing_keys: dict[str, SigningKey] = {}
        self._key_stamps: dict[str, Stamp] = {}
        self._home = home
        self._runner = runner
        self._ledger = ledger
        self._ever: dict[str, Agent] = {}
        for name, saved in load_guards(store).items():
            runner.handle(self.remembered(name), lifecycle.restore, saved)
        for name, lane, seq in ledger.pending():
            lifecycle.restore_mail(self.remembered(name), lane, seq)

    def __getitem__(self, name: str) -> Agent:
        if name not in self.tables:
            raise KeyError(name)
        return self._ever[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.tables)

    def __len__(self) -> int:
        return len(self.tables)

    def named(self, name: str) -> Agent:
        if agent := self.get(name.lower()):
            return agent
        raise no_agent(name, self)

    def remembered(self, name: str) -> Agent:
        """The agent, whether or not it is still configured."""
        if name not in self._ever:
            self._ever[name] = Agent(name, self._ledger.get)
        return self._ever[name]

    def public_key(self, name: str) -> bytes:
        return bytes(self.signing_keys[name].verify_key)

    def as_peer(self, name: str, url: str | None = None) -> Peer:
        about = self.tables[name].role, self.tables[name].description, "antline"
        return Peer(name, url, self.public_key(name), *about, "local")

    def configure(self, tables: Mapping[str, AgentSettings]) -> None:
        """Raises InvalidSettings, and changes nothing, if a key cannot be read."""
        stale = self.stale_keys(tables)
        self.signing_keys |= {
            name: agent_key(self._home, name, tables[name].key_path) for name in stale
        }
        for name in stale:
            self._key_stamps[name] = stamp(key_file(self._home, name, tables[name].key_path))
        before, self.tables = self.tables, tables
        for name, table in tables.items():
            if before.get(name) != table:
                self._runner.handle(self.remembered(name), guards.configure, table)

    def stale_keys(self, tables: Mapping[str, AgentSettings]) -> list[str]:
        """The agents whose key must be read. One whose file is gone keeps the key that it has."""
        return [
            name
            for name, table in tables.items()
            if name not in self.tables
            or self.tables[name].key_path != table.key_path
            or stamp(key_file(self._home, name, table.key_path))
            not in (None, self._key_stamps[name])
        ]
