"""What `antline fleet` asks, and is told."""

from typing import Annotated

from msgspec import Meta, Struct

from antline.protocol.adapters import Request


class Settle(Request, frozen=True):
    wait_s: Annotated[float, Meta(ge=0, le=60)] = 0  # For the node to be in the fleet in full.
    retry_s: Annotated[float, Meta(ge=0, le=60)] = 60  # But only so long once a try has failed.


class Forget(Request, frozen=True):
    machine: str | None = None  # A member's or a node's id.


class AgentRow(Struct):
    name: str
    state: str | None
    fingerprint: str


class NodeRow(Struct):
    name: str
    id: str
    member: str
    own: bool
    online: bool
    agents: list[AgentRow]


class FleetReport(Struct):
    url: str | None
    name: str
    member: str | None
    mail: bool
    connected: bool
    problem: str | None
    nodes: list[NodeRow]
    conflicts: list[dict[str, str]]
    stored: int  # Our messages that wait in NATS.
