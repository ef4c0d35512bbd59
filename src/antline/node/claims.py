"""The life of sessions' claims: renewed by their steps, ended with them, and remembered."""

import asyncio
import logging
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from weakref import WeakKeyDictionary

from antline.errors import AntlineError, StoreFailed
from antline.field.board import Board
from antline.field.claims import RENEW_AFTER, renewed
from antline.field.trace import Claim, End, Trace
from antline.field.view import Place
from antline.node.changes import Changes
from antline.node.connection import OpenSession
from antline.node.sessions import Sessions
from antline.store import sql
from antline.store.database import Store
from antline.tasks import spawn

log = logging.getLogger(__name__)

GRACE_S = 15  # After a start, for live hosts to reconnect before their claims are given up.
REMEMBER_S = 30 * 86_400  # A session that is resumed later than this gets only the snapshot.
LOOK_EVERY_S = 30  # At least, for the claims of a session that keeps stepping.


class Claims:
    def __init__(self, sessions: Sessions, store: Store, changes: Changes, node_id: str) -> None:
        self._node_id = node_id
        self.sessions = sessions
        self._store = store
        self._changes = changes
        # The claim files and the fleet's board, each with the version that was last checked.
        self._boards: WeakKeyDictionary[Board, int] = WeakKeyDictionary()
        self._next_look: WeakKeyDictionary[OpenSession, float] = WeakKeyDictionary()
        self._ended: set[Claim] | None = set()  # While in grace, the only holders known to be gone.
        asyncio.get_running_loop().call_later(GRACE_S, self._end_grace)

    def remind(self, session: OpenSession) -> None:
        """Tell a session's view what it held before a restart or a resume."""
        holder = session.holder.holder

        def save(place: Place, held: bool) -> None:
            row = holder, *place
            change = (sql.SAVE_CLAIM, (*row, time.time())) if held else (sql.DROP_CLAIM, row)
            self._store.write(change)

        with suppress(StoreFailed):  # The field works without the store.
            session.view.resume(self._store.read(sql.CLAIMS_OF, holder), save)

    def named(self, name: str) -> Claim:
        """The holder of a claim that was taken `--as` that name."""
        return Claim(f"as:{name}", self._node_id)

    def lineage(self, session: OpenSession) -> set[Claim]:
        """The holders whose files a session may edit: itself, those above it, and its agent."""
        holders = {session.holder, self.sessions[session.state.root].holder}
        above = session.connection.sessions.get(session.state.facts.parent or "")
        while above and above.holder not in holders:
            holders.add(above.holder)
            above = above.connection.sessions.get(above.state.facts.parent or "")
        return holders | {self.named(session.agent.name)} if session.agent else holders

    def is_dead(self, holder: Claim) -> bool:
        """Whether it is a session of this node that is known to have ended."""
        is_ours = holder.while_live and holder.node == self._node_id
        may_be = is_ours and (self._ended is None or holder in self._ended)
        return may_be and not self.sessions.holding(holder)

    def watch(self, board: Board) -> None:
        """Check a board if it has changed: a dead session's claim may have come into it."""
        if self._boards.get(board) != board.version:
            self.check(board)

    def check(self, board: Board) -> None:
        self._boards[board] = board.version
        if self._dead_on(board):
            spawn(self.release_dead(board))

    def session_ended(self, session: OpenSession) -> None:
        if self._ended is not None:
            self._ended.add(session.holder)
        for board in list(self._boards):  # Its shell may have taken a claim in any workspace.
            if session.holder in board.claims.by_holder:
                self.check(board)

    async def release_dead(self, board: Board) -> bool:
        """End dead sessions' claims. True if there were any."""
        dead = self._dead_on(board)

        def release(trace: Trace) -> Trace | None:
            # While we waited for the store, a host may have resumed the session.
            return None if trace.claim and self.is_dead(trace.claim) else trace

        await self._change_all(board, dead, release)
        return bool(dead)

    def renew(self, session: OpenSession, lifetime_s: float) -> None:
        """A session is at work. That also counts for those above it, which may be waiting."""
        if time.monotonic() < self._next_look.get(session, 0):
            return
        pause = min(lifetime_s * RENEW_AFTER or LOOK_EVERY_S, LOOK_EVERY_S)
        self._next_look[session] = time.monotonic() + pause
        holders = self.lineage(session)
        for board in list(self._boards):
            if not holders.isdisjoint(board.claims.by_holder):
                spawn(self._change_all(board, holders, lambda each: renewed(each, time.time())))

    async def _change_all(
        self, board: Board, holders: Collection[Claim], change: Callable[[Trace], Trace | None]
    ) -> None:
        def edit(trace: Trace | None) -> Trace | None:
            return change(trace) if trace and trace.claim in holders else trace

        held = [each for x in holders for each in board.claims.by_holder.get(x, {}).values()]
        try:
            for trace in held:
                if change(trace) is not trace:
                    await board.change(trace.key, edit, time.time(), End.SESSION_ENDED)
                    self._changes.note()
                    await asyncio.sleep(0)  # There may be thousands.
        except AntlineError as error:
            log.warning("claim-not-updated scope=%s code=%s", board.scope, error.code)

    def _dead_on(self, board: Board) -> set[Claim]:
        return set(filter(self.is_dead, board.claims.by_holder))

    def _end_grace(self) -> None:
        self._ended = None
        self._store.write((sql.DELETE_OLD_CLAIMS, (time.time() - REMEMBER_S,)))
        for board in list(self._boards):
            self.check(board)
