"""The delivery policy: may this message start a turn, join one, or must it wait?

`classify` reads what never changes about a message, once. `decide` adds the agent's state, and is
asked again whenever that changes.
"""

from typing import Literal, NamedTuple

from antline.core.message import MailKind, Message

Mode = Literal["followup", "steer", "inject"]
Provider = Literal["ok", "retrying", "failed"]  # "ok" also when a retry is due.

# Why a message got its mode, as a sender, a log or a dashboard puts it.
REASONS = {
    "broadcast": "a broadcast wakes nobody",
    "failure-notice": "a failure notice wakes nobody",
    "not-in-wake-list": "the sender is not in the recipient's wake list",
    "paused": "the recipient is paused",
    "notice": "it only says what became of a question",
    "stopped": "a person stopped the recipient, which waits until they speak to it",
    "blocked": "the recipient waits for its person's permission or answer",
    "unresponsive": "the recipient's host does not respond",
    "retrying": "the recipient's model provider failed, and is tried again within ten minutes",
    "error": "the recipient's model provider keeps failing, so it waits for a person",
    "turn-full": "the recipient's turn has had its share of mail, and takes one every five steps",
    "breaker-tripped": "the recipient has used up its turns and waits for a person",
    "thread-closed": "it refers to a message that closed the thread",
    "acknowledgement": "it answers a note that wanted no reply",
    "busy": "the recipient is in a turn, which the message joins at the next step",
    "cannot-wake": "the recipient's host cannot be woken",
    "wake-budget": "a note woke the recipient a short while ago",
    "after-this-turn": "the recipient is in a turn, and starts another when that ends",
    "idle": "the recipient was idle, so it starts a turn",
    "awaited": "the recipient was waiting for this reply",
    "fetched": "the recipient fetched it",
    "joined": "it joined a turn that something else started",
    "no-session": "the recipient has no live session",
}


class Decision(NamedTuple):
    mode: Mode
    reason: str

    @property
    def wakes(self) -> bool:
        return self.mode == "followup" and self.reason not in ("wake-budget", "retrying")


JOINED = Decision("inject", "joined")
FETCHED = Decision("steer", "fetched")
NOTICE = Decision("inject", "notice")
AWAITED = Decision("steer", "awaited")


class Standing(NamedTuple):
    """What the policy knows of the recipient and of the session that the mail is for."""

    paused: bool = False
    tripped: bool = False
    busy: bool = False
    wakeable: bool = True
    noted_lately: bool = False  # A note started a turn within wake_budget_s.
    stopped: bool = False
    blocked: bool = False
    responsive: bool = True
    full: bool = False  # Its turn has reached max_injected_per_turn.
    provider: Provider = "ok"


def classify(message: Message, parent: Message | None = None) -> MailKind:
    """For mail to one agent. `parent` is the message that its ref names, if we have it."""
    if parent and parent.reply == "end":
        return "thread-closed"
    if parent and parent.asks_nothing and message.asks_nothing:
        return "acknowledgement"
    if message.action == "do":
        return "task"
    if message.ref:
        return "reply"
    return "note" if message.asks_nothing else "question"


def decide(kind: MailKind, listed: bool, agent: Standing) -> Decision:
    """The first rule that fits decides. `listed`: the sender is in the wake list."""
    if kind in ("broadcast", "failure-notice"):
        return Decision("inject", kind)
    if kind in ("quiet-notice", "cancellation"):
        return NOTICE
    if not listed:
        return Decision("inject", "not-in-wake-list")
    if agent.paused:
        return Decision("inject", "paused")
    if agent.stopped:
        return Decision("inject", "stopped")
    if agent.tripped and kind != "person":
        return Decision("inject", "breaker-tripped")
    if kind in ("thread-closed", "acknowledgement"):
        return Decision("inject", kind)
    if not agent.responsive:
        return Decision("inject", "unresponsive")
    if agent.busy and kind == "person":
        return Decision("steer", "blocked" if agent.blocked else "busy")
    if agent.busy and kind in ("task", "reply", "notice"):
        return Decision(
            "steer", "blocked" if agent.blocked else "turn-full" if agent.full else "busy"
        )
    if not agent.wakeable:
        return Decision("inject", "cannot-wake")
    if agent.provider == "failed":
        return Decision("inject", "error")
    if agent.provider == "retrying":
        return Decision("followup", "retrying")
    if kind == "note" and agent.noted_lately:
        return Decision("followup", "wake-budget")
    if agent.blocked:
        return Decision("followup", "blocked")
    return Decision("followup", "after-this-turn" if agent.busy else "idle")
