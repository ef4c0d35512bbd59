"""An MCP server on standard input and output. It knows nothing of sessions or of the node."""

import asyncio
import json
import os
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import anyio
from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import NotificationOptions, Server
from mcp.server.session import ServerSession
from mcp.server.stdio import stdio_server
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ToolsListChanged

from antline.errors import AntlineError
from antline.tasks import Tasks

CROSSING_S = 0.05  # How long a cancellation that crossed with the result is waited for.
REMEMBERED = 100  # Results whose cancellation is still acted on after that.

Json = dict[str, Any]
Request = ServerRequestContext[Any]


@dataclass(frozen=True)
class McpResult:
    """A tool's result. It is sent as text only, as a client may show a model every form it gets.

    `delivered` runs once the client has been sent it: the moment to confirm the mail in it.
    `withdrawn` runs if the client cancels the call, which it may do even after that.
    """

    text: str
    error: bool = False
    delivered: Callable[[], Awaitable[object]] | None = None
    withdrawn: Callable[[], object] | None = None


ListTools = Callable[[], Awaitable[Iterable[Mapping[str, Any]]]]
CallTool = Callable[[str, Json, Json], Awaitable[McpResult]]


async def serve(
    instructions: str,
    list_tools: ListTools,
    call_tool: CallTool,
    tools_changed: asyncio.Event | None = None,
) -> None:
    """Serve until the client closes standard input.

    `list_tools` gives definitions as the node does. `call_tool` gets the name, listed or not, the
    unchecked arguments and the request's raw `_meta`. It is cancelled if the call is, and an
    AntlineError from it becomes an error result. Set `tools_changed` to have them listed again.
    """
    wire, bus = _Wire(), InMemorySubscriptionBus()
    lister: ServerSession | None = None

    async def on_list(request: Request, _: object) -> types.ListToolsResult:
        nonlocal lister
        lister = request.session
        return types.ListToolsResult(tools=list(map(_definition, await list_tools())))

    async def on_call(request: Request, call: types.CallToolRequestParams) -> types.CallToolResult:
        meta = (request.params or {}).get("_meta") or {}
        try:
            reply = await call_tool(call.name, call.arguments or {}, meta)
        except AntlineError as error:
            reply = McpResult(str(error), error=True)
        wire.watch(request.request_id, reply)
        content = types.TextContent(text=reply.text)
        return types.CallToolResult(content=[content], is_error=reply.error)

    async def on_cancel(_: Request, cancel: types.CancelledNotificationParams) -> None:
        wire.withdraw(cancel.request_id)

    async def announce(changed: asyncio.Event) -> None:
        while await changed.wait():
            changed.clear()
            # A client's protocol revision decides which of these two reaches it.
            await bus.publish(ToolsListChanged())
            if lister:
                await lister.send_tool_list_changed()

    server: Server[Any] = Server(
        "antline",
        version=version("antline"),
        instructions=instructions or None,
        on_list_tools=on_list,
        on_call_tool=on_call,
        on_subscriptions_listen=ListenHandler(bus) if tools_changed else None,
    )
    server.add_notification_handler(
        "notifications/cancelled", types.CancelledNotificationParams, on_cancel
    )
    options = server.create_initialization_options(
        NotificationOptions(tools_changed=tools_changed is not None)
    )
    announcer = asyncio.create_task(announce(tools_changed or asyncio.Event()))
    try:
        async with stdio_server(stdout=wire) as (incoming, outgoing):
            await server.run(incoming, outgoing, options)
    finally:
        announcer.cancel()
        await asyncio.gather(*wire.deliveries)


def _definition(tool: Mapping[str, Any]) -> types.Tool:
    return types.Tool(
        name=tool["name"],
        description=tool["description"],
        input_schema=tool["parameters"],
        annotations=tool.get("annotations"),
        _meta=tool.get("meta"),
    )


class _Wire(anyio.AsyncFile[str]):
    """Standard output, which tells each reply whether it got out."""

    def __init__(self) -> None:
        super().__init__(os.fdopen(os.dup(1), "w", encoding="utf-8", newline="\n"))
        os.dup2(2, 1)  # Stray output, ours or a child's, must not reach the client.
        self.deliveries = Tasks()
        self._unwritten: set[object] = set()
        self._replies: dict[object, McpResult] = {}

    def watch(self, request_id: object, reply: McpResult) -> None:
        if reply.delivered or reply.withdrawn:
            self._replies[request_id] = reply
            self._unwritten.add(request_id)
        if len(self._replies) > REMEMBERED + len(self.deliveries) + len(self._unwritten):
            del self._replies[next(iter(self._replies))]

    def withdraw(self, request_id: object) -> None:
        self._unwritten.discard(request_id)
        if (reply := self._replies.pop(request_id, None)) and reply.withdrawn:
            reply.withdrawn()

    async def write(self, line: Any) -> int:
        await asyncio.to_thread(print, line, end="", file=self.wrapped, flush=True)
        if self._unwritten and (request_id := json.loads(line).get("id")) in self._unwritten:
            self._unwritten.remove(request_id)
            self.deliveries.spawn(self._deliver(request_id))
        return len(line)

    async def flush(self) -> None:
        """`write` has done it, which saves a trip to a thread."""

    async def _deliver(self, request_id: object) -> None:
        await asyncio.sleep(CROSSING_S)
        if (reply := self._replies.get(request_id)) and reply.delivered:
            await reply.delivered()
