"""Events that move mail: it arrives, is lent to whoever will show it, and is confirmed.

Apply each with `machine.handle`.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from antline.core import asking, guards, owing, prompt
from antline.core.agent import Agent
from antline.core.deadline import Deadline
from antline.core.effects import Discarded, Wait, WaitEnded
from antline.core.message import QUIET_KINDS, Lane, Message
from antline.core.policy import AWAITED, FETCHED, JOINED, Decision
from antline.core.questions import Debt, Stall
from antline.core.session import SessionState, Turn
from antline.errors import NotAllowed
from antline.protocol.adapters import TEXT_LIMIT
from antline.text import size

RECEIPT_S = 10  # For a command to confirm what it printed.
STEPS_APART = 5  # Of the messages that join a turn past its cap.
_UNCAPPED = "person", "cancellation"  # A person's word joins a turn at once.


class Arrival(NamedTuple):
    decision: Decision | None  # None if no session is live.
    stalled: Stall | None = None  # For a question.


@dataclass
class Mail:
    """What a model is about to be shown."""

    messages: list[Message] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "\n\n".join(self.texts)

    @property
    def receipts(self) -> list[int]:
        return [message.seq for message in self.messages]


def arrived(agent: Agent, message: Message) -> Arrival:
    """A message is on disk. Returns what its sender is to be told."""
    agent.mailbox.add(message.lane, message.seq)
    if message.kind == "person":
        guards.release(agent)
    asking.arrived(agent, message)
    if message.cause and not agent.mailbox.has(message.lane, message.seq):  # Out of date already.
        return Arrival(AWAITED)
    stalled = owing.arrived(agent, message) if message.question else None
    if message.kind != "broadcast" and (wait := agent.waits.get((message.sender, message.ref))):
        _end_with(agent, wait, message)
    for wait in list(agent.waits.values()) if message.question else ():
        _give_way(agent, wait, [agent.debts.all[message.seq]])
    if message.seq in agent.mailbox.loans:
        return Arrival(AWAITED)
    if not (session := agent.session_for(message.route)):
        return Arrival(None, stalled)
    decision = agent.decision(message.lane, session)
    if decision.reason == "busy" and not _fits_next_step(agent, session, message):
        decision = Decision("steer", "turn-full")
    return Arrival(decision, stalled)


def for_step(
    agent: Agent, session: SessionState, decisions: Mapping[Lane, Decision], room: int
) -> Mail:
    """Lend the mail for a step, and say how much is left if the model has not been told that."""
    lines, session.lines, turn = session.lines, [], session.turn
    session.refill(agent.now)
    # Where there are no turns, only the cap on fetches ends a conversation.
    if not decisions or agent.withholds_mail(session) or (not turn and refusal(agent, session)):
        return Mail([], lines)
    room -= sum(map(size, lines))
    if turn and (turn.steps > 1 or turn.cause == "unknown"):
        waiting, mail = _joining(agent, session, turn, decisions, room)
    else:
        waiting, queue = agent.mailbox.queue(decisions, agent.lists, mid_turn=False)
        mail = _fill(agent, _read(agent, queue), room)
        session.fetches += bool(mail.messages and not turn)
    _account(agent, session, mail.messages)
    for message in mail.messages:
        _lend(agent, [message], session, True, decisions[message.lane])
    waiting -= len(mail.messages)
    if waiting > 0 and waiting != session.told_waiting and not refusal(agent, session):
        mail.texts.append(prompt.remaining(waiting))
    session.told_waiting = waiting
    return Mail(mail.messages, lines + mail.texts)


def fetch(agent: Agent, session: SessionState | None, hosted: bool) -> Mail:
    """Lend all that waits and fits, except mail that names another session."""
    others = {x.id for x in agent.roots if session and x.responsive and x.id != session.id}
    lanes = {
        lane: FETCHED
        for lane in agent.mailbox.lanes
        if lane.route not in others and not (session and agent.awaits_return(lane.route))
    }
    waiting, queue = agent.mailbox.queue(lanes, agent.lists, mid_turn=False)
    mail = _fill(agent, _read(agent, queue), session.facts.text_limit if session else TEXT_LIMIT)
    fetch_these(agent, session, hosted, mail.messages)
    if waiting := waiting - len(mail.messages):
        mail.texts.append(prompt.remaining(waiting))
    if session:
        session.told_waiting = waiting
    return mail


def fetch_these(
    agent: Agent, session: SessionState | None, hosted: bool, messages: Sequence[Message]
) -> None:
    """Lend those of the messages that still wait. Raises NotAllowed past the cap on fetches."""
    if unseen := [m for m in messages if m.state == "pending" and m.seq not in agent.mailbox.loans]:
        spend_fetch(agent, session)
        if session:
            _account(agent, session, unseen)
        _lend(agent, unseen, session, hosted, FETCHED)


def begin_wait(agent: Agent, wait: Wait) -> None:
    """It ends with a WaitEnded effect, or `end_wait`. Raises NotAllowed past the cap on fetches."""
    spend_fetch(agent, wait.session)  # At once, as calls may run side by side.
    agent.waits[wait.peer, wait.question] = wait
    _give_way(agent, wait, agent.debts.all.values())


def end_wait(agent: Agent, wait: Wait) -> None:
    """The caller waits no longer. A wait that brought no mail does not count as a fetch."""
    in_vain = agent.waits.pop((wait.peer, wait.question), None) is not None
    if wait.session:
        root = wait.session.root
        root.fetches = max(root.fetches - in_vain, 0)
        root.last_call = agent.now  # Waiting is not silence.


def spend_fetch(agent: Agent, session: SessionState | None) -> None:
    """Subagents count against their root, or each new one would bring a new allowance."""
    if session:
        session.root.refill(agent.now)
        if text := refusal(agent, session.root):
            raise NotAllowed(text)
        session.root.fetches += 1


def renew_fetches(agent: Agent, session: SessionState) -> None:
    """A script has begun on another message."""
    session.fetches = 0


def refusal(agent: Agent, session: SessionState) -> str | None:
    """Why this turn may not get mail from another call, if it may not."""
    if agent.withholds_mail(session):
        return "You get no more mail until a person speaks. Finish the turn."
    if session.fetches + 1 > (limit := agent.settings.max_fetches_per_turn):
        return f"This turn has fetched mail {limit} times, its limit. Finish the turn."
    return None


def confirm(agent: Agent, message: Message) -> Decision:
    """The message is in a conversation, perhaps since before a restart. Returns how it came."""
    loan = agent.mailbox.settle(message.lane, message.seq)
    if loan and loan.borrower:
        loan.borrower.failed_wakes = 0
    owing.shown(agent, [message.seq], None)
    return loan.decision if loan else JOINED


def discard(agent: Agent, message: Message) -> bool:
    """A person has cancelled the message. True if a model or a script has seen it, or may have."""
    seen = message.state != "pending" or message.seq in agent.mailbox.loans
    if agent.mailbox.settle(message.lane, message.seq):
        agent.effects.append(Discarded(message.seq, "cancelled"))
    owing.closed(agent, message.seq)
    return seen


def _joining(
    agent: Agent,
    session: SessionState,
    turn: Turn,
    decisions: Mapping[Lane, Decision],
    room: int,
) -> tuple[int, Mail]:
    """How many messages could join the running turn, and those that do at this step."""
    mailbox, listed = agent.mailbox, agent.lists
    uncapped = {x: d for x, d in decisions.items() if x.kind in _UNCAPPED}
    others = {x: d for x, d in decisions.items() if x not in uncapped}
    urgent, first = mailbox.queue(uncapped, listed, mid_turn=False)
    waiting, queue = mailbox.queue(others, listed, mid_turn=True)
    places = agent.settings.max_injected_per_turn - turn.joined
    chosen = list(islice(_read(agent, queue), max(places, 0)))
    steers = [(mailbox.lanes[x][0], x.sender) for x, d in others.items() if d.mode == "steer"]
    if places <= 0 and steers and turn.steps - turn.last_joined >= STEPS_APART:
        last, sender = min(steers)  # It takes that sender's earlier mail along.
        _, own = mailbox.queue(
            {x: d for x, d in others.items() if x.sender == sender}, listed, mid_turn=True
        )
        if not refusal(agent, session):
            chosen = list(_read(agent, (seq for seq in own if seq <= last)))
            session.fetches += 1
    mail = _fill(agent, [*_read(agent, first), *chosen], room)
    if joined := sum(each.kind not in _UNCAPPED for each in mail.messages):
        turn.joined, turn.last_joined = turn.joined + joined, turn.steps
    return urgent + waiting, mail


def _fits_next_step(agent: Agent, session: SessionState, message: Message) -> bool:
    """Whether the message is sure to be shown then, however much of the room the field takes."""
    assert session.turn
    if message.kind == "person":
        return True
    places = agent.settings.max_injected_per_turn - session.turn.joined
    if agent.mailbox.unread(message.lane) == 1 and len(agent.mailbox.lanes) == 1:
        return True
    _, queue = agent.mailbox.queue(agent.decisions(session), agent.lists, mid_turn=True)
    seqs = list(islice(queue, places))
    room = session.facts.text_limit // 2
    return message.seq in seqs and message.seq in _fill(agent, _read(agent, seqs), room).receipts


def _give_way(agent: Agent, wait: Wait, debts: Iterable[Debt]) -> None:
    """End a model's wait if it is asked something meanwhile, so that no two wait on each other."""
    if not (wait.hosted and wait.session):
        return
    for debt in (each for each in debts if each.stage == "unseen"):
        ours = agent.session_for(debt.lane.route) is wait.session.root
        if debt.asker == wait.peer or (ours and agent.lists(debt.lane)):
            # A subagent has no inbox, and its root may be waiting for it.
            question = agent.read(debt.seq) if wait.session.is_root else None
            _end_with(agent, wait, question, debt.asker)
            return


def _end_with(agent: Agent, wait: Wait, message: Message | None, by: str | None = None) -> None:
    if wait.session and agent.withholds_mail(wait.session.root):  # Since the wait began.
        return
    del agent.waits[wait.peer, wait.question]
    if message:
        if wait.session:
            _account(agent, wait.session, [message])
        _lend(agent, [message], wait.session, wait.hosted, AWAITED)
    agent.effects.append(WaitEnded(wait, message, by))


def _account(agent: Agent, session: SessionState, messages: Sequence[Message]) -> None:
    """A root's turn that its host began by itself counts if mail that would have woken it is
    shown there, or to one of its subagents."""
    if session.turn:
        session.turn.messages += len(messages)
    if not (turn := session.root.turn):
        return
    if any(message.kind == "person" for message in messages):
        turn.released = set()
    waking = (each for each in messages if each.kind not in QUIET_KINDS)
    if turn.unattended and any(agent.lists(each.lane) for each in waking):
        guards.count_turn(agent, session.root)


def _lend(
    agent: Agent,
    messages: Sequence[Message],
    session: SessionState | None,
    hosted: bool,
    decision: Decision,
) -> None:
    """An adapter's next report tells what became of a loan. A command's has a deadline."""
    until = session if session and hosted else Deadline(agent.now, RECEIPT_S)
    for message in messages:
        agent.mailbox.lend(message.lane, message.seq, decision, until)
    owing.shown(agent, [message.seq for message in messages], session)


def _read(agent: Agent, seqs: Iterable[int]) -> Iterator[Message]:
    return filter(None, map(agent.read, seqs))


def _fill(agent: Agent, messages: Iterable[Message], room: int) -> Mail:
    """Whole messages while they fit, shown oldest first. Only one that is alone is clipped."""
    room -= 80  # For the line that says how many remain.
    taken: list[tuple[Message, str]] = []
    for message in messages:
        text = prompt.render(message, agent.now, None if taken else room)
        if size(text) > room:
            break
        room -= size(text) + 2
        taken.append((message, text))
    taken.sort(key=lambda pair: pair[0].seq)
    return Mail([message for message, _ in taken], [text for _, text in taken])
