"""Reading a key or a tool's argument as a path, and asking the file system which file it names."""

import os
import re
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path
from urllib.parse import unquote

from antline.errors import InvalidInput
from antline.field.claims import Target, is_url, plain
from antline.field.workspace import Worktree, same_folder, worktree_at
from antline.text import quote

MAX_PATH = 4096  # Linux's. Each folder in a path costs a system call.
_FILE_URL = re.compile(r"file://(?:localhost)?(?:/(?=[a-z]:))?(.+)", re.IGNORECASE)


class File:
    """A file or folder of this machine, which need not exist."""

    def __init__(self, spelled: str, folder: Path) -> None:
        """A relative path starts at `folder`."""
        real = os.path.realpath(os.path.join(folder, spelled.replace("\\", "/")))
        self.path = Path(real.replace("\\\\?\\UNC\\", "\\\\").removeprefix("\\\\?\\"))
        self._upwards = self.path, *self.path.parents
        self._caseless = _ignores_case(self._upwards)
        self._inode = _shared_inode(self.path)

    @property
    def identity(self) -> str:
        """Equal for any two names of one file."""
        return self._inode or (str(self.path).casefold() if self._caseless else str(self.path))

    def target(self, top: Path | None = None) -> Target:
        """As seen from a folder that it is in, or from outside."""
        path = self.path.relative_to(top) if top else self.path
        text = path.as_posix().encode(errors="replace").decode()  # A name need not be UTF-8.
        return Target(plain(text), self._caseless, self._inode)

    def enclosing(self) -> Iterator[tuple[Path, Worktree | None]]:
        """Itself and each folder that it is in, with the worktree whose top that is."""
        return ((folder, worktree_at(folder)) for folder in self._upwards)

    def target_in(self, workspace: Path) -> Target:
        """As a workspace's claims name it, whichever of its worktrees it is in."""
        for folder, worktree in self.enclosing():
            if same_folder(worktree.workspace if worktree else folder, workspace):
                return self.target(folder)
        return self.target()


def can_be_a_path(text: str) -> bool:
    return 0 < len(text) <= MAX_PATH and "\0" not in text


def readings(key: str, cwd: Path, worktree: Worktree) -> list[File]:
    """The files that a claim's key may mean: two if it is ambiguous, and none if it is no path."""
    if url := _FILE_URL.fullmatch(key):
        key = unquote(url[1])
    if is_url(key) or not can_be_a_path(key):
        return []
    key = key.replace("\\", "/")
    if key.startswith("~/"):
        key = os.path.expanduser(key)
    if key.rstrip("/").rpartition("/")[2] == "**":
        key = key.rstrip("/").removesuffix("**")
    if key.partition("/")[0] in (".", ".."):
        return [File(key, cwd)]
    from_top = File(key, worktree.top)
    if key and os.path.lexists(cwd / key) and (here := File(key, cwd)).path != from_top.path:
        return [from_top, here]
    return [from_top]


def to_claim(key: str, cwd: Path, worktree: Worktree) -> File | None:
    """The one file that a new claim's key means, or None if the key is no path."""
    files = readings(key, cwd, worktree)
    if len(files) > 1:
        from_top, here = (file.target_in(worktree.workspace).path for file in files)
        upwards = Path(os.path.relpath(worktree.top / plain(key), os.path.realpath(cwd)))
        raise InvalidInput(
            f"{quote(key)} is ambiguous in this folder. Say {quote(f'./{plain(key)}')} for the "
            f"workspace's {quote(here)}, or {quote(upwards.as_posix())} for its {quote(from_top)}."
        )
    for file in files:
        is_outside = file.target_in(worktree.workspace) == file.target()
        if is_outside and (other := next((x for _, x in file.enclosing() if x), None)):
            raise InvalidInput(
                f"{quote(key)} is in another repository, whose agents would not see a claim from "
                f"here. Take it with `antline trace leave --claim` in {quote(str(other.top))}."
            )
    return next(iter(files), None)


def _ignores_case(upwards: Iterable[Path]) -> bool:
    """Ask the nearest name that exists and has letters, by looking for it in the other case."""
    for each in upwards:
        if each.name.swapcase() != each.name and os.path.exists(each):
            twin = each.with_name(each.name.swapcase())
            return os.path.exists(twin) and os.path.samestat(os.lstat(each), os.lstat(twin))
    return os.name == "nt"


def _shared_inode(path: Path) -> str | None:
    try:
        found = os.stat(path)
    except OSError:
        return None
    has_links = stat.S_ISREG(found.st_mode) and found.st_nlink > 1
    return f"{found.st_dev}:{found.st_ino}" if has_links else None
