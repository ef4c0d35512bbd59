"""What the core asks of the world. The node carries these out, in order."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from antline.core.message import Message
from antline.core.questions import Debt, Question
from antline.core.session import SessionState, Turn
from antline.protocol.adapters import Event

AlertCause = Literal[
    "breaker-tripped", "unresponsive", "blocked", "stopped", "retrying", "error", "set-aside"
]


class Guards(NamedTuple):
    """What an agent must remember across a restart."""

    paused: bool = False
    turns: int = 0  # Started by mail since a person last spoke.
    noted_at: float | None = None  # When a note last started one.
    wakes: int = 0
    context_bytes: int = 0
    connected_at: float | None = None  # When it last got a session.
    stopped: bool = False  # A person interrupted it.
    error: str | None = None  # What ended its latest turn, if the provider did.
    failures: int = 0  # Turns that failed so, and called for a retry, since one completed.
    since: float | None = None  # When the latest of those things happened.
    input_tokens: int | None = None  # None until its host gives a count.
    output_tokens: int | None = None
    mail_tokens: int = 0  # Used in the turns that `turns` counts.
    sessions: tuple[str, ...] = ()  # The ids of its root sessions.


@dataclass(frozen=True, eq=False)
class Wait:
    """A call that waits for the reply to a question. That reply wakes nobody."""

    peer: str
    question: str
    session: SessionState | None
    hosted: bool  # The session's adapter made the call, and its reports settle the loan.


@dataclass(frozen=True)
class Tell:
    session: SessionState
    event: Event


@dataclass(frozen=True)
class Ping:
    """Ask the session's host for a sign of life."""

    session: SessionState


@dataclass(frozen=True)
class Alert:
    """The person should know."""

    session: SessionState
    cause: AlertCause


@dataclass(frozen=True)
class TurnBegan:
    session: SessionState


@dataclass(frozen=True)
class TurnEnded:
    session: SessionState
    turn: Turn


@dataclass(frozen=True)
class Dropped:
    """A session that was away has not come back in time, or has come back as another."""

    session: SessionState


@dataclass(frozen=True)
class WaitEnded:
    wait: Wait
    reply: Message | None  # Or a notice, or a question that its caller must answer first.
    asked_by: str | None = None  # Whose question ended it.


@dataclass(frozen=True)
class DebtChanged:
    debt: Debt
    tell: bool  # Its cause is news to its asker.


@dataclass(frozen=True)
class QuestionChanged:
    question: Question


@dataclass(frozen=True)
class Overdue:
    """Report the question as overdue, unless its recipient is at work on this node."""

    question: Question


@dataclass(frozen=True)
class AtWork:
    """The agent has begun a turn, so what these have asked of it is overdue no longer."""

    askers: list[str]


@dataclass(frozen=True)
class Discarded:
    seq: int
    state: Literal["cancelled", "set-aside"]


@dataclass(frozen=True)
class Tried:
    """A script has failed on the message once more."""

    seq: int


@dataclass(frozen=True)
class Save:
    before: Guards
    after: Guards


OnSession = Tell | Ping | Alert | TurnBegan | TurnEnded | Dropped
OnMail = DebtChanged | QuestionChanged | Overdue | AtWork | Discarded | Tried
Effect = OnSession | OnMail | WaitEnded | Save
