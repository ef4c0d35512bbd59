"""An MCP server on standard input and output, or a relay's. It knows nothing of the node."""

import asyncio
import json
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import NotificationOptions, Server
from mcp.server.session import ServerSession
from mcp.server.stdio import stdio_server
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ToolsListChanged

from antline.errors import AntlineError
from antline.tasks import Tasks
from antline.version import VERSION

CROSSING_S = 0.05  # How long a cancellation that crossed with the result is waited for.
REMEMBERED = 100  # Results whose cancellation is still acted on after that.

Json = dict[str, Any]
Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]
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
    tools_changed: asyncio.Event,
    relay: Streams | None = None,
) -> None:
    """Serve until the client closes standard input, or the `relay` that stands for it closes.

    `list_tools` gives definitions as the node does. `call_tool` gets the name, listed or not, the
    unchecked arguments and the request's raw `_meta`. It is cancelled if the call is, and an
    AntlineError from it becomes an error result. Set `tools_changed` to have them listed again.
    """
    stdin: Any = _lines(relay[0]) if relay else None  # `mcp` wants files, but not all of one.
    wire: Any = _Wire(partial(_send, relay[1]) if relay else _claim_stdout())
    bus = InMemorySubscriptionBus()
    lister: ServerSession | None = None

    async def on_list(request: Request, _: object) -> types.ListToolsResult:
        nonlocal lister
        lister = request.session
        return types.ListToolsResult(tools=list(map(_definition, await list_tools())))

    async def on_call(request: Request, call: types.CallToolRequestParams) -> types.CallToolResult:
        meta = (request.params or {}).get("_meta") or {}
        try:
            result = await call_tool(call.name, call.arguments or {}, meta)
        except AntlineError as error:
            result = McpResult(str(error), error=True)
        wire.watch(request.request_id, result)
        content = types.TextContent(text=result.text)
        return types.CallToolResult(content=[content], is_error=result.error)

    async def on_cancel(_: Request, cancel: types.CancelledNotificationParams) -> None:
        wire.withdraw(cancel.request_id)

    async def announce() -> None:
        while await tools_changed.wait():
            tools_changed.clear()
            # A client's protocol revision decides which of these two reaches it.
            await bus.publish(ToolsListChanged())
            if lister:
                await lister.send_tool_list_changed()

    server: Server[Any] = Server(
        "antline",
        version=VERSION,
        instructions=instructions or None,
        on_list_tools=on_list,
        on_call_tool=on_call,
        on_subscriptions_listen=ListenHandler(bus),
    )
    server.middleware.clear()  # OpenTelemetry's, which nobody listens to here.
    server.add_notification_handler(
        "notifications/cancelled", types.CancelledNotificationParams, on_cancel
    )
    options = server.create_initialization_options(NotificationOptions(tools_changed=True))
    announcer = asyncio.create_task(announce())
    try:
        async with stdio_server(stdin, wire) as (incoming, outgoing):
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


async def _lines(reader: asyncio.StreamReader) -> AsyncIterator[str]:
    with suppress(ConnectionError):
        async for line in reader:
            yield line.decode(errors="replace")


async def _send(writer: asyncio.StreamWriter, line: str) -> None:
    if not writer.is_closing():
        with suppress(ConnectionError):  # Reading ends too, and with it the server.
            writer.write(line.encode())
            await writer.drain()


def _claim_stdout() -> Callable[[str], Awaitable[None]]:
    stdout = os.fdopen(os.dup(1), "w", encoding="utf-8", newline="\n")
    os.dup2(2, 1)  # Stray output, ours or a child's, must not reach the client.
    return partial(asyncio.to_thread, print, end="", file=stdout, flush=True)


class _Wire:
    """The server's output, which tells each result whether it got out."""

    def __init__(self, send: Callable[[str], Awaitable[None]]) -> None:
        self._send = send
        self.deliveries = Tasks()
        self._unwritten: set[object] = set()
        self._results: dict[object, McpResult] = {}

    def watch(self, request_id: object, result: McpResult) -> None:
        if result.delivered or result.withdrawn:
            self._results[request_id] = result
            self._unwritten.add(request_id)
        if len(self._results) > REMEMBERED + len(self.deliveries) + len(self._unwritten):
            del self._results[next(iter(self._results))]

    def withdraw(self, request_id: object) -> None:
        self._unwritten.discard(request_id)
        if (result := self._results.pop(request_id, None)) and result.withdrawn:
            result.withdrawn()

    async def write(self, line: str) -> None:
        await self._send(line)
        if self._unwritten and (request_id := json.loads(line).get("id")) in self._unwritten:
            self._unwritten.remove(request_id)
            self.deliveries.spawn(self._deliver(request_id))

    async def flush(self) -> None:
        """`write` has done it, which saves a trip to a thread."""

    async def _deliver(self, request_id: object) -> None:
        await asyncio.sleep(CROSSING_S)
        if (result := self._results.get(request_id)) and result.delivered:
            await result.delivered()
