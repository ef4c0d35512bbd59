"""What the core asks of the world. The node carries these out, in order."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from antline.core.message import Message
from antline.core.session import SessionState, Turn
from antline.protocol.adapters import Event

AlertCause = Literal["breaker-tripped", "unresponsive"]


class Guards(NamedTuple):
    """What an agent must remember across a restart."""

    paused: bool = False
    turns: int = 0  # Started by mail since a person last spoke.
    noted_at: float | None = None  # When a note last started one.
    wakes: int = 0
    context_bytes: int = 0
    connected_at: float | None = None  # When it last got a session.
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
    reply: Message | None


@dataclass(frozen=True)
class Save:
    before: Guards
    after: Guards


OnSession = Tell | Ping | Alert | TurnBegan | TurnEnded | Dropped
Effect = OnSession | WaitEnded | Save
