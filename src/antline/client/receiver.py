"""A script's session, and the turns that mail starts in it. The node decides when one does."""

import asyncio
import logging
import os
import secrets
import time
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager

from antline.client.options import Options
from antline.core.policy import REASONS
from antline.door.guest import Guest
from antline.door.link import ANSWER_S, Link
from antline.door.session import Context, Session
from antline.errors import InvalidInput, NotAllowed, NotConfigured
from antline.shell import MARK

log = logging.getLogger("antline")

NOT_LISTENING = "its script is not waiting for mail"
# Mail goes to the newest session, and a script that only sends must not take it from a host.
OLDEST = 1.0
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
        self.cwd = os.path.abspath(options.cwd)
        self.at_work = 0
        self._listening = asyncio.Lock()
        self._woken = asyncio.Event()
        self._closed = self._takes_mail = False
        session_id = options.session or new_session_id()
        if options.name and MARK in os.environ:
            self.session: Session = Guest(link, session_id, agent=options.name, cwd=self.cwd)
            return
        self.session = Session(
            link,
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

    def close(self) -> None:
        self._closed = True
        self._woken.set()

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
            if not self.at_work:
                await self.session.idle()

    async def wakes(self, *, bodies: bool, timeout: float | None) -> AsyncGenerator[Context]:
        """Each turn lasts until the next is asked for. What was not confirmed by then goes back."""
        session = self.session
        async with self._wakeable():
            while await self._wait(timeout):
                self._woken.clear()
                if self.at_work:  # The node asks again when that turn ends.
                    continue
                async with self.turn():
                    context = await session.step(woken=True, field=False, bodies=bodies)
                    with session.keeping(context or Context()):
                        if context and self.at_work < 2:  # Or a turn that began meanwhile takes it.
                            yield context

    async def _wait(self, timeout: float | None) -> bool:
        try:
            async with asyncio.timeout(timeout):
                await self._woken.wait()
        except TimeoutError:
            return False
        return not self._closed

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
            if not self._closed:
                await self.session.open(cannot_wake=NOT_LISTENING)

    def _explain(self, sender: str, reason: str) -> None:
        agent = self.session.agent
        remedy = _REMEDIES.get(reason, "inbox() fetches it.").format(agent=agent, sender=sender)
        why = REASONS.get(reason, reason)
        log.warning("Mail from %s waits and does not wake %s: %s. %s", sender, agent, why, remedy)
