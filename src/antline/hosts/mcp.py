"""antline for an MCP client with no hooks: mail and field changes ride along on tool results."""

import asyncio
import logging
import os
import secrets

from antline.door.guest import Guest
from antline.door.link import Link
from antline.door.session import Context, LentResult, Session
from antline.errors import AntlineError, no_agent
from antline.home import Home
from antline.hosts.mcp_stdio import Json, McpResult, serve
from antline.settings import load
from antline.shell import MARK

log = logging.getLogger(__name__)

CANNOT_WAKE = "an MCP client gets its mail only when it calls a tool"


async def run(home: Home, name: str | None) -> None:
    """Serve as the agent `name`, or as the one that the binding rules give."""
    if (
        name
        and MARK not in os.environ
        and name.lower() not in (known := load(home.settings).agents)
    ):
        raise no_agent(name, known)
    async with Link("mcp", home) as link:
        if not link.connected:
            raise link.unreachable()
        session = _session(link, name)
        await session.open()
        link.tools_changed.clear()
        tools = _Tools(session)
        await serve(session.prompt, tools.list_tools, tools.call, link.tools_changed)


def _session(link: Link, name: str | None) -> Session:
    session_id, cwd = f"mcp-{secrets.token_hex(6)}", os.getcwd()
    if name and MARK in os.environ:
        return Guest(link, session_id, agent=name, cwd=cwd)
    return Session(
        link,
        session_id,
        on_bound=link.tools_changed.set,
        on_notice=lambda text: log.warning("%s", text),
        cwd=cwd,
        agent=name or os.environ.get("ANTLINE_AGENT"),
        turns=False,
        human_signal=False,
        cannot_wake=CANNOT_WAKE,
    )


class _Tools:
    """A result that was written to the client, and not cancelled, counts as a receipt."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._running = 0
        self._dropped: list[str] = []  # Confirmed mail in results that the client then cancelled.

    async def list_tools(self) -> list[Json]:
        return self._session.tools

    async def call(self, name: str, arguments: Json, meta: Json) -> McpResult:
        session, result, news = self._session, LentResult(""), Context()
        self._running += 1
        try:
            try:
                result = await session.tool(name, arguments, data=False)
            except AntlineError as error:
                result = LentResult(str(error), error=True)
            # A step takes back mail that is still on its way to another call. So of calls that
            # run side by side, only the last one asks. After mesh_inbox it would only make "so
            # many more are waiting" untrue.
            if self._running == 1 and not (name == "mesh_inbox" and result.receipts):
                news = await session.step() or news
        except asyncio.CancelledError:
            session.take_back(result)
            raise
        finally:
            self._running -= 1
        again, self._dropped = self._dropped, []

        def withdrawn() -> None:
            self._dropped += again
            for loan, mail in (result, result.text), (news, news.mail):
                if loan.receipts and loan not in session.loans:
                    self._dropped.append(mail)
            session.take_back(result, news)

        text = "\n\n".join(filter(None, (result.text, *again, news.text)))
        if not (result.receipts or again or news.text):
            return McpResult(text, result.error)
        return McpResult(text, result.error, lambda: session.shown(result, news), withdrawn)
