"""Events in which a session comes, changes or goes. Apply each with `machine.handle`."""

from antline.core import owing, turns
from antline.core.agent import Agent
from antline.core.deadline import Deadline
from antline.core.effects import Alert, Dropped, Guards, WaitEnded
from antline.core.message import Lane
from antline.core.session import BLOCKED_S, Input, Phase, SessionState
from antline.protocol.adapters import Open

RECONNECT_S = 2  # After a restart. Adapters try at least once a second.


def restore(agent: Agent, guards: Guards) -> None:
    """The node has started. The sessions that the agent had before are away."""
    agent.guards = guards
    for session_id in guards.sessions:
        agent.sessions.append(session := SessionState(Open(session_id, ""), agent.now))
        session.move(Input.DISCONNECT, Deadline(agent.now, RECONNECT_S))
    _index(agent)


def restore_mail(agent: Agent, lane: Lane, seq: int) -> None:
    """It comes before any session opens, so it needs no `handle`."""
    agent.mailbox.add(lane, seq)


def join(agent: Agent, session: SessionState, root: SessionState) -> None:
    """The session has opened, or is now bound to this agent."""
    for earlier in [x for x in agent.sessions if x.phase is Phase.AWAY and x.id == session.id]:
        drop(agent, earlier)
    session.root = root
    agent.sessions.append(session)
    if session.is_root:
        agent.guards = agent.guards._replace(connected_at=agent.now)
    _index(agent)


def opened(agent: Agent, session: SessionState, root: SessionState) -> None:
    """A new session, which may be in a turn and hold mail from before a restart."""
    join(agent, session, root)
    if session.facts.busy:
        turns.begin(agent, session, "unknown")
    agent.mailbox.reconcile(session, session.facts.holding)
    owing.shown(
        agent, [seq for seq in session.facts.holding if seq in agent.mailbox.loans], session
    )
    update(agent, session, session.facts)


def update(agent: Agent, session: SessionState, facts: Open) -> None:
    """The session was opened again, to change a fact."""
    session.facts, session.created = facts, facts.created or session.created
    if facts.blocked and session.busy:
        turns.sign_of_life(agent, session)
    if facts.blocked and session.accepts(Input.BLOCK):
        session.move(Input.BLOCK, Deadline(agent.now, BLOCKED_S))
        if not session.attended:
            agent.effects.append(Alert(session, "blocked"))
    elif session.blocked and not facts.blocked:
        session.move(Input.UNBLOCK)
    _index(agent)


def leave(agent: Agent, session: SessionState) -> list[int]:
    """The session is no longer this agent's: its waits end, and its loans, returned, go back."""
    _end_waits(agent, session)
    owing.returned(agent, lost := agent.mailbox.reconcile(session, ()))
    if session.phase is Phase.WAKING:
        session.move(Input.REST)
    agent.sessions.remove(session)
    _index(agent)
    return lost


def closed(agent: Agent, session: SessionState) -> None:
    by_script = session.turn.by_script if session.turn else session.facts.turns
    turns.end(agent, session)
    if (lost := leave(agent, session)) and by_script:
        turns.blame(agent, session, min(lost))


def disconnected(agent: Agent, session: SessionState, grace_s: float) -> None:
    """The session's link has dropped, and its adapter may be back within `grace_s`."""
    _end_waits(agent, session)
    session.move(Input.DISCONNECT, Deadline(agent.now, grace_s))
    _index(agent)


def drop(agent: Agent, session: SessionState) -> None:
    """Stop waiting for a session that is away."""
    turns.end(agent, session)
    leave(agent, session)
    agent.effects.append(Dropped(session))


def _end_waits(agent: Agent, session: SessionState) -> None:
    for key, wait in list(agent.waits.items()):
        if wait.session is session:
            del agent.waits[key]
            agent.effects.append(WaitEnded(wait, None))


def _index(agent: Agent) -> None:
    roots = sorted((x for x in agent.sessions if x.is_root), key=lambda each: each.created)
    agent.roots = [session for session in roots if session.phase is not Phase.AWAY]
    agent.away = [session for session in roots if session.phase is Phase.AWAY]
    if (ids := tuple(session.id for session in roots)) != agent.guards.sessions:
        agent.guards = agent.guards._replace(sessions=ids)
