"""Mail as a model reads it: a header line that is ours, then the body, quoted."""

from collections.abc import Sequence

from antline.core.message import NOTICE_KINDS, Message
from antline.core.questions import Debt
from antline.text import block_quote, count, duration, first_bytes, size

OLD_S = 300
MOST_NAMED = 8
RETRY = "[mesh] Your last turn failed at the model's provider. Carry on from where it ended."
_NOTICE = " (from antline: do not answer)"
_LABELS = {
    "broadcast": " (broadcast)",
    "person": " (from your user)",
    "failure-notice": " (failure notice: do not answer)",
    **dict.fromkeys(NOTICE_KINDS, _NOTICE),
}


def render(message: Message, now: float, limit: int | None = None) -> str:
    """At most `limit` bytes. A clipped message says how to get the rest."""
    header = (
        f"[mesh] from:{message.sender} id:{message.id} "
        f"action:{message.action} reply:{message.reply}"
    )
    if message.ref:
        header += f" ref:{message.ref}"
    header += _LABELS.get(message.kind or "", "")
    if (age := now - message.at) > OLD_S:
        header += f" (sent {duration(age)} ago)"
    if message.question == "cancelled":
        header += " (cancelled: do not answer)"
    elif message.reply == "yes":
        header += " (answer with mesh_send, this id as ref)"
    text = f"{header}\n{block_quote(message.body)}"
    if limit is None or size(text) <= limit:
        return text
    footer = f"\n[mesh] Clipped. {the_rest(message)}"
    return first_bytes(text, limit - size(footer)) + footer


def the_rest(message: Message) -> str:
    return f"mesh_inbox with id {message.id} returns all of it."


def remaining(number: int) -> str:
    return f"[mesh] {count(number, 'more message')} waiting: call mesh_inbox."


def reminder(debts: Sequence[Debt]) -> str:
    return (
        f"[mesh] You have not answered {_named(debts)}. Plain text does not reach the asker. "
        "Answer now with mesh_send, the id as ref: give the result, or say why there is none."
    )


def still_owed(debts: Sequence[Debt]) -> str:
    return (
        f"[mesh] You still owe an answer to {_named(debts)}. mesh_inbox with the id has the text."
    )


def _named(debts: Sequence[Debt]) -> str:
    named = ", ".join(f"{debt.asker}'s question {debt.id}" for debt in debts[:MOST_NAMED])
    return named + (f" and {len(debts) - MOST_NAMED} more" if len(debts) > MOST_NAMED else "")
