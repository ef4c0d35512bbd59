"""The home folder: where one node keeps its settings, keys, peers and store."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

IN_USE_S = 1


class Home:
    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        path = path or os.environ.get("ANTLINE_HOME")
        if not path:
            from platformdirs import user_data_dir

            path = user_data_dir("antline", appauthor=False)
        self.path = Path(path).expanduser().absolute()
        self.settings = self.path / "antline.toml"
        self.keys = self.path / "keys"
        self.peers = self.path / "peers"
        self.store = self.path / "store.db"
        self.log = self.path / "node.log"
        self.lock = self.path / "node.lock"
        # The running node's port and token.
        self.door = self.path / "door.json"
        # Which antline that node is.
        self.build = self.path / "node.json"
        # Held by the one client that is starting a node.
        self.start_lock = self.path / "start.lock"
        # Left by a node that was told to stop, so that adapters do not start it again.
        self.stopped = self.path / "stopped"

    def create(self) -> None:
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            cause = f"Cannot make the home folder {self.path}: {error.strerror}"
            raise OSError(f"{cause}. Set ANTLINE_HOME to another.") from None

    def resolve(self, setting: str) -> Path:
        """A path from the settings: `~` is expanded, and a relative one starts here."""
        return self.path / os.path.expanduser(setting)


def private_opener(path: str, flags: int) -> int:
    """For `open(..., opener=)`: a new file is owner-only from its first moment."""
    return os.open(path, flags, 0o600)


def write_atomically(path: Path, data: bytes) -> None:
    """Replace `path` with an owner-only file, whole or not at all."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = path.with_name(f".{os.urandom(6).hex()}.tmp")
    try:
        with open(draft, "xb", opener=private_opener) as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        _once_closed(lambda: os.replace(draft, path))
    finally:
        draft.unlink(missing_ok=True)


def remove_file(path: Path) -> None:
    with suppress(FileNotFoundError):
        _once_closed(lambda: os.unlink(path))


def _once_closed(change: Callable[[], None]) -> None:
    """Windows refuses to replace or delete a file that a reader has open, so wait for that."""
    deadline = time.monotonic() + IN_USE_S
    while time.monotonic() < deadline:
        with suppress(PermissionError):
            return change()
        time.sleep(0.01)
    return change()


@contextmanager
def try_lock(path: Path) -> Iterator[bool]:
    """Hold the lock if it is free. Yields whether it was."""
    from filelock import FileLock, Timeout

    lock = FileLock(path, timeout=0, mode=0o600)
    with suppress(Timeout):
        lock.acquire()
    try:
        yield lock.is_locked
    finally:
        lock.release()


def is_locked(path: Path) -> bool:
    with try_lock(path) as free:
        return not free


Stamp = tuple[int, int, int] | None


def stamp(path: str | Path) -> Stamp:
    """Differs whenever the file was changed or replaced; None when there is none."""
    try:
        found = os.stat(path)
    except OSError:
        return None
    return found.st_ino, found.st_size, found.st_mtime_ns
