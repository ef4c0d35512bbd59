"""What the dashboard asks, and is told."""

from typing import Annotated

from msgspec import Meta, Struct

from antline.protocol.adapters import Request, Seq
from antline.protocol.fleet import FleetReport
from antline.protocol.reports import Finding, MessageReport, Row, Status

Limit = Annotated[int, Meta(ge=1, le=2000)]


class PageLink(Request, frozen=True):
    cwd: str


class PageView(Request, frozen=True):
    limit: Limit = 200
    agent: str | None = None  # Whose waiting mail is listed, however old. With None, anyone's.
    thread: str | None = None  # The id of a message in the open thread. With None, the latest.
    at: Seq | None = None  # The message around which that is shown. With None, its end.
    traces: Annotated[int, Meta(ge=1)] = 100
    trace_search: str = ""
    tokens_since: float | None = None


class Search(Request, frozen=True):
    text: str  # Words that the body must hold, or the start of an id.
    limit: Limit = 200


class SendMessage(Request, frozen=True):
    sender: str
    arguments: dict[str, object]


class ClearTrace(Request, frozen=True):
    board: str
    key: str
    version: str


class HourOfTokens(Struct, frozen=True):
    hour: int
    agent: str
    input_tokens: int
    output_tokens: int


class Overview(Struct, frozen=True):
    version: int
    now: float
    status: Status
    me: str | None  # The person's name, unless an agent or a peer has it.
    all_paused: bool
    findings: list[Finding]
    for_me: list[MessageReport]
    questions: list[MessageReport]  # Open or stalled, oldest first.
    more_questions: bool
    messages: list[MessageReport]
    more: bool
    thread: list[MessageReport]
    earlier: bool  # The thread has more before these, or after them.
    later: bool
    peers: list[Row]
    field: Row
    tokens: list[HourOfTokens]
    fleet: FleetReport
    took: float  # The page paces itself by this.
