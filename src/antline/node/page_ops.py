"""Opening the dashboard, and what a person does from it."""

import time
from pathlib import Path

from antline import tools
from antline.errors import NotFound
from antline.field.trace import End, Trace
from antline.node import adapter_ops, toolbox
from antline.node.dispatch import Call, op
from antline.node.oversight import field_view
from antline.protocol.adapters import Receipt, Request
from antline.protocol.commands import BySeq
from antline.protocol.page import ClearTrace, PageLink, SendMessage
from antline.protocol.reports import Row


@op
async def page_link(call: Call, request: PageLink) -> dict[str, str]:
    """A link that opens the page once. The page will show the field of `cwd` too."""
    call.node.page.folders.add(Path(request.cwd))
    return {"url": call.node.page.link()}


@op
async def page_opened(call: Call, _: Request) -> None:
    """Answers once a browser has used a link."""
    await call.node.page.opened.wait()


@op
async def page_secret(call: Call, _: Request) -> str:
    """That with which the page and the next node will know each other."""
    return call.node.page.share_secret()


@op
async def peer_names(call: Call, _: Request) -> list[str]:
    return call.node.peers.names()


@op
async def send_message(call: Call, request: SendMessage) -> Row:
    """mesh_send alone, as the page may use no other tool."""
    arguments = tools.parse("mesh_send", request.arguments)
    return dict((await toolbox.run(call.node, call.command(request.sender), arguments)).data)


@op
async def dismiss(call: Call, request: BySeq) -> None:
    """Mark a message to the person as read."""
    found, me = call.node.ledger.get(request.seq), call.node.agents.me
    if not (found and me and found.recipient == me.name):
        raise NotFound("There is no such message for you.")
    await adapter_ops.receipt(call, Receipt(receipts=(found.seq,)))


@op
async def clear_trace(call: Call, request: ClearTrace) -> None:
    """Clear the very trace that a person was shown, claimed or not."""
    boards = call.node.boards
    found = next((each for each in boards.all() if field_view.handle(each) == request.board), None)
    if not found:
        raise NotFound("That field is no longer open.")

    def remove(current: Trace | None) -> None:
        if current and field_view.version(current) != request.version:
            raise NotFound("That trace has just been rewritten, so it was not cleared.")

    await found.change(request.key, remove, time.time(), End.FORCED)
    boards.changed(found)
