"""A program that speaks for the person, `me`. It has no session, and acts as commands do."""

import asyncio
from collections.abc import AsyncGenerator
from typing import Any

from antline.client.receiver import Receiver
from antline.client.values import Message, messages_of
from antline.door.link import RETRY_S, Json
from antline.door.session import Session
from antline.errors import NodeUnavailable
from antline.settings import ME


class _Commands(Session):
    async def open(self, **facts: object) -> None:
        """Raises NotFound if a peer has taken the name."""
        await self.link.call("inbox", agent=ME)
        self.agent = ME

    def _caller(self, tool: str, options: Json) -> Json:
        return {"agent": ME, "cwd": self._facts["cwd"]}


class PersonReceiver(Receiver):
    """No guard holds back a person's mail, and a question stays until it is answered."""

    def _new_session(self, session_id: str, name: str | None, *, named: bool) -> Session:
        return _Commands(self.link, session_id, cwd=self.cwd)

    async def mail(self, timeout: float | None) -> AsyncGenerator[Message]:
        """What waits, and then each new message, once."""
        newest = await self.link.call("log", limit=1)
        waiting = await self.link.call("inbox", agent=ME)
        read_to = max((row["seq"] for row in (*newest, *waiting)), default=0)
        while not self._closed.is_set():
            for message in _messages(waiting):
                yield message
            arrival = asyncio.create_task(self._mail_after(read_to))
            closing = asyncio.create_task(self._closed.wait())
            try:
                done, _ = await asyncio.wait(
                    [arrival, closing], timeout=timeout, return_when=asyncio.FIRST_COMPLETED
                )
            finally:
                arrival.cancel()
                closing.cancel()
            if arrival not in done:
                return
            waiting = arrival.result()
            read_to = waiting[-1]["seq"]

    async def inbox(self) -> AsyncGenerator[Message]:
        for message in _messages(await self.link.call("inbox", agent=ME)):
            yield message

    async def confirm(self, message: Message) -> None:
        if message.reply != "yes":
            await super().confirm(message)

    async def _mail_after(self, seq: int) -> list[dict[str, Any]]:
        version = -1
        while True:
            try:
                version = (await self.link.call("changes", after=version))["version"]
                while rows := await self.link.call("log", after=seq):
                    if new := [x for x in rows if (x["to"], x["state"]) == (ME, "pending")]:
                        return new
                    seq = rows[-1]["seq"]
            except NodeUnavailable:
                version = -1
                await asyncio.sleep(RETRY_S[1])


def _messages(rows: list[dict[str, Any]]) -> list[Message]:
    """In the history, a question has a `cause` too. A Message has one only if it is a notice."""
    mail = [row | {"cause": None} if row["question"] else row for row in rows]
    return messages_of(mail, [row["seq"] for row in rows])
