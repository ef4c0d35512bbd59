"""The questions that an agent owes an answer to: when it is reminded, and why one has stalled."""

from collections.abc import Iterable, Sequence
from itertools import islice

from antline.core import prompt
from antline.core.agent import Agent
from antline.core.effects import DebtChanged
from antline.core.message import Message
from antline.core.policy import decide
from antline.core.questions import LATEST, RECALL_S, Debt, Stage, Stall
from antline.core.session import SessionState, Turn
from antline.text import clip

LAST_WORDS = 500


# Events.


def restore(agent: Agent, debt: Debt) -> None:
    debt.had_session = bool(agent.away)
    debt.stage = "free" if agent.is_person else debt.stage
    agent.debts.put(debt)


def answering(agent: Agent, seq: int) -> None:
    """The answer is queued, so the question stays open, and needs no more of its recipient."""
    if debt := agent.debts.all.get(seq):
        _change(agent, debt, "answering")
        _stall(agent, debt, None, tell=False)


def undeliverable(agent: Agent, seq: int) -> None:
    """The node has given up on the answer. A notice would get no further."""
    if debt := agent.debts.all.get(seq):
        _change(agent, debt, "free")
        _stall(agent, debt, "error", tell=False)


def closed(agent: Agent, seq: int) -> None:
    """It was answered or cancelled."""
    agent.debts.remove(seq)


def forget_stalled(agent: Agent, before: float) -> None:
    """The history up to then was pruned."""
    for debt in [x for x in agent.debts.all.values() if x.cause and x.at < before]:
        if not agent.mailbox.has(debt.lane, debt.seq):
            agent.debts.remove(debt.seq)


def sending(agent: Agent, session: SessionState | None, to: str, ref: str | None) -> list[str]:
    """The agent writes what could be an answer. With no ref, returns the ids that it may mean."""
    answered = session.root.turn.answered if session and session.root.turn else {}
    seen = list(islice(reversed(agent.debts.seen.get(to, {}).values()), LATEST))
    if ref:
        owed = [x for x in seen if x.id == ref]
    else:
        owed = [x for x in seen if not x.lost] or [x for x in seen if _is_recent(agent, x)]
    if len(owed) == 1:
        answered[to] = owed[0].id
    if ref or not (owed or to in answered):
        return []
    return [debt.id for debt in reversed(owed)] or [answered[to]]


# Parts of other events.


def arrived(agent: Agent, message: Message) -> Stall | None:
    """Returns why the question is stalled from the start. The send's own result says that."""
    local = message.direction == "local"
    debt = Debt(message.seq, message.id, message.at, message.lane, local)
    debt.stage = "free" if agent.is_person else "unseen"
    agent.debts.put(debt)
    _stall(agent, debt, _cause(agent, debt), tell=False)
    return debt.cause


def shown(agent: Agent, seqs: Iterable[int], session: SessionState | None) -> None:
    """This mail is on loan, or was confirmed when it no longer was."""
    for debt in filter(None, map(agent.debts.all.get, seqs)):
        if debt.stage != "unseen":
            continue
        by_model = debt.shown_in is not None
        if session:
            by_model = bool(session.root.turn and not session.root.turn.by_script)
            debt.shown_in = session.root.id
        debt.shown_at = agent.now
        _change(agent, debt, "working" if by_model else "free")
        if debt.lost:  # With its session, before any model had seen it.
            _stall(agent, debt, None)


def returned(agent: Agent, seqs: Iterable[int]) -> None:
    """This mail was on loan, and has come back unseen."""
    for debt in filter(None, map(agent.debts.all.get, seqs)):
        if debt.stage != "answering":
            _change(agent, debt, "unseen")


def set_aside(agent: Agent, seq: int) -> None:
    if debt := agent.debts.all.get(seq):
        _change(agent, debt, "free")
        _stall(agent, debt, "error")


def turn_ended(agent: Agent, session: SessionState, turn: Turn, last_words: str | None) -> None:
    """`last_words` is None if a person cut the turn short."""
    helpers = any(x.busy and x.root is session for x in agent.sessions if x is not session)
    for debt in _in_hand(agent, session):
        its_own = debt.local and debt.asker in turn.wakers and not turn.person_spoke
        if last_words and its_own and debt.stage == "working" and debt.shown_at >= turn.started:
            debt.last_words = clip(last_words, LAST_WORDS)
        asked_last = next(reversed(agent.questions.awaited.values()), None)
        if helpers or (asked_last and asked_last.at >= debt.shown_at):
            continue
        if debt.stage != "reminded" or last_words is None:
            _change(agent, debt, "due")
        else:
            _stall(agent, debt, "silent")


def owes_in(agent: Agent, session: SessionState) -> bool:
    return bool(_in_hand(agent, session))


def due(agent: Agent, session: SessionState) -> list[Debt]:
    """What the session may be woken now to be reminded of."""
    debts = _in_hand(agent, session) if not session.busy else ()
    standing = agent.standing(session)
    return [
        debt
        for debt in debts
        if debt.stage == "due" and decide("question", agent.lists(debt.lane), standing).wakes
    ]


def remind(agent: Agent, debts: Sequence[Debt], stage: Stage = "reminded") -> None:
    for debt in debts:
        _change(agent, debt, stage)


def recall(agent: Agent, session: SessionState, *, compacted: bool) -> None:
    """Tell a conversation that is new, or has lost its history, what the agent still owes."""
    live = {each.id for each in agent.sessions}
    owed = [
        debt
        for debts in agent.debts.seen.values()
        for debt in islice(reversed(debts.values()), LATEST)
        if (compacted if debt.shown_in == session.id else debt.shown_in not in live)
        and (not debt.lost or _is_recent(agent, debt))
    ]
    for debt in owed:
        debt.shown_in = session.id
        _change(agent, debt, debt.stage)
    if owed:
        session.lines.append(prompt.still_owed(sorted(owed, key=lambda debt: debt.seq)))


def review(agent: Agent) -> None:
    """Work out again why each question is stalled, if anything that bears on it has changed."""
    debts = agent.debts
    if not debts.all:
        return
    sessions = [(x, x.wakeable, x.responsive, agent.awaits_retry(x)) for x in agent.roots]
    stuck = [each for each in agent.sessions if each.stuck]
    holds = agent.guards.paused, agent.guards.stopped, agent.tripped, agent.provider == "failed"
    circumstances = sessions, stuck, holds, agent.wake_list, agent.guards.sessions
    unchecked, debts.unchecked = debts.unchecked, {}
    if circumstances != debts.checked:
        unchecked, debts.checked = debts.all, circumstances
    elif debts.may_join and not all(_takes_steps(agent, each) for each in agent.roots):
        unchecked |= debts.may_join
    for debt in list(unchecked.values()):
        if not debt.lost:
            _stall(agent, debt, _cause(agent, debt))


def _cause(agent: Agent, debt: Debt) -> Stall | None:
    agent.debts.may_join.pop(debt.seq, None)
    if debt.stage == "answering" or (debt.stage == "free" and not debt.shown_in):
        return None
    if debt.stage == "unseen":
        session, away = agent.session_for(debt.lane.route), bool(agent.away)
        debt.had_session |= session is not None
    else:
        session = next((each for each in agent.roots if each.id == debt.shown_in), None)
        away = any(each.id == debt.shown_in for each in agent.away)
    if not session:
        return "gone" if not away and (debt.had_session or debt.stage != "unseen") else debt.cause
    if debt.stage == "free":
        return None
    if agent.provider == "failed":
        return "error"
    if agent.guards.stopped:
        return "stopped"
    if any(each.stuck and each.root is session for each in agent.sessions):
        return "blocked"
    return "held" if not session.responsive or _is_held(agent, debt, session) else None


def _is_held(agent: Agent, debt: Debt, session: SessionState) -> bool:
    """Whether the question needs a turn that a guard forbids."""
    unseen, paused = debt.stage == "unseen", agent.guards.paused
    if debt.stage in ("working", "reminded"):
        return agent.awaits_retry(session) and (paused or agent.tripped)
    tripped = agent.tripped and not (unseen and debt.lane.kind == "person")
    guarded = paused or tripped or not agent.lists(debt.lane)
    if not unseen:
        return guarded or not session.wakeable
    # A session that cannot be woken fetches its mail when it likes, whatever the guards.
    if not session.wakeable or not (guarded or debt.lane.kind == "thread-closed"):
        return False
    if debt.cause != "held" and _takes_steps(agent, session):
        agent.debts.may_join[debt.seq] = debt
        return False
    return True


def _takes_steps(agent: Agent, session: SessionState) -> bool:
    waiting = (wait.session.root for wait in agent.waits.values() if wait.session)
    return session.busy and session not in waiting


def _in_hand(agent: Agent, session: SessionState) -> list[Debt]:
    return [debt for debt in agent.debts.in_hand.values() if debt.shown_in == session.id]


def _is_recent(agent: Agent, debt: Debt) -> bool:
    return agent.now - debt.at < RECALL_S


def _change(agent: Agent, debt: Debt, stage: Stage) -> None:
    debt.stage = stage
    agent.debts.put(debt)
    agent.debts.unchecked[debt.seq] = debt
    agent.effects.append(DebtChanged(debt, tell=False))


def _stall(agent: Agent, debt: Debt, cause: Stall | None, *, tell: bool = True) -> None:
    if cause != debt.cause:
        debt.cause = cause
        agent.debts.put(debt)
        agent.effects.append(DebtChanged(debt, tell))
