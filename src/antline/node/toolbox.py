"""Carrying out the nine tools. Their names, arguments and descriptions are in antline/tools.py."""

from dataclasses import asdict
from typing import Any

import msgspec

from antline import tools
from antline.core import delivery, prompt
from antline.errors import AntlineError, NotAllowed, NotConfigured, NotFound
from antline.mesh import outcome
from antline.mesh.address import url_fault
from antline.mesh.identity import Peer
from antline.mesh.keys import fingerprint
from antline.mesh.sync import sync
from antline.node import field_tools, wording
from antline.node.caller import Caller
from antline.node.node import Node
from antline.protocol.adapters import ToolResult
from antline.text import count, first_bytes, size, without_login

MAX_LISTED = 50  # Rows of a list that a model is shown. Commands and scripts get them all.


async def run(node: Node, caller: Caller, call: tools.Tool, *, force: bool = False) -> ToolResult:
    match call:
        case tools.MeshSend():
            return await _send(node, caller, call)
        case tools.MeshInbox():
            mail = _fetch(node, caller, call.id)
            messages = [message.public() for message in mail.messages]
            return ToolResult(mail.text or "No mail is waiting.", messages, receipts=mail.receipts)
        case tools.StigmergyLeave():
            return await field_tools.leave(node.traces, caller, call)
        case tools.StigmergyRead():
            max_chars = node.settings.field.max_text_chars
            return await field_tools.read(node.traces, caller, call.keys or [], max_chars)
        case tools.StigmergyClear():
            return await field_tools.clear(node.traces, caller, call, force=force)
    try:
        return _as_json(await _directory(node, caller, call))
    except AntlineError as error:
        return _as_json({"state": "error", "status": error.code, "detail": str(error)})


async def _send(node: Node, caller: Caller, call: tools.MeshSend) -> ToolResult:
    try:
        data, reply = await node.outbox.send(caller, call)
    except NotConfigured as error:
        refused = outcome.failure(error.code, str(error).rstrip("."))
        data, reply = wording.result(refused, None, call.agent), None
    result, state = _as_json(data), caller.state
    if not reply:
        return result
    # A subagent has no mesh_inbox with which to get the rest.
    if "reply" in data and state and state.is_root and size(reply.body) > state.facts.text_limit:
        body = first_bytes(reply.body, state.facts.text_limit)
        shown = reply.public() | {"body": body, "clipped": prompt.the_rest(reply)}
        result = _as_json(data | {"reply": shown})
    return ToolResult(result.text, data, result.error, [reply.seq])


def _fetch(node: Node, caller: Caller, message_id: str | None) -> delivery.Mail:
    """Waiting mail, or the whole of the messages with one id."""
    agent, state, handle = caller.require_agent(), caller.state, node.runner.handle
    if caller.shell:
        raise NotAllowed("Mail goes to the agent's own session, not to its shell.")
    if state and not state.is_root:
        raise NotAllowed("A subagent has no inbox. It gets only the replies that it waits for.")
    if not message_id:
        return handle(agent, delivery.fetch, state, caller.hosted, node.ledger.get)
    rows = node.ledger.with_id(message_id)
    mine = [m for m in rows if m.recipient == agent.name and m.state in ("pending", "seen")]
    if not mine:
        raise NotFound(f"You have no message with the id {message_id!r}.")
    handle(agent, delivery.fetch_these, state, caller.hosted, mine)
    return delivery.Mail(mine, [prompt.render(message) for message in mine])


async def _directory(node: Node, caller: Caller, call: tools.Tool) -> dict[str, Any]:
    """The tools that deal in peers. A person may list and sync without naming an agent."""
    if not caller.person and (caller.hosted or not isinstance(call, tools.MeshList)):
        caller.require_agent()
    if isinstance(call, tools.MeshList):
        listing = await node.peers.listing()
        me = caller.agent.name if caller.agent else None
        rows = [_peer_row(node, peer, caller) for peer in listing.peers if peer.name != me]
        rows = [row for row in rows if row["reachable"] or not call.reachable_only]
        rows.sort(key=lambda row: row.get("source") == "registry")
        return {"count": len(rows), "peers": rows, "problems": listing.problems}
    if isinstance(call, tools.MeshSync):
        report = await sync(
            node.directory.registry, node.peers, call.agent, by_person=caller.person
        )
        detail = f"{count(report.synced, 'peer')} in step with the registry, {len(report.new)} new."
        if report.conflicts:
            detail += " A key differs from the pinned one, which still holds. Tell the user."
        return {"state": "synced", **asdict(report), "detail": detail}
    agent = caller.require_agent()
    if isinstance(call, tools.MeshRegister):
        url, ousted = await node.directory.register(
            agent.name, call.ttl or 0, take_over=caller.person
        )
        detail = f"{agent.name} is registered at {url}."
        detail += f" It replaced another key, {ousted}." if ousted else ""
        return {"state": "registered", "name": agent.name, "url": url, "detail": detail}
    was_there = await node.directory.deregister(agent.name)
    detail = f"{agent.name} {'is no longer' if was_there else 'was not'} in the registry."
    return {"state": "removed", "name": agent.name, "detail": detail}


def _peer_row(node: Node, peer: Peer, caller: Caller) -> dict[str, object]:
    reachable = bool(peer.url and not url_fault(peer.url))
    if agent := node.agents.get(peer.name):
        reachable = agent.takes_mail
    row: dict[str, object] = {
        "name": peer.name,
        "role": peer.role,
        "description": peer.description,
        "platform": peer.platform,
        "url": peer.url and without_login(peer.url),
        "reachable": reachable,
        "verified": bool(peer.public_key),
        "source": peer.source,
    }
    if not caller.hosted:
        row["fingerprint"] = peer.public_key and fingerprint(peer.public_key)
    return row


def _as_json(data: dict[str, Any]) -> ToolResult:
    """A model gets the data with its long lists cut, and its empty values left out."""
    shown = {key: _brief(value) for key, value in data.items() if value not in (None, [])}
    return ToolResult(msgspec.json.encode(shown).decode(), data, data.get("state") == "error")


def _brief(value: object) -> object:
    if not isinstance(value, list):
        return value
    rows = [
        {key: item for key, item in row.items() if item not in (None, "")}
        if isinstance(row, dict)
        else row
        for row in value[:MAX_LISTED]
    ]
    return rows + [f"and {len(value) - MAX_LISTED} more"] * (len(value) > MAX_LISTED)
