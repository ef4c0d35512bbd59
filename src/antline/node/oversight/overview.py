"""What the dashboard asks for. Each answer is bounded, however much the node holds."""

import heapq
import time
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

from antline import tools
from antline.core.message import Message
from antline.errors import NotFound
from antline.field.board import Board, tier
from antline.field.local import LocalBoard
from antline.field.trace import End, Trace
from antline.node import toolbox
from antline.node.dispatch import Call, op
from antline.node.node import Node
from antline.node.oversight import checks, reports
from antline.node.traces import describe
from antline.protocol import commands as asks
from antline.protocol.adapters import Request
from antline.protocol.reports import MessageReport, Overview, Row
from antline.store import sql
from antline.store.search import Filter
from antline.text import without_login

SHOWN = 100  # Of the mail that has waited longest, the peers and the traces.
IN_THREAD = 150  # Rows, of which a broadcast has one for each recipient.
ID_START = 4  # Fewer characters would find ids by chance.
PREVIEW, BODY = 140, 2000  # Characters of a message in the list, and in the open thread.


@op
async def page_link(call: Call, request: asks.PageLink) -> dict[str, str]:
    """A link that opens the page once. The page will show the field of `cwd` too."""
    call.node.boards.of_folder(Path(request.cwd), with_sessions=True)
    return {"url": call.node.page.link()}


@op
async def page_opened(call: Call, _: Request) -> None:
    """Answers once a browser has used a link."""
    await call.node.page.opened.wait()


@op
async def overview(call: Call, request: asks.PageView) -> Overview:
    """All that the page draws: the latest messages, the mail that waits for `agent` or for
    anyone, and the thread that holds the message with the id `thread`, or else the latest."""
    node, limit, thread, agent = call.node, request.limit, request.thread, request.agent
    await node.store.caught_up()
    began = time.thread_time()
    latest = node.ledger.before(None, limit)
    messages = _waiting_before(node, agent, latest[0].seq) + latest if latest else []
    thread = thread or (latest[-1].id if latest else None)
    conversation = node.ledger.thread(thread, IN_THREAD + 1) if thread else []
    names = {name: None for m in reversed(messages) for name in (m.sender, m.recipient)}
    names |= {name: None for each in node.agents.values() for name in each.wake_list}
    return Overview(
        version=node.changes.version,
        status=reports.status(node),
        findings=checks.holding_back(node, latest),
        messages=[reports.clipped(node, message, PREVIEW) for message in messages],
        more=len(latest) == limit,
        thread=[reports.clipped(node, message, BODY) for message in conversation[-IN_THREAD:]],
        thread_has_more=len(conversation) > IN_THREAD,
        peers=_peers(node, names),
        field=_field(node),
        took=time.thread_time() - began,
    )


@op
async def message(call: Call, request: asks.BySeq) -> MessageReport:
    """One message, whole."""
    if not (found := call.node.ledger.get(request.seq)) or found.state == "pruned":
        raise NotFound("That message was pruned.")
    return reports.message_report(call.node, found)


@op
async def search(call: Call, request: asks.Search) -> list[MessageReport]:
    """The latest messages whose body holds each word, and those whose id starts so."""
    node, words, limit = call.node, request.text.split(), request.limit
    found = await node.index.find(Filter(words), limit)
    if len(words) == 1 and len(words[0]) >= ID_START:
        found += (Message(*row) for row in node.store.read(sql.BY_ID_START, words[0], limit))
    by_seq = {message.seq: message for message in found}
    return [reports.clipped(node, by_seq[seq], PREVIEW) for seq in sorted(by_seq)[-limit:]]


@op
async def peer_names(call: Call, _: Request) -> list[str]:
    return call.node.peers.names()


@op
async def send_message(call: Call, request: asks.SendMessage) -> Row:
    """mesh_send alone, as the page may use no other tool."""
    arguments = tools.parse("mesh_send", request.arguments)
    return dict((await toolbox.run(call.node, call.command(request.sender), arguments)).data)


@op
async def clear_trace(call: Call, request: asks.ClearTrace) -> None:
    """Clear the very trace that a person was shown, claimed or not."""
    boards = call.node.boards
    if not (found := next((each for each in boards.all() if _handle(each) == request.board), None)):
        raise NotFound("That field is no longer open.")

    def remove(current: Trace | None) -> None:
        if current and current.updated_at / 1000 != request.updated_at:
            raise NotFound("That trace has just been rewritten, so it was not cleared.")

    await found.change(request.key, remove, time.time(), End.FORCED)
    boards.changed(found)


def _waiting_before(node: Node, name: str | None, seq: int) -> list[Message]:
    """Mail that has waited for long is the mail that people look for."""
    agents = [agent for agent in node.agents.values() if name in (None, agent.name)]
    oldest = heapq.merge(*(lane for agent in agents for lane in agent.mailbox.lanes.values()))
    found = (node.ledger.get(each) for each in islice(oldest, SHOWN) if each < seq)
    return list(filter(None, found))


def _peers(node: Node, names: Iterable[str]) -> list[Row]:
    others = islice((name for name in names if name not in node.agents), SHOWN)
    return [
        {"name": peer.name, "role": peer.role, "description": peer.description}
        | {"url": peer.url and without_login(peer.url)}
        for peer in map(node.peers.get, others)
        if peer
    ]


def _field(node: Node) -> Row:
    boards = node.boards.all()
    pairs = ((board, trace) for board in boards for trace in board.candidates(SHOWN))
    first = heapq.nsmallest(SHOWN, pairs, key=lambda pair: (tier(pair[1]), -pair[1].updated_at))
    return {
        "total": sum(len(board.traces) for board in boards),
        "traces": [
            describe(board, trace) | {"board": _handle(board), "place": _place(board)}
            for board, trace in first
        ],
    }


def _handle(board: Board) -> str:
    return f"{id(board):x}"


def _place(board: Board) -> str | None:
    """The name of the project's folder."""
    return board.root.name if isinstance(board, LocalBoard) else None
