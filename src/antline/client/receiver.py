"""A script's session, and the turns that mail starts in it. The node decides when one does."""

import asyncio
import logging
import os
import secrets
import time
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager

from antline.client.options import Options
from antline.client.values import Message, messages_of
from antline.core.policy import REASONS
from antline.door.guest import Guest
from antline.door.link import ANSWER_S, Link
from antline.door.session import Context, Ending, Lent, Session
from antline.errors import InvalidInput, NotAllowed, NotConfigured
from antline.shell import MARK

log = logging.getLogger("antline")

NOT_LISTENING = "its script is not waiting for mail"
# Mail goes to the newest session, and a script that only sends must not take it from a host.
OLDEST = 1.0
FAILED = Ending("error")  # The node sets a message aside when it has failed three times.
_REMEDIES = {
    "not-in-wake-list": "Add {sender!r} to wake=[...].",
    "paused": "Run `antline resume {agent}`.",
    "breaker-tripped": "Run `antline resume {agent}`, or allow more with turns=N.",
    "wake-budget": 'It comes later. Send with action="do", or set wake_budget_s=0.',
}


def new_session_id() -> str:
    return f"py-{secrets.token_hex(6)}"


class Receiver:
    def __init__(self, link: Link, options: Options, name: str | None) -> None:
        self.link, self.cwd = link, os.path.abspath(options.cwd)
        self.at_work = 0
        self.ending = Ending()  # How the turn would end now.
        self._in_hand: dict[Lent, int] = {}  # Of each batch, the receipt that a loop's body has.
        self._listening = asyncio.Lock()
        self._woken, self._closed = asyncio.Event(), asyncio.Event()
        self._takes_mail = False
        self._recount = False  # The next fetch is the first for the message in hand.
        session_id = options.session or new_session_id()
        self.session = self._new_session(session_id, name, named=bool(options.name))

    def _new_session(self, session_id: str, name: str | None, *, named: bool) -> Session:
        if name and named and MARK in os.environ:
            return Guest(self.link, session_id, agent=name, cwd=self.cwd)
        return Session(
            self.link,
            session_id,
            on_wake=self._woken.set,
            on_notice=lambda text: log.warning("%s", text),
            on_held=self._explain,
            cwd=self.cwd,
            agent=name,
            created=OLDEST,
            cannot_wake=NOT_LISTENING,
            human_signal=False,
        )

    async def close(self) -> None:
        """Python ends a loop that was left only a moment later, so its end is reported here."""
        self._closed.set()
        self._woken.set()
        if self._in_hand or self.ending.end != "completed":
            ending = FAILED if any(map(self._is_unconfirmed, self._in_hand)) else self.ending
            self.session.take_back(*self.session.loans)
            await self.session.idle(*ending)
        await self.session.close()

    async def mail(self, timeout: float | None) -> AsyncGenerator[Message]:
        """The mail that wakes the agent. The caller confirms each before it asks for the next."""
        async with aclosing(self.wakes(bodies=True, timeout=timeout)) as wakes:
            async for batch in wakes:
                try:
                    for message in messages_of(batch.messages, batch.receipts):
                        self._in_hand[batch], self._recount = message.receipt, True
                        yield message
                finally:
                    self.ending = self._put_down(batch)

    async def inbox(self) -> AsyncGenerator[Message]:
        """All the mail that waits, likewise."""
        session = self.session
        await self.take_mail()
        while (batch := await session.tool("mesh_inbox", {}, new_turn=self.counts_anew())).data:
            try:
                with session.keeping(batch):
                    try:
                        for message in messages_of(batch.data, batch.receipts):
                            self._in_hand[batch] = message.receipt
                            yield message
                    finally:
                        ending = self._put_down(batch)
            except BaseException:
                if not self.at_work:
                    await session.idle(*ending)
                raise

    async def confirm(self, message: Message) -> None:
        await self.session.confirm([message.receipt])

    def counts_anew(self) -> bool:
        """The cap on fetches is for the work on one message. Outside a turn there is none."""
        anew, self._recount = self._recount or not self.session.busy, False
        return anew

    async def take_mail(self) -> None:
        """Become the agent's newest session, to which its mail goes."""
        if not self._takes_mail:
            self._takes_mail = True
            await self.session.open(created=time.time())

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """Work may overlap. The node is told of one turn, which ends with the last of it."""
        self.at_work += 1
        try:
            yield
        finally:
            self.at_work -= 1
            if not (self.at_work or self.session.blocked):
                ending, self.ending = self.ending, Ending()
                await self.session.idle(*ending)

    async def wakes(self, *, bodies: bool, timeout: float | None) -> AsyncGenerator[Context]:
        """Each turn lasts until the next is asked for. What was not confirmed by then goes back."""
        session = self.session
        async with self._wakeable():
            while await self._wait(timeout):
                self._woken.clear()
                if self.at_work or session.blocked:  # The node asks again when that turn ends.
                    continue
                async with self.turn():
                    context = await session.step(woken=True, field=False, bodies=bodies)
                    with session.keeping(context or Context()):
                        if context and self.at_work < 2:  # Or a turn that began meanwhile takes it.
                            yield context

    def _put_down(self, batch: Lent) -> Ending:
        """A loop is over with this batch. It has failed if it left a message unconfirmed."""
        ending = FAILED if self._is_unconfirmed(batch) else Ending()
        self._in_hand.pop(batch, None)
        return ending

    def _is_unconfirmed(self, batch: Lent) -> bool:
        return self._in_hand.get(batch) in self.session.loans.get(batch, ())

    async def _wait(self, timeout: float | None) -> bool:
        try:
            async with asyncio.timeout(timeout):
                await self._woken.wait()
        except TimeoutError:
            return False
        return not self._closed.is_set()

    @asynccontextmanager
    async def _wakeable(self) -> AsyncIterator[None]:
        if MARK in os.environ:
            raise NotAllowed("A script started from an agent's shell is given no mail.")
        if not self.session.agent:
            raise NotConfigured("This script is no agent, so it gets no mail. Give it a name.")
        try:
            # Python ends a loop that was left with `break` only a moment later.
            await asyncio.wait_for(self._listening.acquire(), ANSWER_S)
        except TimeoutError:
            raise InvalidInput("Another loop is waiting for this client's mail.") from None
        try:
            await self.take_mail()
            await self.session.open(cannot_wake=None)
            self._woken.set()  # Ask at once, so that even a timeout of 0 gets what is waiting.
            yield
        finally:
            self._listening.release()
            if not self._closed.is_set():
                await self.session.open(cannot_wake=NOT_LISTENING)

    def _explain(self, sender: str, reason: str) -> None:
        agent = self.session.agent
        remedy = _REMEDIES.get(reason, "inbox() fetches it.").format(agent=agent, sender=sender)
        why = REASONS.get(reason, reason)
        log.warning("Mail from %s waits and does not wake %s: %s. %s", sender, agent, why, remedy)
