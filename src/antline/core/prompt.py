"""Mail as a model reads it: a header line that is ours, then the body, quoted."""

from antline.core.message import Message
from antline.text import block_quote, count, first_bytes, size

_LABELS = {"broadcast": " (broadcast)", "failure-notice": " (failure notice: do not answer)"}


def render(message: Message, limit: int | None = None) -> str:
    """At most `limit` bytes. A clipped message says how to get the rest."""
    header = (
        f"[mesh] from:{message.sender} id:{message.id} "
        f"action:{message.action} reply:{message.reply}"
    )
    if message.ref:
        header += f" ref:{message.ref}"
    header += _LABELS.get(message.kind or "", "")
    if message.reply == "yes":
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
