"""Ending the claims of sessions that are gone, and remembering what each session held."""

import asyncio
import logging
import time
from collections.abc import Iterable
from contextlib import suppress

from antline.errors import AntlineError, StoreFailed
from antline.field.board import Board
from antline.field.trace import Claim, Trace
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


class Claims:
    def __init__(self, sessions: Sessions, store: Store, changes: Changes, node_id: str) -> None:
        self._sessions = sessions
        self._store = store
        self._changes = changes
        self._node_id = node_id
        self._unswept: set[Board] = set()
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

    def check(self, board: Board) -> None:
        """The board may have claims whose sessions ended while we could not see or write it."""
        if board.scope == "fleet":  # Not left to `sweep`, as no local call may wait for NATS.
            spawn(self._release(board))
        else:
            self._unswept.add(board)
            spawn(self.sweep())

    def session_ended(self, session: OpenSession, boards: Iterable[Board]) -> None:
        if self._ended is not None:
            self._ended.add(session.holder)
        for board in boards:
            if any(trace.claim == session.holder for trace in board.claims()):
                self.check(board)

    async def sweep(self) -> None:
        """Await it before using a local board, so that a dead holder turns nobody away."""
        boards, self._unswept = self._unswept, set()
        for board in boards:
            if not await self._release(board):
                self._unswept.add(board)

    async def _release(self, board: Board) -> bool:
        """True if nothing is left to do."""
        board.refresh(time.time())
        ours = {
            trace.key: claim
            for trace in board.claims()
            if (claim := trace.claim) and claim.while_live and claim.node == self._node_id
        }
        live = {session.holder for session in self._sessions} if ours else set()
        gone = set(ours.values()) - live
        ended = gone if self._ended is None else gone & self._ended

        def release(trace: Trace | None) -> Trace | None:
            if trace and trace.claim in ended:
                # While we waited for the store, a host may have resumed the session.
                return trace if any(each.holder == trace.claim for each in self._sessions) else None
            return trace

        try:
            for key in [key for key, claim in ours.items() if claim in ended]:
                await board.change(key, release, time.time())
                self._changes.note()
        except AntlineError as error:
            log.warning("claim-not-released scope=%s code=%s", board.scope, error.code)
            return False
        return ended == gone

    def _end_grace(self) -> None:
        self._ended = None
        self._store.write((sql.DELETE_OLD_CLAIMS, (time.time() - REMEMBER_S,)))
        spawn(self.sweep())
