"""Events in the life of an agent and its sessions. Apply each with `machine.handle`."""

from antline.core.agent import Agent
from antline.core.deadline import Deadline
from antline.core.effects import Alert, Dropped, Guards, TurnBegan, TurnEnded, WaitEnded
from antline.core.message import Lane
from antline.core.policy import JOINED, Decision
from antline.core.session import MAX_MISSES, Cause, Input, Phase, SessionState, Turn
from antline.protocol.adapters import Idle, Open, Step
from antline.settings import AgentSettings

RECONNECT_S = 2  # After a restart. Adapters try at least once a second.


# The agent.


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


def configure(agent: Agent, settings: AgentSettings) -> None:
    agent.settings = settings
    agent.wake_list = frozenset(peer.lower() for peer in settings.wake)


def pause(agent: Agent) -> None:
    agent.guards = agent.guards._replace(paused=True)


def resume(agent: Agent) -> None:
    """A person releases every guard."""
    agent.guards = agent.guards._replace(paused=False, turns=0)
    for session in agent.roots:
        session.failed_wakes = session.fetches = 0
        sign_of_life(agent, session)


def charge(agent: Agent, size: int) -> None:
    """So many bytes are going into its model's context."""
    if size:
        agent.guards = agent.guards._replace(context_bytes=agent.guards.context_bytes + size)


# A session's coming and going.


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
    agent.mailbox.reconcile(session, session.facts.holding)
    if session.facts.busy:
        _begin_turn(agent, session, "unknown")


def update(agent: Agent, session: SessionState, facts: Open) -> None:
    """The session was opened again, to change a fact."""
    session.facts, session.created = facts, facts.created or session.created
    _index(agent)


def leave(agent: Agent, session: SessionState) -> None:
    """The session is no longer this agent's: its waits end, and its loans go back."""
    _end_waits(agent, session)
    agent.mailbox.reconcile(session, ())
    if session.phase is Phase.WAKING:
        session.move(Input.REST)
    agent.sessions.remove(session)
    _index(agent)


def closed(agent: Agent, session: SessionState) -> None:
    _end_turn(agent, session)
    leave(agent, session)


def disconnected(agent: Agent, session: SessionState, grace_s: float) -> None:
    """The session's link has dropped, and its adapter may be back within `grace_s`."""
    _end_waits(agent, session)
    session.move(Input.DISCONNECT, Deadline(agent.now, grace_s))
    _index(agent)


def drop(agent: Agent, session: SessionState) -> None:
    """Stop waiting for a session that is away."""
    closed(agent, session)
    agent.effects.append(Dropped(session))


def sign_of_life(agent: Agent, session: SessionState) -> None:
    """Wakes that got no answer cost nothing, so a host that was only stalled is forgiven."""
    session.unanswered = 0
    if session.accepts(Input.SIGN) and session.misses < MAX_MISSES:
        session.move(Input.SIGN)


# Its turns.


def step(agent: Agent, session: SessionState, report: Step) -> dict[Lane, Decision] | None:
    """A model request is about to be made. Returns how each lane of mail may enter it, for
    `delivery.for_step`; or None if the host was woken, and there is nothing to wake for now."""
    sign_of_life(agent, session)
    agent.mailbox.reconcile(session, report.holding)
    if report.new_turn or report.woken:  # Hosts may go from turn to turn without a pause.
        _end_turn(agent, session)
    if report.human:
        _person_spoke(agent, session)
    if report.new_turn and not report.woken:
        session.failed_wakes = 0
        sign_of_life(agent, session)
    decisions = agent.decisions(session)
    if report.bodies:  # A script works on each message, so for it none comes free with a turn.
        decisions = {x: d for x, d in decisions.items() if d.mode == "followup"}
    if report.woken:
        if not (wakers := [lane for lane, decision in decisions.items() if decision.wakes]):
            session.move(Input.REST)
            return None
        _begin_turn(agent, session, "mail")
        count_turn(agent, session)
        if any(lane.kind == "note" for lane in wakers):
            agent.guards = agent.guards._replace(noted_at=agent.now)
    elif report.new_turn:
        _begin_turn(agent, session, "person" if report.human else "host")
        decisions = {x: JOINED if d.mode == "followup" else d for x, d in decisions.items()}
    elif not session.turn:
        _begin_turn(agent, session, "unknown")
    session.move(Input.STEP)
    session.last_step = agent.now
    if session.turn:
        session.turn.steps += 1
        session.turn.person_spoke |= report.human
    return decisions


def idle(agent: Agent, session: SessionState, report: Idle) -> None:
    """A turn has ended, or a wake has come to nothing."""
    sign_of_life(agent, session)
    turn = session.turn
    if report.no_turn and turn and turn.cause == "mail" and turn.steps == 1:
        _refund(agent, turn)
    if report.human:
        _person_spoke(agent, session)
    lost_mail = agent.mailbox.reconcile(session, report.holding)
    if lost_mail or session.phase is Phase.WAKING:
        session.failed_wakes += 1
    _end_turn(agent, session)
    session.move(Input.REST)


def count_turn(agent: Agent, session: SessionState) -> None:
    """Count the session's turn against the breaker."""
    assert session.turn
    guards = agent.guards
    session.turn.counted, session.turn.noted_before = True, guards.noted_at
    agent.guards = guards._replace(turns=guards.turns + 1, wakes=guards.wakes + 1)
    if agent.tripped:
        agent.effects.append(Alert(session, "breaker-tripped"))


def _refund(agent: Agent, turn: Turn) -> None:
    """The host had our answer to its wake too late, and asked its model nothing."""
    turn.counted, turn.steps, guards = False, 0, agent.guards
    turns, wakes = max(guards.turns - 1, 0), guards.wakes - 1
    agent.guards = guards._replace(turns=turns, wakes=wakes, noted_at=turn.noted_before)


def _person_spoke(agent: Agent, session: SessionState) -> None:
    if session.is_root and agent.guards.turns:
        agent.guards = agent.guards._replace(turns=0)


def _begin_turn(agent: Agent, session: SessionState, cause: Cause) -> None:
    if cause != "unknown":
        session.fetches = session.told_waiting = 0
    session.move(Input.STEP)
    if session.phase is Phase.IN_TURN:
        session.turn = Turn(cause, agent.now)
        agent.effects.append(TurnBegan(session))


def _end_turn(agent: Agent, session: SessionState) -> None:
    if session.turn:
        agent.effects.append(TurnEnded(session, session.turn))
        session.turn = None
    if session.phase is Phase.IN_TURN:
        session.move(Input.REST)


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
