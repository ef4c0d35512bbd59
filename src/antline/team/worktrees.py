"""A git worktree and a branch for each member. Nothing here deletes a file or a commit."""

import subprocess
from pathlib import Path

from antline.errors import InvalidInput
from antline.field.workspace import worktree_of
from antline.hosts.launch import find_program
from antline.text import one_line

FOLDER = ".worktrees"  # Inside the project, so that a host that trusts the project trusts these.


def require_commit(folder: Path) -> None:
    if not _git(folder, "rev-parse", "--verify", "--quiet", "HEAD", check=False):
        raise InvalidInput(f"--worktrees needs a git repository with a commit. {folder} has none.")


def prepare(team: str, name: str, folder: Path) -> Path:
    """Return the place in the member's worktree that `folder` is in its own.

    A worktree that is missing is made again from the member's branch. A new branch starts at the
    commit that `folder` has checked out.
    """
    source = worktree_of(folder)
    top, branch = source.workspace / FOLDER / team / name, f"antline/{team}/{name}"
    if not (top / ".git").exists():
        top.parent.mkdir(parents=True, exist_ok=True)
        (top.parent / ".gitignore").write_text("*\n", encoding="utf-8")
        if f"worktree {top.as_posix()}\n" in _git(folder, "worktree", "list", "--porcelain"):
            _git(folder, "worktree", "remove", str(top))  # Only git's record of it is left.
        if _git(folder, "branch", "--list", branch):
            _git(folder, "worktree", "add", str(top), branch)
        else:
            _git(folder, "worktree", "add", "-b", branch, str(top))
    place = top / folder.resolve().relative_to(source.top)
    place.mkdir(parents=True, exist_ok=True)  # git keeps no empty or ignored folder.
    return place


def _git(folder: Path, *arguments: str, check: bool = True) -> str:
    done = subprocess.run(
        [find_program("git"), *arguments],
        cwd=folder,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    if done.returncode and check:
        raise InvalidInput(f"git could not make a worktree: {one_line(done.stderr[-300:], 300)}")
    return done.stdout
