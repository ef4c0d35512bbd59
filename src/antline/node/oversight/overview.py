"""What the dashboard is shown. Each answer is bounded, however much the node holds."""

import heapq
import time
from collections.abc import Iterable
from itertools import islice

from msgspec.structs import replace

from antline.core.agent import Agent
from antline.core.message import Message
from antline.errors import NotFound
from antline.node.dispatch import Call, op
from antline.node.fleet_ops import fleet_report
from antline.node.node import Node
from antline.node.oversight import doctor, field_view, reports
from antline.protocol.commands import BySeq
from antline.protocol.page import HourOfTokens, Overview, PageView, Search
from antline.protocol.reports import MessageReport, Row
from antline.store import sql
from antline.store.ledger import preview
from antline.store.search import Filter
from antline.text import without_login

SHOWN = 100  # Of the mail that has waited longest, the questions and the peers.
IN_THREAD = 150  # Rows, of which a broadcast has one for each recipient.
ID_START = 4  # Fewer characters would find ids by chance.
PREVIEW, BODY = 140, 2000  # Characters of a message in a list, and in the open thread.
LEAD_IN = 20  # Characters before the word that a search has found.


@op
async def overview(call: Call, view: PageView) -> Overview:
    """All that the page draws."""
    node, me = call.node, call.node.agents.me
    await node.store.caught_up()
    began = time.thread_time()
    listing = await node.peers.listing()

    def clipped(messages: Iterable[Message], limit: int) -> list[MessageReport]:
        return [reports.message_report(node, message, limit) for message in messages]

    latest = node.ledger.before(None, view.limit, PREVIEW)
    whose = [agent for agent in node.agents.values() if view.agent in (None, agent.name)]
    # Mail that has waited for long is the mail that people look for.
    messages = [x for x in _waiting(node, whose) if latest and x.seq < latest[0].seq] + latest
    thread, earlier, later = _thread(node, view, latest[-1].id if latest else "")
    questions = node.ledger.unanswered(SHOWN + 1, PREVIEW)
    names = {name: None for m in reversed(messages) for name in (m.sender, m.recipient)}
    names |= {
        name: None for each in node.agents.values() for name in map(str.lower, each.settings.wake)
    }
    hours = node.store.read(sql.TOKENS_BY_HOUR, view.tokens_since) if view.tokens_since else []
    return Overview(
        version=node.changes.version,
        status=reports.status(node),
        me=me.name if me else None,
        all_paused=node.agents.all_paused,
        findings=doctor.without_network(node, latest, listing),
        for_me=clipped(_waiting(node, [me] if me else []), BODY),
        questions=clipped(questions[-SHOWN:], PREVIEW),
        more_questions=len(questions) > SHOWN,
        messages=clipped(messages, PREVIEW),
        more=len(latest) == view.limit,
        thread=clipped(thread, BODY),
        earlier=earlier,
        later=later,
        peers=_peers(node, names),
        field=field_view.traces(node, view.trace_search, view.traces),
        tokens=[HourOfTokens(*row) for row in hours],
        fleet=fleet_report(node),
        now=time.time(),
        took=time.thread_time() - began,
    )


@op
async def message(call: Call, request: BySeq) -> MessageReport:
    """One message, whole."""
    if not (found := call.node.ledger.get(request.seq)) or found.state == "pruned":
        raise NotFound("That message was pruned.")
    return reports.message_report(call.node, found)


@op
async def search(call: Call, request: Search) -> list[MessageReport]:
    """The latest messages whose body holds each word, and then those whose id starts so."""
    node, words, limit = call.node, request.text.split(), request.limit
    found = await node.index.find(Filter(words), limit)
    start = request.text.strip(" []`").removeprefix("id:").strip().rstrip(".…")
    if len(start) >= ID_START:
        by_id = [Message(*row) for row in node.store.read(sql.BY_ID_START, start, limit)]
        by_id.sort(key=lambda each: (each.id == start, each.seq))
        seqs = {each.seq for each in by_id}
        found = [each for each in found if each.seq not in seqs] + by_id
    return [_excerpt(node, each, words) for each in found[-limit:]]


def _excerpt(node: Node, message: Message, words: list[str]) -> MessageReport:
    at = message.body.lower().find(words[0].lower()) if words else 0
    if at <= LEAD_IN:
        return reports.message_report(node, message, PREVIEW)
    rest = replace(message, body=f"…{message.body[at - LEAD_IN :]}")
    return replace(reports.message_report(node, rest, PREVIEW), clipped=True)


def _thread(node: Node, view: PageView, latest: str) -> tuple[list[Message], bool, bool]:
    """A part of the open thread, and whether there is more before it and after it."""
    if not (middle := view.at and node.ledger.get(view.at)):
        end = node.ledger.thread(view.thread or latest, IN_THREAD + 1, BODY)
        return end[-IN_THREAD:], len(end) > IN_THREAD, False
    thread, half = middle.thread or middle.id, IN_THREAD // 2
    found = {each.seq: each for each in node.ledger.with_id(thread) if each.state != "pruned"}
    for query in (sql.THREAD_BEFORE, sql.THREAD_FROM):
        rows = (Message(*row) for row in node.store.scan(query, thread, middle.seq, half + 1))
        found |= {each.seq: preview(each, BODY) for each in rows}
    before = [found[seq] for seq in sorted(found) if seq < middle.seq]
    after = [found[seq] for seq in sorted(found) if seq >= middle.seq]
    return before[-half:] + after[:half], len(before) > half, len(after) > half


def _waiting(node: Node, agents: Iterable[Agent]) -> list[Message]:
    """The mail that has waited longest for them."""
    oldest = heapq.merge(*(lane for agent in agents for lane in agent.mailbox.lanes.values()))
    return [preview(x, BODY) for x in map(node.ledger.get, islice(oldest, SHOWN)) if x]


def _peers(node: Node, names: Iterable[str]) -> list[Row]:
    others = islice((name for name in names if name not in node.agents), SHOWN)
    return [
        {"name": peer.name, "role": peer.role, "description": peer.description}
        | {"url": peer.url and without_login(peer.url)}
        for peer in map(node.peers.get, others)
        if peer and peer.source != "local"
    ]
