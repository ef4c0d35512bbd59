"""Events that move mail: it arrives, is lent to whoever will show it, and is confirmed.

Apply each with `machine.handle`. The core keeps only numbers, so the caller passes `read`.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from antline.core import prompt
from antline.core.agent import Agent
from antline.core.deadline import Deadline
from antline.core.effects import Wait, WaitEnded
from antline.core.message import Lane, Message
from antline.core.policy import AWAITED, FETCHED, JOINED, Decision
from antline.core.session import SessionState
from antline.core.turns import count_turn
from antline.errors import NotAllowed
from antline.protocol.adapters import TEXT_LIMIT
from antline.text import size

RECEIPT_S = 10  # For a command to confirm what it printed.
Read = Callable[[int], Message | None]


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


def arrived(agent: Agent, message: Message) -> Decision | None:
    """A message is on disk. Returns how it will be shown, or None if no session is live."""
    agent.mailbox.add(message.lane, message.seq)
    if wait := agent.waits.pop((message.sender, message.ref), None):
        _lend(agent, [message], wait.session, wait.hosted, AWAITED)
        agent.effects.append(WaitEnded(wait, message))
        return AWAITED
    session = agent.session_for(message.route)
    return agent.decision(message.lane, session) if session else None


def for_step(
    agent: Agent, session: SessionState, decisions: Mapping[Lane, Decision], room: int, read: Read
) -> Mail:
    """Lend the mail for a step, and say how much is left if the model has not been told that."""
    if not decisions or agent.withholds_mail(session):
        return Mail()
    turn = session.turn
    session.refill(agent.now)
    if not turn and refusal(agent, session):  # There, only the cap on fetches ends a conversation.
        return Mail()
    mid_turn = turn is not None and (turn.steps > 1 or turn.cause == "unknown")
    waiting, queue = agent.mailbox.queue(decisions, agent.wake_list, mid_turn=mid_turn)
    most = agent.settings.max_injected_per_turn - turn.joined if turn and mid_turn else waiting
    mail = _fill(queue, most, room, read)
    _account(agent, session, mail.messages)
    for message in mail.messages:
        agent.mailbox.lend(message.lane, message.seq, decisions[message.lane], session)
    if not turn:
        session.fetches += bool(mail.messages)
    elif mid_turn:
        turn.joined += len(mail.messages)
    waiting -= len(mail.messages)
    if waiting and waiting != session.told_waiting and not refusal(agent, session):
        mail.texts.append(prompt.remaining(waiting))
    session.told_waiting = waiting
    return mail


def fetch(agent: Agent, session: SessionState | None, hosted: bool, read: Read) -> Mail:
    """Lend all that waits and fits, except mail that names another session."""
    others = {x.id for x in agent.roots if session and x.responsive and x.id != session.id}
    lanes = {
        lane: FETCHED
        for lane in agent.mailbox.lanes
        if lane.route not in others and not (session and agent.awaits_return(lane.route))
    }
    waiting, queue = agent.mailbox.queue(lanes, agent.wake_list, mid_turn=False)
    mail = _fill(queue, waiting, session.facts.text_limit if session else TEXT_LIMIT, read)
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
    return loan.decision if loan else JOINED


def _account(agent: Agent, session: SessionState, messages: Sequence[Message]) -> None:
    """A turn that the host began by itself counts if it gets mail that would have woken it."""
    if not (turn := session.turn):
        return
    turn.messages += len(messages)
    if turn.unattended:
        decisions = (agent.decision(message.lane, session) for message in messages)
        if any(each.mode != "inject" or each.reason == "paused" for each in decisions):
            count_turn(agent, session)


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


def _fill(queue: Iterator[int], most: int, room: int, read: Read) -> Mail:
    """Whole messages while they fit, shown oldest first. Only one that is alone is clipped."""
    room -= 80  # For the line that says how many remain.
    taken: list[tuple[Message, str]] = []
    for seq in queue:
        if len(taken) >= most or not (message := read(seq)):
            break
        text = prompt.render(message, None if taken else room)
        if size(text) > room:
            break
        room -= size(text) + 2
        taken.append((message, text))
    taken.sort(key=lambda pair: pair[0].seq)
    return Mail([message for message, _ in taken], [text for _, text in taken])
