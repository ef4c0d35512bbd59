"""Wakes around a host that stalls and a node that restarts, with the test as the host."""

import asyncio

import pytest

from antline import Client
from antline.core import lifecycle, machine
from tests.rigs.in_process import InProcess


class Adapter:
    def __init__(self, site):
        self.site = site
        self.node = None

    async def restart(self):
        if self.node:
            await self.node.close()
        self.woken, self.door = [], InProcess(self.site.home, self.hear)
        self.node = self.door.node

    def hear(self, event):
        if event["event"] == "wake":
            self.woken.append(event["session"])

    async def call(self, op, **arguments):
        return await self.door.call(op, **arguments)

    async def open(self, session, **facts):
        await self.call("open", session=session, cwd=str(self.site.work), agent="ada", **facts)

    async def send(self, text):
        message = {"agent": "ada", "message": text, "action": "do", "reply": "no"}
        return (await self.call("tool", name="mesh_send", arguments=message, agent="lily"))["data"]


@pytest.fixture
async def host(site, monkeypatch):
    monkeypatch.setattr(lifecycle, "RECONNECT_S", 3600)
    host = Adapter(site.agent("ada", wake=["lily"]).agent("lily"))
    await host.restart()
    yield host
    await host.node.close()


async def test_a_host_that_slept_through_three_wakes_is_woken_once_it_speaks(host, monkeypatch):
    monkeypatch.setattr(machine, "ANSWER_S", 0)
    await host.open("desk")
    await host.send("Knock.")
    await host.node.changes.until(lambda: not host.node.agents["ada"].roots[0].responsive)
    assert host.woken == ["desk"] * 3
    assert "> Knock." in (await host.call("step", session="desk", woken=True))["mail"]["text"]


async def test_after_a_restart_mail_in_one_sessions_hands_does_not_wake_another(host):
    await host.open("older", created=1)
    await host.open("newer", created=2)
    await host.send("Deploy.")
    receipts = (await host.call("step", session="newer", woken=True))["mail"]["receipts"]
    await host.restart()
    await host.open("older", created=1)
    await host.open("newer", created=2, busy=True, holding=receipts)
    assert host.woken == []


async def test_after_a_restart_a_new_session_does_not_pass_for_one_that_may_return(host):
    await host.open("desk", created=1)
    await host.send("Deploy.")
    receipts = (await host.call("step", session="desk", woken=True))["mail"]["receipts"]
    await host.restart()
    opening = asyncio.create_task(host.open("new", created=2))
    await host.node.changes.until(lambda: host.door.connection.sessions)
    await host.open("desk", created=1, busy=True, holding=receipts)
    await opening
    assert host.woken == []


def test_a_script_that_starts_the_node_gets_the_mail_of_a_session_that_died_with_it(site):
    site.agent("ada").agent("lily").start()
    with Client("ada", home=site.home.path, cwd=site.work):
        site.send("lily", "ada", "Kept.")
        site.stop()
    with Client("ada", home=site.home.path, cwd=site.work) as ada:
        assert [message.body for message in ada.inbox()] == ["Kept."]


async def test_once_all_sessions_are_back_mail_waits_no_longer(host):
    await host.open("desk")
    await host.send("Deploy.")
    await host.restart()
    await host.open("desk")
    assert host.woken == ["desk"]


async def test_mail_that_comes_before_the_host_is_back_is_not_refused(host):
    await host.open("desk")
    await host.restart()
    sending = asyncio.create_task(host.send("Early."))
    assert not (await asyncio.wait([sending], timeout=0.05))[0]
    await host.open("desk")
    assert (await sending)["state"] == "delivered"


async def test_a_host_that_does_not_return_is_waited_for_only_after_one_restart(host, monkeypatch):
    await host.open("desk")
    with monkeypatch.context() as patch:
        patch.setattr(lifecycle, "RECONNECT_S", 0.05)
        await host.restart()
    assert (await host.send("Anyone?"))["status"] == "unreachable"
    await host.restart()
    assert (await host.send("Anyone?"))["status"] == "unreachable"
