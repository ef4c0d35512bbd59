"""A node in the test's process, whose agents' hosts the test plays, on a clock that it can move."""

import time

from antline.core import machine
from tests.rigs.in_process import InProcess


class Team:
    def __init__(self, site, monkeypatch):
        self.site, self.events, self.alerts, self.ahead = site, [], [], 0
        real = time.time
        monkeypatch.setattr(time, "time", lambda: real() + self.ahead)
        self.boot()

    def boot(self):
        self.door = InProcess(self.site.home, self.events.append)
        self.node, self.call = self.door.node, self.door.call
        self.node.sessions.on_alert = lambda event, agent, text: self.alerts.append((event, agent))

    async def restart(self):
        await self.node.close()
        self.events.clear()
        self.boot()

    async def open(self, agent, session=None, **facts):
        host = Host(self, agent, session or agent)
        await host.open(**facts)
        return host

    async def later(self, seconds):
        self.ahead += seconds
        for agent in (*self.node.agents.values(), self.node.agents.me):
            self.node.runner.handle(agent, machine.tick)
        await self.settled()

    async def settled(self):
        """A notice arrives once it is on disk."""
        for _ in range(2):
            await self.node.store.write()

    async def send(self, sender, to, text="Do it.", action="do", reply="no", **more):
        who = {"session": sender.id} if isinstance(sender, Host) else {"agent": sender}
        message = {"agent": to, "message": text, "action": action, "reply": reply, **more}
        result = await self.call("tool", name="mesh_send", arguments=message, **who)
        await self.call("receipt", receipts=result["receipts"])
        return result["data"]

    async def ask(self, sender, to, text="Well?", **more):
        return (await self.send(sender, to, text, reply="yes", **more))["message_id"]

    async def question(self, message_id):
        await self.settled()
        row = next(x for x in await self.call("log", limit=1000) if x["id"] == message_id)
        return row["question"], row["cause"]

    async def status(self, name):
        return next(x for x in (await self.call("status"))["agents"] if x["name"] == name)


class Host:
    def __init__(self, team, agent, session):
        self.team, self.agent, self.id = team, agent, session

    async def open(self, **facts):
        facts = {"cwd": str(self.team.site.work), "agent": self.agent, **facts}
        await self.team.call("open", session=self.id, **facts)

    async def is_woken(self):
        await self.team.settled()
        return {"event": "wake", "session": self.id} in self.team.events

    async def step(self, **flags):
        """Returns the text that the model is shown."""
        mail = (await self.team.call("step", session=self.id, **flags)).get("mail", {})
        await self.team.call("receipt", receipts=mail.get("receipts", []))
        return mail.get("text", "")

    async def wake(self):
        assert await self.is_woken()
        self.team.events.remove({"event": "wake", "session": self.id})
        return await self.step(woken=True)

    async def prompt(self):
        return await self.step(new_turn=True, human=True)

    async def end(self, end="completed", text=""):
        await self.team.call("idle", session=self.id, end=end, text=text)

    async def close(self):
        await self.team.call("close", session=self.id)
