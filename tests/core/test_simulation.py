"""The promises hold in the simulated world, and the simulation sees when they are broken."""

import pytest

from antline.core import asking, delivery, guards, lifecycle, machine
from antline.core.agent import Agent
from antline.core.session import SILENCE_S, Input, SessionState
from tests.core.simulation import simulate


def test_the_core_keeps_its_promises_in_any_order_of_events():
    assert simulate(100_000) > 100


def newest_takes_all(agent, route):
    named = (each for each in agent.roots if each.id == route)
    return next(named, agent.roots[-1] if agent.roots else None)


def only_wakes_are_timed(agent, lane, act_on=machine._act_on):
    act_on(agent, lane)
    for session in agent.roots:
        if session.busy and session.accepts(Input.TIMEOUT):
            session.deadline = None


def each_call_restarts_the_silence(session, now):
    if not session.facts.turns and now - session.last_call > SILENCE_S:
        session.fetches = 0
    session.last_call = now


def loans_outlive_a_binding(agent, session, leave=lifecycle.leave):
    loans = {seq: x for seq, x in agent.mailbox.loans.items() if x.borrower is session}
    leave(agent, session)
    for seq, loan in loans.items():
        agent.mailbox.lend(loan.lane, seq, loan.decision, session)
    return []


@pytest.mark.parametrize(
    ("place", "name", "fault", "finding"),
    [
        (Agent, "session_for", newest_takes_all, "could be woken"),
        (machine, "_act_on", only_wakes_are_timed, "frozen session holds mail"),
        (SessionState, "refill", each_call_restarts_the_silence, "starved"),
        (lifecycle, "_end_waits", lambda agent, session: None, "wait outlives its session"),
        (lifecycle, "leave", loans_outlive_a_binding, "loan is stranded"),
        (guards, "count_turn", lambda agent, session: None, "beyond the breaker"),
        (guards, "stop", lambda agent, session: None, "stopped agent was woken|could be woken"),
        (asking, "deadline", lambda agent: None, "dropped in silence"),
        (delivery, "_give_way", lambda agent, wait, questions: None, "in a circle"),
    ],
)
def test_a_fault_that_is_put_back_is_found(monkeypatch, place, name, fault, finding):
    monkeypatch.setattr(place, name, fault)
    with pytest.raises(AssertionError, match=finding):
        simulate(100_000)
