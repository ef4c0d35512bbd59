"""The Python API. blocking.py runs these same methods for code that is not async."""

import asyncio
import os
from collections.abc import AsyncGenerator, Sequence
from contextlib import AsyncExitStack, aclosing
from typing import Any, Self

from msgspec import convert

from antline.client.options import Options, save_agent
from antline.client.receiver import Receiver, log
from antline.client.values import Message, NoReply, Peer, SendFailed, Sent, Trace
from antline.core.message import Action, Reply
from antline.door.link import Link
from antline.door.session import LentResult
from antline.errors import InvalidInput, from_code
from antline.field.trace import Kind
from antline.home import Home
from antline.settings import Scope
from antline.shell import require_person

CONNECTED = "This client is connected already."
NOT_CONNECTED = "This client is not connected. Use it inside its `with` block."


class AsyncClient(Options):
    """A script as an agent. Use it as `async with AsyncClient("ada") as ada`."""

    _receiver: Receiver | None = None
    _recount = False  # The next fetch is the first for the message in hand.

    async def __aenter__(self) -> Self:
        """Starts the node if none runs. Raises NodeUnavailable if that cannot be done."""
        if self._receiver:
            raise InvalidInput(CONNECTED)
        home, name = Home(self.home), self.name or os.environ.get("ANTLINE_AGENT")
        await asyncio.to_thread(save_agent, self, home, name)
        async with AsyncExitStack() as closing:
            link = await closing.enter_async_context(Link("python", home))
            if not link.connected:
                raise link.unreachable()
            receiver = Receiver(link, self, name)
            await receiver.session.open()
            closing.push_async_callback(receiver.session.close)
            closing.callback(receiver.close)
            self._receiver, self._closing = receiver, closing.pop_all()
        self.name = receiver.session.agent or self.name
        return self

    async def __aexit__(self, *_: object) -> None:
        """Ends the session, and with it its claims."""
        self._receiver = None
        await self._closing.aclose()

    @property
    def receiver(self) -> Receiver:
        """For adapters to agent frameworks."""
        if not self._receiver:
            raise InvalidInput(NOT_CONNECTED)
        return self._receiver

    # The mesh.

    async def send(
        self,
        to: str,
        text: str,
        *,
        action: Action = "info",
        reply: Reply = "no",
        ref: str | None = None,
        session: str | None = None,
    ) -> Sent:
        """Return once the message is on the recipient's disk; otherwise raise SendFailed."""
        call = {"agent": to, "action": action, "reply": reply, "ref": ref, "session": session}
        return (await self._send(text, call))[0]

    async def reply(
        self, message: Message, text: str, *, action: Action = "info", reply: Reply = "no"
    ) -> Sent:
        """Answer a message, in its thread."""
        return await self.send(message.sender, text, action=action, reply=reply, ref=message.id)

    async def ask(
        self,
        to: str,
        text: str,
        *,
        timeout: float = 60,
        action: Action = "do",
        ref: str | None = None,
        session: str | None = None,
    ) -> Message:
        """Send, and return the reply. Raises SendFailed, or NoReply after `timeout` seconds."""
        if not timeout:  # The tool would take that for "do not wait".
            raise InvalidInput("timeout must be a number of seconds, above 0 and up to 600.")
        call = {"agent": to, "action": action, "reply": "yes", "ref": ref, "session": session}
        sent, result = await self._send(
            text, call | {"wait": timeout}, new_turn=self._counts_anew()
        )
        if "reply" not in result.data:
            raise NoReply(sent)
        return _messages([result.data["reply"]], result.receipts)[0]

    async def mail(
        self, *, limit: int | None = None, timeout: float | None = None
    ) -> AsyncGenerator[Message]:
        """Wait for mail that wakes the agent: the wake list, pause and the breaker apply.

        A message is confirmed when the loop comes back for the next. After an exception or a
        `break` it is given again, unless `done` was called. The loop ends by itself after `limit`
        messages, or `timeout` seconds without any.
        """
        if limit is not None and limit < 1:
            return
        given = 0
        async with aclosing(self.receiver.wakes(bodies=True, timeout=timeout)) as wakes:
            async for context in wakes:
                for message in _messages(context.messages, context.receipts):
                    self._recount = True
                    yield message
                    await self.done(message)
                    if (given := given + 1) == limit:
                        return

    async def inbox(self) -> AsyncGenerator[Message]:
        """Fetch what is waiting now, from any sender, and confirm it as `mail` does."""
        session = self.receiver.session
        await self.receiver.take_mail()
        while (batch := await session.tool("mesh_inbox", {}, new_turn=self._counts_anew())).data:
            try:
                with session.keeping(batch):
                    for message in _messages(batch.data, batch.receipts):
                        yield message
                        await self.done(message)
            except BaseException:
                await session.idle_if_no_turn()
                raise

    async def done(self, message: Message) -> None:
        """Confirm a message now, so that it is not given again if the loop is left."""
        await self.receiver.session.confirm([message.receipt])

    async def person_spoke(self) -> None:
        """Release the breaker. Call it for a person's input, never for a model's or a peer's."""
        require_person()
        self.receiver.session.person_spoke()
        if not self.receiver.at_work:
            await self.receiver.session.idle()

    async def peers(self) -> list[Peer]:
        """The agents that can be messaged. It uses no network."""
        data = (await self._tool("mesh_list", {})).data
        if "peers" not in data:
            raise from_code(data["status"], data["detail"])
        return convert(data["peers"], list[Peer])

    # The field.

    async def leave(
        self,
        key: str,
        title: str,
        *,
        detail: str | None = None,
        kind: Kind | None = None,
        ttl_minutes: float | None = None,
        scope: Scope | None = None,
        claim: bool = False,
    ) -> Trace:
        """Leave a trace, replacing the one with that key. Raises ClaimHeld if another holds it.

        A claim ends when it is cleared or expires, or when this client closes or dies.
        """
        call = {"key": key, "title": title, "detail": detail, "kind": kind, "claim": claim}
        more = {"ttl_minutes": ttl_minutes, "scope": scope}
        trace = convert((await self._tool("stigmergy_leave", call | more)).data, Trace)
        if trace.problem:
            log.warning("%r is in memory only, and a restart loses it: %s", key, trace.problem)
        return trace

    async def read(self, *keys: str) -> list[Trace]:
        """All traces, or those with these keys, most important first."""
        data = (await self._tool("stigmergy_read", {"keys": keys})).data
        return convert(data["traces"], list[Trace])

    async def clear(self, key: str, *, scope: Scope | None = None) -> bool:
        """Remove a trace, or release a claim. False if there was none."""
        return bool(
            (await self._tool("stigmergy_clear", {"key": key, "scope": scope})).data["cleared"]
        )

    async def _tool(self, name: str, arguments: dict[str, Any], **options: bool) -> LentResult:
        for key, value in arguments.items():
            for each in value if isinstance(value, tuple) else [value]:
                # Bytes would be sent as base64 without a word.
                if not isinstance(each, str | int | float | None):
                    raise InvalidInput(f"{key} must be a str, not {type(each).__name__}.")
        return await self.receiver.session.tool(name, arguments, script=True, **options)

    async def _send(
        self, text: str, call: dict[str, Any], **options: bool
    ) -> tuple[Sent, LentResult]:
        session = self.receiver.session
        result = await self._tool("mesh_send", call | {"message": text}, **options)
        session.shown_soon(result)
        sent = convert(result.data, Sent)
        if sent.state == "error" or sent.status == "partial":
            raise SendFailed(sent)
        return sent, result

    def _counts_anew(self) -> bool:
        """The cap on fetches is for the work on one message. Outside a turn there is none."""
        anew, self._recount = self._recount or not self.receiver.session.busy, False
        return anew


def _messages(rows: Sequence[dict[str, Any]], receipts: Sequence[int]) -> list[Message]:
    pairs = zip(rows, receipts, strict=True)
    return [convert(row | {"receipt": receipt}, Message) for row, receipt in pairs]
