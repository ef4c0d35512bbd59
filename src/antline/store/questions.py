"""What the store keeps of each unanswered question, for its recipient and for its asker."""

from collections.abc import Iterator
from functools import cache
from sys import intern

from antline.core.message import Lane
from antline.core.questions import Debt, Question
from antline.store import sql
from antline.store.database import Store


def load_debts(store: Store) -> Iterator[tuple[str, Debt]]:
    """Each with the name of the agent that owes it."""
    lane_of = cache(Lane)  # Each row comes with its own copy of every text.
    for name, seq, key, at, sender, kind, route, *progress in store.scan(sql.DEBTS):
        yield name, Debt(seq, key, at, lane_of(sender, kind, route), *progress)


def load_questions(store: Store) -> Iterator[tuple[str, Question]]:
    """Each with the name of the agent that asked it."""
    for sender, seq, key, at, peer, cause, told in store.scan(sql.QUESTIONS):
        yield (
            sender,
            Question(seq, key, at, intern(peer), cause, tuple((told or "").split())),
        )


def save_debt(store: Store, debt: Debt) -> None:
    stage = sql.SET_STAGE, (debt.stage, debt.shown_in, debt.shown_at, debt.seq)
    # On one node both sides share a row, and its cause is the one that the asker has.
    stall = [] if debt.local else [(sql.SET_STALL, (debt.cause, None, debt.seq))]
    store.write(stage, *stall, urgent=False)


def save_question(store: Store, question: Question) -> None:
    values = question.cause, " ".join(question.told), question.seq
    store.write((sql.SET_STALL, values), urgent=False)
