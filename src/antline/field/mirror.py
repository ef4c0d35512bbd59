"""A board whose store is a JSONL file in the project, which other programs may append to."""

import asyncio
import os
import stat
import time
from collections.abc import AsyncIterator, Iterable
from contextlib import ExitStack, asynccontextmanager, suppress
from pathlib import Path
from zlib import crc32

from filelock import BaseFileLock, FileLock, Timeout

from antline.errors import StoreFailed
from antline.field import records
from antline.field.board import Board, Edit
from antline.field.trace import Trace
from antline.home import Stamp, stamp, write_atomically
from antline.settings import Scope
from antline.text import count

MAX_BYTES = 64 * 2**20
COMPACT_AFTER = 200  # Lines beyond twice the live traces.
LOCK_S = 2
_UNREAD = (-1, -1, -1)  # The stamp of no file, so that reading is tried again.
_NO_FOLLOW = getattr(os, "O_NOFOLLOW", 0)


class Mirror(Board):
    def __init__(self, scope: Scope, path: Path, project: Path) -> None:
        """`project` is the folder that the traces are about. It is never created."""
        super().__init__(scope)
        self.path = path
        self._project = project
        self._stamp: Stamp = None
        self._offset = 0  # The end of the last complete line that we know,
        self._checksum = 0  # and of all before it, by which we know the file was only added to.
        self._lines = 0
        self._skipped: list[int] = []  # The numbers of the lines that are not records.
        self._unsaved: dict[str, Trace | None] = {}

    @property
    def only_in_memory(self) -> bool:
        return bool(self._unsaved)

    def refresh(self, now: float) -> None:
        try:
            self._catch_up()
        except OSError as error:
            self._stamp = _UNREAD
            self.problem = f"{self.path} cannot be read: {error.strerror}."
        super().refresh(now)

    async def change(self, key: str, edit: Edit, now: float) -> tuple[Trace | None, Trace | None]:
        self.refresh(now)
        if key not in self.traces and edit(None) is None:
            return None, None  # Nothing to write, so no folder is made.
        async with self._locked():
            before, after = await super().change(key, edit, now)
            if after is not before:
                self._unsaved[key] = after
                self._save()
        return before, after

    def merge(self, traces: Iterable[Trace], now: float) -> bool:
        """Add those that are newer than ours, except over a claim. True if they are on disk."""
        self.refresh(now)
        for trace in traces:
            ours = self.traces.get(trace.key)
            if not ours or (not ours.claim and ours.updated_at < trace.updated_at):
                self.set(trace.key, trace)
                self._unsaved[trace.key] = trace
        return not self._unsaved or self._save()

    def discard(self, keys: Iterable[str]) -> None:
        """Clear traces that now live in another mirror."""
        for key in keys:
            self.set(key, None)
            self._unsaved[key] = None
        self._save()

    @asynccontextmanager
    async def _locked(self) -> AsyncIterator[None]:
        with ExitStack() as locked:
            with suppress(OSError):  # Saving will fail too, and say why.
                self._make_folder()
                locked.callback((await self._lock()).release)
            yield

    def _save(self) -> bool:
        try:
            self._make_folder()
            self._append()
        except OSError as error:
            self.problem = f"{self.path} cannot be written: {error.strerror}."
            return False
        if self._lines >= 2 * len(self.traces) + COMPACT_AFTER:
            with suppress(OSError):  # The file only stays longer than it need be.
                self._compact()
        self._report_skipped()
        return True

    async def _lock(self) -> BaseFileLock:
        """Another node may have this workspace too. The lock keeps claims exclusive between us."""
        lock, deadline = FileLock(self.path.with_name(".lock")), time.monotonic() + LOCK_S
        while time.monotonic() < deadline:
            with suppress(Timeout):
                lock.acquire(blocking=False)
                return lock
            await asyncio.sleep(0.002)
        raise StoreFailed(f"Another program keeps {lock.lock_file} locked. Nothing was changed.")

    def _refuse_links(self) -> None:
        """A cloned repository could point any of these at any file of the user's."""
        for path, is_right_kind in (
            (self.path.parent, stat.S_ISDIR),
            (self.path, stat.S_ISREG),
            (self.path.with_name(".lock"), stat.S_ISREG),
        ):
            with suppress(FileNotFoundError):
                if not is_right_kind(path.lstat().st_mode):
                    raise OSError(0, f"{path.name} is a symbolic link or the wrong kind of file")

    def _make_folder(self) -> None:
        self._refuse_links()
        ignore = self.path.with_name(".gitignore")
        if not os.path.lexists(ignore):
            if self.path.is_relative_to(self._project):
                self._project.stat()  # A worktree that was removed must stay so.
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileExistsError), ignore.open("x") as file:
                file.write("*\n")

    def _catch_up(self) -> None:
        if (found := stamp(self.path)) == self._stamp:
            return
        data = b""
        if found:
            self._refuse_links()
            if found[1] > MAX_BYTES:
                raise OSError(0, f"it is larger than {MAX_BYTES // 2**20} MiB")
            with open(self.path, "rb", opener=_opener) as file:
                data = file.read()
        self._stamp = found
        changes: dict[str, Trace | None] = {}
        if not self._offset or crc32(memoryview(data)[: self._offset]) != self._checksum:
            self._rewind()
            changes = dict.fromkeys(self.traces)
        complete, newline, unfinished = data[self._offset :].rpartition(b"\n")
        for number, line in enumerate(complete.splitlines(), start=self._lines + 1):
            if record := records.decode(line):
                changes[record[0]] = record[1]
            elif line.strip():
                self._skipped.append(number)
        self._advance(complete + newline)
        # An editor may leave off the last newline. A line that is half written does not parse.
        changes |= dict(filter(None, map(records.decode, unfinished.splitlines()))) | self._unsaved
        for key, trace in sorted(changes.items(), key=lambda c: c[1].updated_at if c[1] else 0):
            self.set(key, trace)
        if not self._unsaved:
            self._report_skipped()

    def _report_skipped(self) -> None:
        self.problem = None
        if self._skipped:
            self.problem = (
                f"{self.path}: skipped {count(len(self._skipped), 'broken line')}. "
                f"Line {self._skipped[0]} is not UTF-8 JSON with a record's required fields."
            )

    def _rewind(self) -> None:
        self._offset = self._checksum = self._lines = 0
        self._skipped = []

    def _advance(self, lines: bytes) -> None:
        self._offset += len(lines)
        self._checksum = crc32(lines, self._checksum)
        self._lines += lines.count(b"\n")

    def _append(self) -> None:
        self._catch_up()  # Raises if the file cannot be read, and so is not safe to add to.
        data = b"".join(records.encode(key, trace) for key, trace in self._unsaved.items())
        if self._offset + len(data) > MAX_BYTES:
            self._compact()
            return
        with open(self.path, "ab", opener=_opener) as file:
            # A torn last line must not swallow ours.
            file.write(b"\n" * (file.tell() != self._offset) + data)
        self._unsaved.clear()
        found = stamp(self.path)
        if found and found[1] == self._offset + len(data):  # Nobody else wrote: no need to read.
            self._stamp = found
            self._advance(data)

    def _compact(self) -> None:
        """Replace the file by the live traces."""
        data = b"".join(records.encode(key, trace) for key, trace in self.traces.items())
        if len(data) > MAX_BYTES:
            raise OSError(0, f"it would be larger than {MAX_BYTES // 2**20} MiB")
        draft = self.path.with_name(".compacted")
        write_atomically(draft, data)
        written = stamp(draft)
        if stamp(self.path) != self._stamp:  # A program that takes no lock has added a line.
            draft.unlink()
            raise OSError(0, "another program is writing to it")
        draft.replace(self.path)
        self._unsaved.clear()
        self._stamp = written
        self._rewind()
        self._advance(data)


def _opener(path: str, flags: int) -> int:
    return os.open(path, flags | _NO_FOLLOW, 0o666)
