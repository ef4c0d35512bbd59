"""The process that Codex starts as its MCP server `antline`. `antline run` names its socket."""

import asyncio
import os
import sys
from contextlib import AsyncExitStack

from antline.door.link import Link
from antline.errors import ServiceUnavailable
from antline.hosts.codex.adapter import Codex
from antline.hosts.codex.app_server import AppServer, connected
from antline.hosts.codex.config import codex_home
from antline.hosts.hooked import START_S

SHARED_S = 5  # A shared server need not be the one that started us, so we do not wait it out.


async def main(own_socket: str | None = None) -> None:
    """Under a shared server ANTLINE_AGENT means nothing: it is that of whoever started it."""
    agent = os.environ.get("ANTLINE_AGENT") or None
    shared_socket = codex_home() / "app-server-control" / "app-server-control.sock"
    async with AsyncExitStack() as closing:
        route: AppServer | str
        try:
            async with asyncio.timeout(None if own_socket else SHARED_S):
                server = connected(own_socket or str(shared_socket))
                route = await closing.enter_async_context(server)
            agent = agent if own_socket else None
        except TimeoutError:
            route, agent = "Codex's shared app-server did not answer as this session began", None
        except ServiceUnavailable as error:
            route = str(error)
        link = await closing.enter_async_context(Link(Codex.host, timeout=START_S))
        await Codex(link, agent, os.getcwd(), route).serve()


asyncio.run(main(*sys.argv[1:]))
