"""Work that has not come back: stalled questions, answers that are stuck, and mail set aside."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import islice
from operator import attrgetter
from typing import NamedTuple

from antline.core.agent import Agent
from antline.core.message import Message
from antline.core.questions import Debt, Question
from antline.node import wording
from antline.node.node import Node
from antline.node.oversight.finding import Finding
from antline.protocol.reports import Unanswered
from antline.settings import ME
from antline.store import sql
from antline.text import count, duration

MOST = 5  # Findings of one kind. One more says how much they leave out.
_FIXES = {
    "held": "`antline status` on {to}'s node says what holds it.",
    "blocked": "Answer the prompt in {to}'s session.",
    "stopped": "Write to {to}, or run `antline resume {to}` on its node.",
    "overdue": "Look at {to}'s session, and at `antline doctor` on its node.",
    "gone": "Start {to} if it is offline, and write to it. It is told what it owes.",
    "silent": "Look at {to}'s session, and tell it to answer with mesh_send.",
    "error": "`antline status` on {to}'s node has the error.",
}


class Stuck(NamedTuple):
    """Messages that share a cause and a fix."""

    agent: str  # Ours.
    peer: str
    number: int
    id: str  # Of the oldest.
    at: float


def owed(node: Node, agent: Agent) -> Unanswered:
    """The asker's side has the cause where both are on this node, as only it knows `overdue`."""
    causes = Counter[str | None](x.cause for x in agent.debts.all.values() if not x.local)
    for asker in _everyone(node):
        causes.update(
            map(attrgetter("cause"), asker.questions.by_peer.get(agent.name, {}).values())
        )
    return _unanswered(causes)


def asked(agent: Agent) -> Unanswered:
    questions = (each for group in agent.questions.by_peer.values() for each in group.values())
    return _unanswered(Counter(map(attrgetter("cause"), questions)))


def queued(node: Node) -> list[Stuck]:
    queues = ([each.row for each in queue.values()] for queue in node.carrier.queues.values())
    answers = ([row for row in rows if not row.is_notice] for rows in queues)
    return [_stuck(rows[0].sender, rows[0].recipient, rows) for rows in answers if rows]


def set_aside(node: Node) -> list[Stuck]:
    return [Stuck(*row) for row in node.store.read(sql.SET_ASIDE)]


def given_up(node: Node) -> list[Stuck]:
    """The questions whose answer could not be delivered."""
    return [Stuck(*row) for row in node.store.read(sql.GIVEN_UP)]


def findings(node: Node, *, person: bool) -> Iterator[Finding]:
    for code, found in (
        ("question-stalled", _stalled(node, person)),
        ("answer-queued", map(_queued, queued(node))),
        ("answer-given-up", map(_given_up, given_up(node))),
        ("set-aside", map(_set_aside, set_aside(node))),
    ):
        for agent, text, fix in islice(found, MOST):
            yield Finding("warn", "mail", code, text, fix, agent)
        if more := sum(1 for _ in found):
            text = f"There {'is' if more == 1 else 'are'} {more} more like the last ({code})."
            yield Finding("warn", "mail", code, text, "`antline log --open` lists the questions.")


def _stalled(node: Node, person: bool) -> Iterator[tuple[str, str, str]]:
    """One finding for each recipient and cause, the largest first."""
    groups: dict[tuple[str, str], list[Question | Debt]] = defaultdict(list)
    ours: dict[str, str] = {}
    for agent in _everyone(node):
        for peer, questions in agent.questions.by_peer.items():
            ours.setdefault(peer, peer if peer in node.agents else agent.name)
            for question in questions.values():
                if question.cause:
                    groups[peer, question.cause].append(question)
        ours[agent.name] = agent.name
        for debt in agent.debts.all.values():
            # One that was set aside, or whose answer was given up, has a finding of its own.
            if debt.cause and not debt.local and (debt.stage, debt.cause) != ("free", "error"):
                groups[agent.name, debt.cause].append(debt)
    for (to, cause), group in sorted(groups.items(), key=lambda each: -len(each[1])):
        stuck = _stuck(ours[to], to, group)
        text = f"{count(stuck.number, 'question')} to {to} stalled ({cause}){_oldest(stuck)}."
        step = "`antline inbox me` has it." if node.agents.me and to == ME else _FIXES[cause]
        fix = f"{step.format(to=to)} `antline cancel {stuck.id}` closes that question."
        why = wording.STALLS[cause][0].format(to=to)
        yield stuck.agent, f"{text} {why}", fix if person else "Tell your user."


def _queued(stuck: Stuck) -> tuple[str, str, str]:
    text = (
        f"{stuck.peer}'s node cannot be reached, so {stuck.agent} has "
        f"{count(stuck.number, 'answer')} queued for it{_oldest(stuck)}."
    )
    fix = f"Start that node, or mend the link or {stuck.peer}'s URL. An answer is tried for a day."
    return stuck.agent, text, fix


def _given_up(stuck: Stuck) -> tuple[str, str, str]:
    text = (
        f"{stuck.agent}'s answer could not be delivered, and is no longer tried, for "
        f"{count(stuck.number, 'question')} from {stuck.peer}{_oldest(stuck)}."
    )
    fix = (
        f"`antline thread {stuck.id}` has the answer and the cause. To send it again: "
        f"`antline send --as {stuck.agent} --ref {stuck.id} {stuck.peer} TEXT`. "
        f"`antline cancel {stuck.id}` closes that question."
    )
    return stuck.agent, text, fix


def _set_aside(stuck: Stuck) -> tuple[str, str, str]:
    text = (
        f"{stuck.agent}'s script failed three times on {count(stuck.number, 'message')} from "
        f"{stuck.peer}, now set aside{_oldest(stuck)}."
    )
    fix = (
        f"`antline thread {stuck.id}` shows it. Mend the script, and have it sent again. "
        f"`antline cancel {stuck.id}` discards it."
    )
    return stuck.agent, text, fix


def _everyone(node: Node) -> list[Agent]:
    return [*node.agents.values(), *filter(None, [node.agents.me])]


def _stuck(agent: str, peer: str, group: list[Question | Debt] | list[Message]) -> Stuck:
    at, key = min((each.at, each.id) for each in group)
    return Stuck(agent, peer, len(group), key, at)


def _oldest(stuck: Stuck) -> str:
    which = "" if stuck.number == 1 else "the oldest is "
    return f": {which}{stuck.id}, sent {duration(time.time() - stuck.at)} ago"


def _unanswered(causes: Counter[str | None]) -> Unanswered:
    return Unanswered(causes[None], {cause: n for cause, n in causes.items() if cause})
