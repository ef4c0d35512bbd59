"""What carries a signed message to another node: direct HTTP, or the fleet's NATS."""

from typing import NamedTuple, Protocol

from nacl.signing import SigningKey

from antline.mesh.client import Response
from antline.mesh.envelope import Envelope
from antline.mesh.outcome import Outcome


class Post(NamedTuple):
    key: SigningKey
    envelope: Envelope
    url: str
    budget_s: float
    written: float  # When its sender wrote it, in epoch seconds.
    retried: bool = False  # An earlier send of it may have arrived.
    awaited: bool = False  # It is an answer that was asked for, or word of a question.


class Transport(Protocol):
    async def post(self, post: Post) -> tuple[Outcome, Response | None]:
        """Send it within its budget. The caller makes one call at a time for a sender and URL."""
