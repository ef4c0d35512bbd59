"""Who is calling a tool: a session, a person at a terminal, or an agent's shell."""

from dataclasses import dataclass
from pathlib import Path

from antline.core.agent import Agent
from antline.core.session import SessionState
from antline.errors import NotAllowed, NotConfigured
from antline.node.agents import Agents
from antline.node.connection import OpenSession
from antline.node.sessions import Sessions
from antline.protocol.adapters import Inside
from antline.shell import NO_AGENT


@dataclass(frozen=True)
class Caller:
    agent: Agent | None
    cwd: Path
    session: OpenSession | None = None
    hosted: bool = False  # The session's own adapter is calling, and will send receipts.
    name: str | None = None  # What `--as` said.
    person: bool = False
    shell: bool = False  # A command that an agent started.

    @property
    def state(self) -> SessionState | None:
        return self.session.state if self.session else None

    def require_agent(self) -> Agent:
        if self.agent:
            return self.agent
        if self.name:
            raise NotConfigured(
                f"There is no agent {self.name!r} here. `antline agent add` makes one."
            )
        because = self.session and self.session.unbound_because
        cause = f": {because}" if because else ""
        raise NotConfigured(
            f"This session belongs to no agent{cause}. The user can start it with `antline run`."
        )


def from_session(session: OpenSession, *, hosted: bool = True) -> Caller:
    return Caller(session.agent, session.cwd, session, hosted)


def from_command(
    agents: Agents, sessions: Sessions, name: str | None, cwd: str, inside: Inside | None
) -> Caller:
    name = name.lower() if name else None
    if not inside:
        return Caller(agents.find(name or ""), Path(cwd), name=name, person=True)
    agent = agents.get(inside.agent.lower())
    named = (each.sessions.get(key) for key in inside.sessions for each in sessions.connections)
    session = next((s for s in named if s and (inside.agent == NO_AGENT or s.agent is agent)), None)
    if session:
        agent = session.agent
    elif agent:  # The turn's caps must hold even where a host does not name the session.
        session = next((sessions[each] for each in agent.roots if each.busy), None)
    if name and name != (agent and agent.name):
        own = f"may act only as {agent.name}" if agent else "belongs to no agent"
        raise NotAllowed(f"This shell {own}, so it cannot act as {name}.")
    return Caller(agent, Path(cwd), session, name=name, shell=True)
