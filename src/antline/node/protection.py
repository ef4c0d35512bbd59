"""Finding the claims that stand in the way of a new claim, or of an edit.

One file may lie in several workspaces, as a submodule's does, so each of them is asked.
"""

import time
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path

from antline.field import claims as rules
from antline.field.claims import ClaimIndex, Target
from antline.field.edits import RecentEdits
from antline.field.local import LocalBoard
from antline.field.paths import File, can_be_a_path
from antline.field.trace import Claim, Trace
from antline.field.workspace import repository_id
from antline.node.boards import Boards
from antline.node.connection import OpenSession

LookUp = Callable[[ClaimIndex, Target], Iterator[Trace]]


class Protection:
    def __init__(self, boards: Boards) -> None:
        self._boards = boards
        self._edits = RecentEdits()

    def check_claim(
        self,
        workspace: LocalBoard,
        target: Target,
        file: File | None,
        writer: Collection[Claim],
        *,
        in_fleet: bool,
    ) -> None:
        """Raise ClaimHeld if another's claim overlaps the target, in any scope."""
        found = list(self._in_workspace(workspace, target, ClaimIndex.overlapping))
        if file:
            found += self._on_file(file, ClaimIndex.overlapping)
        if in_fleet and (fleet := self._boards.fleet.board):
            # Its keys are one space for all projects, and it settles a pending claim first.
            pending = list(fleet.pending.overlapping(target))
            found = [*(x for x in found if x not in pending), *fleet.claims.overlapping(target)]
        if rival := self._first_rival(found, writer):
            raise rules.held(target.path, rival)

    def may_edit(self, session: OpenSession, paths: Sequence[str]) -> str | None:
        """Why the session may not edit these files, or None. Never waits."""
        self._boards.at_work(session)
        self._boards.workspace(session.workspace)
        allowed, unclaimed = self._boards.claims.lineage(session), []
        for file in (File(path, session.cwd) for path in paths if can_be_a_path(path)):
            found = list(self._on_file(file, ClaimIndex.covering))
            if rival := self._first_rival(found, allowed):
                editor = session.agent.name if session.agent else None
                return rules.refusal(file.target_in(session.workspace).path, rival, editor)
            if not found:
                unclaimed.append(file)
        for file in unclaimed:  # Only now, as one refusal stops the whole patch.
            self._note_edit(session, file)
        return None

    def _note_edit(self, session: OpenSession, file: File) -> None:
        for holder in self._edits.note(session.holder, file.identity, time.monotonic()):
            if other := self._boards.claims.sessions.holding(holder):
                session.view.also_edited(other.author, file.target_in(session.workspace).path)
                other.view.also_edited(session.author, file.target_in(other.workspace).path)

    def _first_rival(self, found: Sequence[Trace], own: Collection[Claim]) -> Trace | None:
        others = (trace for trace in found if not rules.is_held_by(trace, own))
        return next(
            (t for t in others if t.claim and not self._boards.claims.is_dead(t.claim)), None
        )

    def _on_file(self, file: File, look_up: LookUp) -> Iterator[Trace]:
        asked: set[Path] = set()
        for folder, worktree in file.enclosing():
            root = worktree.workspace if worktree else folder
            if root not in asked and self._boards.may_have_claims(folder, worktree):
                asked.add(root)
                workspace = self._boards.workspace(root)
                yield from self._in_workspace(workspace, file.target(folder), look_up)
        # The other workspaces may lie inside it, or have claimed it by its absolute path.
        outside = file.target()
        for root, workspace in list(self._boards.workspaces.items()):
            if root not in asked and workspace.claim_file.traces:
                target = Target(rules.ROOT) if root.is_relative_to(file.path) else outside
                if any(look_up(workspace.claim_file.claims, target)):
                    yield from look_up(self._boards.workspace(root).claim_file.claims, target)

    def _in_workspace(
        self, workspace: LocalBoard, target: Target, look_up: LookUp
    ) -> Iterator[Trace]:
        yield from look_up(workspace.claim_file.claims, target)
        if fleet := self._boards.fleet.board:
            fleet.refresh(time.time())
            if found := [*look_up(fleet.claims, target), *look_up(fleet.pending, target)]:
                repository = repository_id(workspace.root)
                yield from (trace for trace in found if trace.repository == repository)
