"""Leaving, reading and clearing traces, for whoever calls."""

import secrets
import time
from collections.abc import Sequence

from antline.errors import InvalidInput, NotAllowed, NotConfigured
from antline.field import trace as rules
from antline.field.board import Board, Edit, tier
from antline.field.mirror import Mirror
from antline.field.trace import Claim, Trace
from antline.node.boards import Boards
from antline.node.caller import Caller
from antline.settings import MAX_TTL_MINUTES, Scope
from antline.shell import FOR_A_PERSON
from antline.tools import StigmergyLeave

_NOBODY = Claim("", "")


class Traces:
    def __init__(self, boards: Boards, node_id: str) -> None:
        self._boards = boards
        self._node_id = node_id

    async def leave(self, caller: Caller, call: StigmergyLeave) -> tuple[Board, Trace]:
        settings, session, now = self._boards.settings, caller.session, time.time()
        key, title = call.key.strip(), " ".join(call.title.split())
        detail = (call.detail or "").strip()
        rules.check_limits(key, title, detail)
        minutes = settings.default_ttl_minutes if call.ttl_minutes is None else call.ttl_minutes
        stamp, writer = int(now * 1000), self._writer(caller)
        new = Trace(
            key=key,
            title=title,
            detail=detail,
            kind=call.kind or "note",
            author=rules.cut(call.author or "", rules.MAX_AUTHOR) or _author(caller),
            role=rules.cut(session.role, rules.MAX_LABEL) if session else "person",
            session=session.id if session else "cli",
            created_at=stamp,
            updated_at=stamp,
            rev=1,
            expires_at=stamp + round(min(minutes, MAX_TTL_MINUTES) * 60_000) if minutes else None,
            claim=writer if call.claim else None,
            agent=caller.agent.name if caller.agent else None,
        )
        scope = call.scope or (settings.scope if caller.hosted and not call.claim else "workspace")
        board = _of_scope(await self._enclosing(caller, with_sessions=False), scope)[0]

        def edit(current: Trace | None) -> Trace:
            # Some hosts give every subagent's shell the root's id, so there they look alike.
            rules.check_claim(current, _NOBODY if caller.shell and call.claim else writer)
            return rules.overwrite(current, new, writer)

        _, stored = await self._change(caller, board, key, edit)
        assert stored
        return board, stored

    async def read(
        self, caller: Caller, keys: Sequence[str]
    ) -> tuple[list[tuple[Board, Trace]], list[str]]:
        """The traces, most important first, and what is wrong with their stores."""
        await self._boards.fleet_settled()
        boards = await self._enclosing(caller)
        wanted = dict.fromkeys(key.strip() for key in keys)
        found = [
            (board, board.traces[key])
            for board in boards
            for key in wanted or board.traces
            if key in board.traces
        ]
        found.sort(key=lambda pair: (tier(pair[1]), -pair[1].updated_at, pair[1].key))
        return found, [board.problem for board in boards if board.problem]

    async def clear(
        self, caller: Caller, key: str, scope: Scope | None, *, force: bool = False
    ) -> Board | None:
        """The board that the trace was cleared from, if there was one."""
        if force and not caller.person:
            raise NotAllowed(FOR_A_PERSON)
        boards, key, writer = await self._enclosing(caller), key.strip(), self._writer(caller)
        if scope:
            boards = _of_scope(boards, scope)
        elif not caller.session:  # A command writes to the workspace, so it clears there first.
            boards.sort(key=lambda board: board.scope == "session")
        board = next((each for each in boards if key in each.traces), None)
        if not board and boards and boards[-1].scope == "fleet":
            # Our copy may lag, so NATS is asked. Its being down matters only if it was named.
            await self._boards.fleet_settled()
            board = boards[-1] if scope or not boards[-1].problem else None
        if not board:
            return None

        def remove(current: Trace | None) -> None:
            if not force:
                rules.check_claim(current, writer)

        before, _ = await self._change(caller, board, key, remove)
        return board if before else None

    async def _change(
        self, caller: Caller, board: Board, key: str, edit: Edit
    ) -> tuple[Trace | None, Trace | None]:
        before, after = await board.change(key, edit, time.time())
        self._boards.changed(board)
        # An agent's shell may write in a workspace that its session does not see.
        if caller.session and board in self._boards.of_session(caller.session):
            caller.session.view.learn(board.scope, key, after)
        return before, after

    async def _enclosing(self, caller: Caller, *, with_sessions: bool = True) -> list[Board]:
        session = caller.session
        if session and (
            caller.hosted or caller.cwd.resolve().is_relative_to(session.cwd.resolve())
        ):
            boards = self._boards.of_session(session)
        else:
            boards = self._boards.of_folder(caller.cwd, with_sessions=with_sessions)
        await self._boards.claims.sweep()
        return boards

    def _writer(self, caller: Caller) -> Claim:
        if caller.session:
            return caller.session.holder
        # Nameless commands cannot be told apart, so each is its own holder and only one can win.
        name = caller.name or (caller.agent and caller.agent.name)
        return Claim(f"as:{name}" if name else f"once:{secrets.token_hex(6)}", self._node_id)


def describe(board: Board, trace: Trace) -> dict[str, object]:
    """A trace as a command or a script is given it. Times are epoch seconds."""
    return {
        "key": trace.key,
        "title": trace.title,
        "detail": trace.detail,
        "kind": trace.kind,
        "author": trace.author,
        "role": trace.role,
        "scope": board.scope,
        "claim": bool(trace.claim),
        "agent": trace.agent,
        "node": trace.node,
        "rev": trace.rev,
        "updated_at": trace.updated_at / 1000,
        "expires_at": None if trace.expires_at is None else trace.expires_at / 1000,
        # It is not saved, or this is only the last copy that we had.
        "problem": board.problem if board.only_in_memory or board.cut_off else None,
        "file": str(board.path) if isinstance(board, Mirror) else None,
    }


def _author(caller: Caller) -> str:
    if caller.session:
        return caller.session.author
    return (
        caller.agent.name if caller.agent else rules.cut(caller.name or "person", rules.MAX_AUTHOR)
    )


def _of_scope(boards: Sequence[Board], scope: Scope) -> list[Board]:
    if found := [board for board in boards if board.scope == scope]:
        return found
    if scope == "fleet":
        raise NotConfigured("There is no fleet scope: fleet.nats_url is not set.")
    raise InvalidInput("There is no session here. Use the workspace scope.")
