"""A host that the test works by hand, and a link between two nodes that the test can break."""

import asyncio
import http.client
import json
import threading
from contextlib import suppress

from antline.door.link import Link
from antline.door.session import Session
from tests.rigs.mock_peer import HANG_UP, MockPeer
from tests.rigs.waiting import until


class Host:
    """A session on the real driver. It does nothing but what the test has it do."""

    def __init__(self, site, agent, session="desk"):
        self.site, self.agent, self.wakes, self.notices = site, agent, 0, []
        self._taken = 0
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._run(self._open(f"{agent}-{session}"))
        site.cleanups.append(self.close)

    async def _open(self, session):
        self.link = await Link("hand", self.site.home).__aenter__()
        hooks = {"on_wake": self._woken, "on_notice": self.notices.append}
        self.session = Session(
            self.link, session, cwd=str(self.site.work), agent=self.agent, **hooks
        )
        await self.session.open()

    def _woken(self):
        self.wakes += 1

    def _run(self, work):
        return self._soon(work).result(60)

    def _soon(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    def woken(self):
        """Wait for a wake, begin the turn, and return what its model is shown."""
        until(lambda: self.wakes > self._taken)
        self._taken = self.wakes
        return self.step(woken=True)

    def prompted(self):
        """A person begins a turn."""
        self.session.person_spoke()
        return self.step(new_turn=True)

    def step(self, **options):
        context = self._run(self.session.step(field=False, **options))
        assert context, "the node started no turn"
        self._run(self.session.shown(context))
        return context.mail

    def idle(self, end="completed", text=""):
        self.session.busy = False
        self.tell("idle", end=end, text=text)

    def tell(self, op, **arguments):
        return self._run(self.link.call(op, session=self.session.id, **arguments))

    def facts(self, **facts):
        self._run(self.session.open(**facts))

    def sending(self, to, message, action="info", reply="no", **more):
        """A future of the result that its model reads."""

        async def call():
            arguments = {"agent": to, "message": message, "action": action, "reply": reply, **more}
            result = await self.session.tool("mesh_send", arguments)
            await self.session.shown(result)
            return json.loads(result.text)

        return self._soon(call())

    def send(self, *arguments, **more):
        return self.sending(*arguments, **more).result(60)

    def ask(self, to, message="Run the tests.", **more):
        return self.send(to, message, "do", "yes", **more)["message_id"]

    def close(self):
        if not self._loop.is_closed():
            self._run(self.session.close())
            self._run(self.link.__aexit__())
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()


class Wire:
    """What lies between a sender and a site: "up", "down", or "deaf", which loses the answers."""

    def __init__(self, site):
        self.state, self._site = "up", site
        self._proxy = MockPeer(site, self._pass_on)
        self.url = self._proxy.url

    def _pass_on(self, body):
        headers = next(x for _, x, sent in reversed(self._proxy.requests) if sent is body)
        if self.state != "down":
            with suppress(OSError, http.client.HTTPException):
                answer = self._site.http("POST", "/mesh/receive", body, dict(headers))
                return HANG_UP if self.state == "deaf" else answer
        return HANG_UP


def row(site, message_id):
    return next(each for each in site.log() if each["id"] == message_id)


def fate(site, message_id):
    """A question's cause if it has stalled, and otherwise its state."""
    found = row(site, message_id)
    return found["cause"] or found["question"]


def findings(site, code):
    return [each for each in site.call("findings") if each["code"] == code]
