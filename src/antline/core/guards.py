"""Events that change an agent's guards, and what holds or releases them."""

from antline.core.agent import Agent
from antline.core.effects import Alert
from antline.core.session import SessionState, Turn
from antline.settings import AgentSettings
from antline.text import one_line


def configure(
    agent: Agent, settings: AgentSettings, teammates: frozenset[str] = frozenset()
) -> None:
    agent.settings, agent.is_person = settings, False
    agent.wake_list = teammates.union(peer.lower() for peer in settings.wake)


def make_person(agent: Agent) -> None:
    configure(agent, AgentSettings(offline="keep"))
    agent.is_person = True


def pause(agent: Agent) -> None:
    agent.guards = agent.guards._replace(paused=True)


def unpause(agent: Agent) -> None:
    agent.guards = agent.guards._replace(paused=False)


def charge(agent: Agent, size: int) -> None:
    """So many bytes are going into its model's context."""
    agent.guards = agent.guards._replace(context_bytes=agent.guards.context_bytes + size)


def used(agent: Agent, session: SessionState, input_tokens: int, output_tokens: int) -> None:
    """The session's host has counted the tokens of its model's requests."""
    guards, turn, was_tripped = agent.guards, session.root.last_turn, agent.tripped
    # A turn that was under way at a restart was counted before it, if any was.
    by_mail = guards.turns > 0 and (not turn or turn.counted or turn.cause == "unknown")
    agent.guards = guards._replace(
        input_tokens=(guards.input_tokens or 0) + input_tokens,
        output_tokens=(guards.output_tokens or 0) + output_tokens,
        mail_tokens=guards.mail_tokens + (input_tokens + output_tokens if by_mail else 0),
    )
    if agent.tripped and not was_tripped:
        agent.effects.append(Alert(session.root, "breaker-tripped"))


def passes_on_release(agent: Agent, session: SessionState, to: str) -> bool:
    """The session sends a task to an agent of this node. True if that resets the other's count:
    once for each prompt from a person."""
    turn = session.root.turn
    if not turn or turn.released is None or to in turn.released:
        return False
    turn.released.add(to)
    return True


def released_by(agent: Agent, sender: str) -> None:
    if sender in agent.wake_list:
        agent.guards = agent.guards._replace(turns=0, mail_tokens=0)


def release(agent: Agent) -> None:
    """A person has spoken. That ends every hold but a pause."""
    free = agent.guards._replace(turns=0, mail_tokens=0, stopped=False, error=None, failures=0)
    agent.guards = agent.guards if free == agent.guards else free


def stop(agent: Agent, session: SessionState) -> None:
    if agent.wake_list and not agent.guards.stopped:
        agent.effects.append(Alert(session, "stopped"))
    agent.guards = agent.guards._replace(stopped=True, since=agent.now)


def completed(agent: Agent) -> None:
    if agent.guards.error is not None or agent.guards.failures:
        agent.guards = agent.guards._replace(error=None, failures=0)


def failed(agent: Agent, session: SessionState, error: str, *, retry: bool) -> None:
    """A turn has failed at the provider."""
    guards = agent.guards
    since = agent.now if retry or not guards.failures else guards.since
    failures, agent.failed_in = guards.failures + retry, session.id
    agent.guards = guards._replace(error=one_line(error, 200), failures=failures, since=since)
    if retry:
        agent.effects.append(Alert(session, "retrying" if agent.retry else "error"))


def count_turn(agent: Agent, session: SessionState) -> None:
    """Count the session's turn against the breaker."""
    assert session.turn
    guards = agent.guards
    session.turn.counted, session.turn.noted_before = True, guards.noted_at
    agent.guards = guards._replace(turns=guards.turns + 1, wakes=guards.wakes + 1)
    if agent.tripped:
        agent.effects.append(Alert(session, "breaker-tripped"))


def refund(agent: Agent, turn: Turn) -> None:
    """The model never answered in this turn, so it does not count."""
    if turn.counted:
        turn.counted, guards = False, agent.guards
        turns, wakes = max(guards.turns - 1, 0), guards.wakes - 1
        agent.guards = guards._replace(turns=turns, wakes=wakes, noted_at=turn.noted_before)
