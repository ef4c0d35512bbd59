"""The node's place in a fleet, kept in step with the [fleet] settings."""

import asyncio
import re
import socket

from antline.fleet.access import public_url
from antline.fleet.board import FleetBoard
from antline.fleet.membership import Membership
from antline.home import Home
from antline.node.changes import Changes
from antline.node.claims import Claims
from antline.node.sessions import Sessions
from antline.settings import FleetSettings
from antline.tasks import spawn


class Fleet:
    def __init__(
        self, home: Home, sessions: Sessions, claims: Claims, changes: Changes, node_id: str
    ) -> None:
        self.board: FleetBoard | None = None
        self._settings = FleetSettings()
        self._home = home
        self._sessions = sessions
        self._claims = claims
        self._changes = changes
        self._node_id = node_id
        self._task: asyncio.Task[None] | None = None

    def configure(self, settings: FleetSettings) -> None:
        if settings == self._settings:
            return
        self._settings, before = settings, self._task
        if before:
            before.cancel()
        if not settings.nats_url:
            self.board = None
            return
        # The copy is kept, so a new password or address makes no news of what is still there.
        board = self.board = self.board or FleetBoard(self._node_id, self._changes.note)
        board.join_as(node_name(settings), settings.lease_s)
        membership = Membership(
            settings,
            self._home,
            board,
            running=self._sessions.presence.for_fleet,
            on_beat=lambda: self._claims.check(board),
        )
        self._sessions.presence.on_change = membership.presence_changed
        self._task = spawn(_after(before, membership))

    async def close(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])

    async def settled(self) -> None:
        """Wait, though not for long, until the first try to connect has ended either way."""
        if self.board:
            await self.board.settled()

    def running(self) -> list[str]:
        return self.board.roster.running() if self.board else []

    def report(self) -> dict[str, object] | None:
        """None without a fleet. It holds no secret, and uses no network."""
        if not (board := self.board):
            return None
        return {
            "url": ",".join(map(public_url, self._settings.urls)),
            "name": board.name,
            "connected": bool(board.bucket),
            "problem": board.problem,
            "nodes": board.roster.names() if board.bucket else [],
            "replicas": board.bucket and board.bucket.replicas,
        }


async def _after(before: asyncio.Task[None] | None, membership: Membership) -> None:
    """The old connection says goodbye before the new one says hello."""
    if before:
        await asyncio.wait([before])
    await membership.run()


def node_name(settings: FleetSettings) -> str:
    host = re.sub(r"[^a-z0-9_-]+", "-", socket.gethostname().lower().split(".")[0])
    return settings.name or host[:63] or "node"
