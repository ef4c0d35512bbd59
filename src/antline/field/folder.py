"""Where a project's mirrors are kept, and what they are called."""

import fnmatch
import hashlib
import os
import re
from contextlib import suppress
from pathlib import Path

from antline.field.mirror import Mirror
from antline.field.trace import Trace
from antline.home import stamp
from antline.settings import Scope


def file_name(scope: Scope, owner: str) -> str:
    """The name that dsh-stigmergy gives the mirror of a root session's id or a workspace's path."""
    spelled = f"{scope[0]}:{owner}"
    stem = re.sub(r"[^A-Za-z0-9._-]", lambda c: "__" if c[0] > "\uffff" else "_", spelled)
    if len(stem) > 249:  # With its suffix, no file system would take it.
        stem = f"{stem[:200]}-{_digest(spelled)[:16]}"
    return f"{stem}.jsonl"


class MirrorFolder:
    def __init__(self, project: Path, directory: str) -> None:
        """`directory` is the setting of that name."""
        setting = Path(os.path.expanduser(directory))
        self.project = project.resolve()
        self.path = self.project / setting
        self._moves_with_project = not setting.anchor and ".." not in setting.parts

    def workspace_file(self) -> Path:
        # A name drops much of a path, which matters when all workspaces share a folder.
        inside = self.path.is_relative_to(self.project) and ".." not in self.path.parts
        suffix = "" if inside else f"-{_digest(str(self.project))[:8]}"
        return self.path / file_name("workspace", f"{self.project}{suffix}")

    def claim_file(self) -> Path:
        """Where a workspace that is no repository has it."""
        name = "claims.jsonl" if self._moves_with_project else f"c{self.workspace_file().name[1:]}"
        return self.path / name

    def session_file(self, root_id: str) -> Path:
        name = file_name("session", root_id)
        if name != f"s_{root_id}.jsonl":  # Other ids have this name too.
            name = file_name("session", f"{root_id}-{_digest(root_id)[:16]}")
        return self.path / name

    def session_names(self) -> list[str]:
        """Of the sessions' files that are here."""
        try:
            return fnmatch.filter(os.listdir(self.path), "s_*.jsonl")
        except OSError:
            return []

    def open(self, scope: Scope, path: Path) -> Mirror:
        return Mirror(scope, path, self.project)

    def read(self, path: Path, now: float) -> Mirror:
        mirror = self.open("workspace", path)
        mirror.refresh(now)
        return mirror

    def follow_move(self, mirror: Mirror, now: float) -> None:
        """Start the mirror of a workspace that has moved from the one named for its old path.

        That file stays, as a container may know this very folder by the other path.
        """
        if self._moves_with_project and not stamp(mirror.path) and not mirror.traces:
            others = {path: stamp(path) for path in self.path.glob("w_*.jsonl")}
            if written := [(found[2], path) for path, found in others.items() if found]:
                mirror.merge(_lasting(self.read(max(written)[1], now)), now)

    def split_off(self, mirror: Mirror, root_id: str, now: float) -> None:
        """Move a session's traces out of the file that it once shared with ids of the same name."""
        shared = self.path / file_name("session", root_id)
        if shared == mirror.path or stamp(mirror.path) or not stamp(shared):
            return
        old = self.read(shared, now)
        own = [
            trace
            for trace in old.traces.values()
            if trace.session == root_id or file_name("session", trace.session) != shared.name
        ]
        if own and mirror.merge(own, now):
            for trace in own:
                old.write(trace.key, None)

    def take_over(self, path: Path, now: float) -> str | None:
        """Move a dsh-stigmergy mirror's traces into the workspace's. Returns any problem."""
        theirs, ours = self.read(path, now), self.read(self.workspace_file(), now)
        if theirs.problem and not theirs.traces:
            return theirs.problem
        if not ours.merge(_lasting(theirs), now):
            return ours.problem
        with suppress(OSError):
            path.replace(path.with_suffix(".moved"))
        return theirs.problem


def _lasting(mirror: Mirror) -> list[Trace]:
    """Its traces without sessions' claims, as no session could release a copy."""
    return [each for each in mirror.traces.values() if not (each.claim and each.claim.while_live)]


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()
