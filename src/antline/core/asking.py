"""The questions that an agent has asked: when one is overdue, and what its asker is told."""

from heapq import heappop, heappush
from itertools import islice
from typing import Literal

from antline.core.agent import Agent
from antline.core.deadline import Deadline
from antline.core.effects import Discarded, Overdue, QuestionChanged
from antline.core.message import Message
from antline.core.questions import DELAYS, LATEST, LOSSES, RECALL_S, Question, Stall

NoticeKind = Literal["notice", "quiet-notice"]  # The first may wake its recipient.


# Events.


def asked(agent: Agent, question: Question) -> None:
    """The question is on its way, or the node has started and it was not closed."""
    agent.questions.by_peer[question.peer][question.id] = question
    _index(agent, question)


def sent(agent: Agent, peer: str, question_id: str, cause: Stall | None) -> None:
    """The send's own result has given this cause; or with none, said that the peer is blocked."""
    if question := agent.questions.get(peer, question_id):
        question.told += (cause or "blocked",)
        _set(agent, question, question.cause or cause)


def closed(agent: Agent, peer: str, question_id: str | None) -> None:
    """It was answered or cancelled, or never got there."""
    if question := agent.questions.get(peer, question_id):
        _withdraw_notice(agent, question)
        del agent.questions.by_peer[peer][question.id]
        agent.questions.awaited.pop(question.seq, None)
        agent.questions.overdue[peer].discard(question.id)


def reported(
    agent: Agent, peer: str, question_id: str | None, cause: Stall | None, seen: bool
) -> NoticeKind | None:
    """The question has stalled, or with no cause, reopened. Returns the notice to post, if any.

    Its asker is given each cause once, and woken once for a delay and once for a loss.
    """
    if not (question := agent.questions.get(peer, question_id)):
        return None
    _withdraw_notice(agent, question)
    _set(agent, question, cause)
    wait = agent.waits.get((peer, question.id))
    if not cause or (wait and not wait.hosted and not (seen and cause in LOSSES)):
        return None  # A script waits on, and is given the cause if its time runs out.
    alike = DELAYS if cause in DELAYS else LOSSES
    is_first, is_news = not set(alike) & set(question.told), cause not in question.told
    if is_news:
        question.told += (cause,)
    if is_first:
        return "notice"
    return "quiet-notice" if is_news or wait else None


def heard(agent: Agent, peer: str) -> None:
    """The peer has written, or is at work on this node."""
    if agent.questions.by_peer.get(peer):
        agent.questions.heard_at[peer] = agent.now
        for question_id in list(agent.questions.overdue[peer]):
            reported(agent, peer, question_id, None, False)


def forget_stalled(agent: Agent, before: float) -> None:
    """The history up to then was pruned."""
    for questions in agent.questions.by_peer.values():
        for each in [x for x in questions.values() if x.cause and x.at < before]:
            closed(agent, each.peer, each.id)


def only_one_to(agent: Agent, peer: str) -> str | None:
    """The id of the one question that the peer owes an answer to, if there is exactly one."""
    latest = list(islice(reversed(agent.questions.by_peer.get(peer, {}).values()), LATEST))
    owed = [x for x in latest if not x.cause] or [x for x in latest if agent.now - x.at < RECALL_S]
    return owed[0].id if len(owed) == 1 else None


# Parts of other events.


def arrived(agent: Agent, message: Message) -> None:
    if message.is_answer:
        closed(agent, message.sender, message.ref)
    if not message.cause:
        heard(agent, message.sender)
    elif question := agent.questions.get(message.sender, message.ref):
        question.notice = message
        if question.cause != message.cause:  # It changed while the notice went to the disk.
            _withdraw_notice(agent, question)
    elif message.kind == "notice":  # Or it was closed meanwhile.
        agent.mailbox.settle(message.lane, message.seq)
        agent.effects.append(Discarded(message.seq, "cancelled"))


def deadline(agent: Agent) -> Deadline | None:
    """When the question that has been quiet longest is overdue."""
    quiet = agent.questions.quiet
    while quiet:
        since, peer, question_id = quiet[0]
        question = agent.questions.get(peer, question_id)
        if question and not question.cause:
            return Deadline(since, agent.settings.overdue_s)
        heappop(quiet)
        if question:
            question.watched = False
    return None


def expire(agent: Agent) -> None:
    questions = agent.questions
    while (due := deadline(agent)) and not due.left(agent.now):
        since, peer, question_id = heappop(questions.quiet)
        question = questions.by_peer[peer][question_id]
        if since < (heard_at := questions.heard_at.get(peer, 0)) <= agent.now:
            heappush(questions.quiet, (heard_at, peer, question_id))
        else:  # It stays watched, as its recipient may turn out to be at work.
            heappush(questions.quiet, (agent.now, peer, question_id))
            agent.effects.append(Overdue(question))


def _set(agent: Agent, question: Question, cause: Stall | None) -> None:
    if question.cause and not cause:
        agent.questions.heard_at[question.peer] = agent.now
    question.cause = cause
    _index(agent, question)
    agent.effects.append(QuestionChanged(question))


def _index(agent: Agent, question: Question) -> None:
    questions = agent.questions
    if question.cause in LOSSES:
        questions.awaited.pop(question.seq, None)
    else:
        questions.awaited[question.seq] = question
    overdue = questions.overdue[question.peer]
    (overdue.add if question.cause == "overdue" else overdue.discard)(question.id)
    if not (question.cause or question.watched):
        question.watched = True
        heappush(questions.quiet, (agent.now, question.peer, question.id))


def _withdraw_notice(agent: Agent, question: Question) -> None:
    """One that nobody has seen yet would now cost a turn, and mislead."""
    notice, question.notice = question.notice, None
    unseen = notice and notice.seq not in agent.mailbox.loans
    if notice and unseen and agent.mailbox.settle(notice.lane, notice.seq):
        question.told = tuple(each for each in question.told if each != notice.cause)
        agent.effects += Discarded(notice.seq, "cancelled"), QuestionChanged(question)
