"""Which boards enclose a session or a command."""

import secrets
import time
from collections import deque
from collections.abc import Iterable
from pathlib import Path
from weakref import WeakKeyDictionary, WeakValueDictionary

from antline.field.board import Board
from antline.field.folder import MirrorFolder
from antline.field.mirror import Mirror
from antline.field.view import EMPTY
from antline.field.workspace import workspace_of
from antline.node.changes import Changes
from antline.node.claims import Claims
from antline.node.connection import OpenSession
from antline.node.fleet import Fleet
from antline.node.presence import MAX_PRESENCE, Presence
from antline.protocol.adapters import FieldText, Step
from antline.settings import FieldSettings, Scope


class Boards:
    def __init__(self, presence: Presence, claims: Claims, fleet: Fleet, changes: Changes) -> None:
        self.settings = FieldSettings()
        self.claims = claims
        self._presence = presence
        self._fleet = fleet
        self._changes = changes
        # A board stays open while a session, a recent command or an unsaved trace needs it.
        self._open: WeakValueDictionary[Path, Board] = WeakValueDictionary()
        self._of_session: WeakKeyDictionary[OpenSession, list[Board]] = WeakKeyDictionary()
        self._recent: deque[Board] = deque(maxlen=64)
        self._unsaved: set[Board] = set()

    def configure(self, settings: FieldSettings) -> None:
        if settings.directory != self.settings.directory:
            self._of_session.clear()
        self.settings = settings

    def all(self) -> list[Board]:
        return self._fresh(self._open.values())

    def of_session(self, session: OpenSession) -> list[Board]:
        """Narrowest first, and up to date."""
        if session not in self._of_session:
            self.claims.remind(session)
            folder = MirrorFolder(session.cwd, self.settings.directory)
            own = self._board("session", folder, folder.session_file(session.root_id))
            if isinstance(own, Mirror):
                folder.split_off(own, session.root_id, time.time())
            self._of_session[session] = [own, self._workspace(session.workspace)]
        return self._fresh(self._of_session[session])

    def of_folder(self, cwd: Path, *, with_sessions: bool) -> list[Board]:
        root = workspace_of(cwd)
        boards = []
        for project in dict.fromkeys([cwd.resolve(), root]) if with_sessions else ():
            folder = MirrorFolder(project, self.settings.directory)
            paths = {path for path in self._open if path.parent == folder.path}
            if self.settings.directory:
                paths |= set(folder.path.glob("s_*.jsonl"))
            boards += [self._board("session", folder, p) for p in sorted(paths) if p.match("s_*")]
        return self._fresh([*dict.fromkeys(boards), self._workspace(root)])

    async def fleet_settled(self) -> None:
        await self._fleet.settled()

    def for_step(self, session: OpenSession, step: Step, room: int) -> FieldText | None:
        """What the session has yet to be told of the field, in at most `room` bytes."""
        if not step.field:
            return None
        # The cursor is that of the last field text which the host really recorded.
        behind = step.fresh or step.cursor != session.cursor
        if behind:
            session.view.forget()
            session.cursor = step.cursor
        running = self._running_around(session)
        text = session.view.update(self.of_session(session), running, self.settings, room)
        if not text and not (behind and step.cursor):
            return None
        session.cursor = secrets.token_hex(4)
        return FieldText(text or EMPTY, session.cursor)

    def _running_around(self, session: OpenSession) -> list[str]:
        """Who else is running in the scopes that enclose the session."""
        near = self._presence.near(session, in_fleet=bool(self._fleet.board))
        return sorted([*near, *self._fleet.running()[:MAX_PRESENCE]][:MAX_PRESENCE])

    def changed(self, board: Board) -> None:
        """Call after a write."""
        (self._unsaved.add if board.only_in_memory else self._unsaved.discard)(board)
        self._changes.note()

    def session_ended(self, session: OpenSession) -> None:
        # Its shell may have taken a claim in another workspace than its own.
        self.claims.session_ended(session, {*self.of_session(session), *self._open.values()})
        self._unsaved = {board for board in self._fresh(self._unsaved) if board.only_in_memory}

    def _workspace(self, root: Path) -> Board:
        folder = MirrorFolder(root, self.settings.directory)
        board = self._board("workspace", folder, folder.workspace_file())
        if isinstance(board, Mirror):
            folder.follow_move(board, time.time())
            if board.only_in_memory:
                self._unsaved.add(board)
        return board

    def _board(self, scope: Scope, folder: MirrorFolder, path: Path) -> Board:
        if (board := self._open.get(path)) is None:
            board = folder.open(scope, path) if self.settings.directory else Board(scope)
            self._open[path] = board
            self._recent.append(board)
            self.claims.check(board)
        return board

    def _fresh(self, local: Iterable[Board]) -> list[Board]:
        boards = [*local, self._fleet.board] if self._fleet.board else list(local)
        now = time.time()
        for board in boards:
            board.refresh(now)
        return boards
