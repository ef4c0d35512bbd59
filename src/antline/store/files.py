"""Noticing that the store's files were deleted or restored while they were open.

SQLite goes on writing to a file that no longer has a name, and would later lay its write-ahead
log over whichever file has that name then.
"""

import shutil
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from antline.home import stamp


class StoreFiles:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._names = str(path), f"{path}-wal"
        self._main, self._log = map(stamp, self._names)

    def untouched(self) -> bool:
        """Ask before a commit: nobody else has written or replaced the main file."""
        return stamp(self._names[0]) == self._main

    def still_named(self) -> bool:
        """Ask after a commit: it went to the files that the next node will open."""
        main, log = map(stamp, self._names)
        if not (main and log and self._main and self._log):
            return False
        if same := (main[0], log[0]) == (self._main[0], self._log[0]):
            self._main = main  # Our commit may have run a checkpoint.
        return same

    def close(self, db: sqlite3.Connection) -> None:
        """Close the last connection, and keep its log from spoiling a file that was restored."""
        now, restored = stamp(self._path), self._path.with_suffix(".restored")
        overwritten = now and self._main and now != self._main and now[0] == self._main[0]
        if overwritten:
            shutil.copy(self._path, restored)
        fits = False
        with suppress(sqlite3.Error):
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
            # Another SQLite program, or `touch`, changes the file too. Then our log still fits it.
            fits = bool(overwritten) and _is_whole(self._path)
        db.close()
        if fits:
            restored.unlink()
        elif overwritten:
            Path(self._names[1]).unlink(missing_ok=True)
            restored.replace(self._path)


def _is_whole(path: Path) -> bool:
    with closing(sqlite3.connect(path)) as db:
        return bool(db.execute("PRAGMA integrity_check(1)").fetchone() == ("ok",))
