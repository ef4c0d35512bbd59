"""The fleet's nodes: who runs there, and until when each counts as alive.

Times are by this machine's monotonic clock, so no node's wall clock can shorten a lease.
"""

import math
import time
from dataclasses import dataclass

from antline.fleet.records import Member

IDLE_BEAT_S = 60  # For a node with nothing running and no session's claim.


@dataclass
class NodeState:
    member: Member | None = None  # None once it has left, or was given up.
    revision: int = 0
    heard: float = -math.inf


class Roster:
    def __init__(self, own_id: str) -> None:
        self.own_id = own_id
        self.lease_s = 0.0  # Ours, which also goes for a node that has no record.
        self.nodes: dict[str, NodeState] = {}
        self._running: list[str] = []
        self._running_until = math.inf

    def hear(self, node: str, at: float) -> NodeState:
        state = self.nodes.setdefault(node, NodeState())
        state.heard, self._running_until = max(state.heard, at), -math.inf
        return state

    def update(self, node: str, member: Member | None, revision: int) -> bool:
        """Take a node's record. True if it is news to a person."""
        state = self.nodes.setdefault(node, NodeState())
        before, state.member, state.revision = state.member, member, revision
        self._running_until = -math.inf
        return (before and (before.name, before.running)) != (
            member and (member.name, member.running)
        )

    def clear(self) -> None:
        self.nodes, self._running_until = {}, -math.inf

    def lease_of(self, node: str) -> float:
        state = self.nodes.get(node)
        return state.member.lease_s if state and state.member else self.lease_s

    def lease_end(self, node: str) -> float:
        return self.nodes.get(node, NodeState()).heard + self.lease_of(node)

    def names(self) -> list[str]:
        return sorted(state.member.name for state in self.nodes.values() if state.member)

    def running(self) -> list[str]:
        """Who is running on the other nodes. Every step asks, so the answer is cached."""
        if (now := time.monotonic()) >= self._running_until:
            live = {
                node: state.member
                for node, state in self.nodes.items()
                if state.member and node != self.own_id and self.lease_end(node) > now
            }
            names = {f"{name}@{each.name}" for each in live.values() for name in each.running}
            self._running = sorted(names)
            self._running_until = min(map(self.lease_end, live), default=math.inf)
        return self._running
