"""The field as the dashboard shows it: the traces of every open board in one list."""

import hashlib
import heapq

import msgspec

from antline.field.board import Board, tier
from antline.field.local import LocalBoard
from antline.field.trace import Trace
from antline.node.node import Node
from antline.node.traces import describe
from antline.protocol.reports import Row


def traces(node: Node, search: str, limit: int) -> Row:
    """The first `limit` of those that hold each word of `search`, claims first."""
    boards, words = _open_boards(node), search.casefold().split()
    if words:
        pairs = [(x, t) for x in boards for t in x.traces.values() if _matches(x, t, words)]
    else:
        pairs = [(board, trace) for board in boards for trace in board.candidates(limit)]
    # By when each was made, so that a renewal moves no row.
    first = heapq.nsmallest(limit, pairs, key=lambda pair: (tier(pair[1]), -pair[1].created_at))
    return {
        "total": len(pairs) if words else sum(len(board.traces) for board in boards),
        "traces": [
            describe(board, trace)
            | {"board": handle(board), "place": _place(board), "version": version(trace)}
            for board, trace in first
        ],
    }


def handle(board: Board) -> str:
    return f"{id(board):x}"


def version(trace: Trace) -> str:
    """Differs when the trace says something else, but not when it was only renewed."""
    said = trace.title, trace.detail, trace.kind, trace.author, trace.claim
    return hashlib.sha256(msgspec.json.encode(said)).hexdigest()[:16]


def _open_boards(node: Node) -> list[Board]:
    """Those of the live sessions and of the page's folders, and any that still has traces."""
    held = [node.boards.of_session(session) for session in node.sessions]
    held += [node.boards.of_folder(x, with_sessions=True) for x in node.page.folders if x.is_dir()]
    node.page.boards = [board for board in node.boards.all() if board.traces]
    return node.page.boards


def _matches(board: Board, trace: Trace, words: list[str]) -> bool:
    text = f"{trace.key} {trace.title} {trace.detail} {trace.byline} {_place(board) or ''}"
    return all(map(text.casefold().__contains__, words))


def _place(board: Board) -> str | None:
    return str(board.root) if isinstance(board, LocalBoard) else None
