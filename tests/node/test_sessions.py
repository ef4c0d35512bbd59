"""Which of an agent's sessions gets its mail, and what becomes of it when one leaves."""

import asyncio
import time

import pytest

from antline import configure
from antline.core import machine
from antline.door.link import Link
from antline.errors import NotAllowed
from tests.rigs.in_process import InProcess


@pytest.fixture
async def door(site):
    site.agent("ada", wake=["lily"], offline="keep").agent("lily", offline="keep").agent("bob")
    events = []
    door = InProcess(site.home, events.append)
    door.woken = lambda: [each["session"] for each in events if each["event"] == "wake"]
    door.open = lambda session, **facts: door.call(
        "open", **{"session": session, "cwd": str(site.work), "agent": "ada", **facts}
    )
    yield door
    await door.node.close()


async def send(door, text, to="ada", sender=None, **more):
    message = {"agent": to, "message": text, "action": "do", "reply": "no", **more}
    who = sender or {"agent": "lily"}
    return (await door.call("tool", name="mesh_send", arguments=message, **who))["data"]


async def test_a_newer_session_that_cannot_be_woken_keeps_no_mail_from_a_worker(door):
    await door.open("worker")
    await door.open("mcp", turns=False, cannot_wake="it is an MCP client")
    assert (await send(door, "Build."))["reason"] == "idle"
    assert door.woken() == ["worker"]


@pytest.mark.parametrize("busy", [False, True])
async def test_a_frozen_session_loses_its_mail_to_a_healthy_one(door, monkeypatch, busy):
    monkeypatch.setattr(machine, "ANSWER_S", 0.01)
    await door.open("healthy", created=1)
    await door.open("frozen", created=2, busy=busy)
    await send(door, "Build.")
    await door.node.changes.until(lambda: "healthy" in door.woken())
    step = await door.call("step", session="healthy", new_turn=True, human=True)
    assert "> Build." in step["mail"]["text"]


async def test_an_mcp_client_that_calls_every_four_minutes_is_shown_all_its_mail(door, monkeypatch):
    await door.open("mcp", turns=False)
    start = time.time()
    for number in range(120):
        monkeypatch.setattr(time, "time", lambda now=start + 240 * number: now)
        await send(door, f"Number {number}.")
        mail = (await door.call("step", session="mcp"))["mail"]
        assert f"> Number {number}." in mail["text"]
        await door.call("receipt", receipts=mail["receipts"])


async def test_a_reply_goes_to_the_root_if_the_subagent_that_waited_has_closed(door):
    await door.open("root")
    await door.open("child", root="root", busy=True)
    asking = asyncio.create_task(
        send(door, "?", "lily", {"session": "child"}, reply="yes", wait=60)
    )
    await door.node.changes.until(lambda: len(door.node.agents["lily"].mailbox))
    await door.call("close", session="child")
    await send(door, "Yes.", ref=(await asking)["message_id"])
    assert "> Yes." in (await door.call("step", session="root", woken=True))["mail"]["text"]


async def test_mail_that_is_held_across_a_change_of_binding_goes_back(site, door):
    await door.open("desk")
    await send(door, "Build.")
    receipts = (await door.call("step", session="desk", woken=True))["mail"]["receipts"]
    await door.open("desk", agent="bob", busy=True, holding=receipts)
    await door.call("step", session="desk", holding=receipts)
    await door.open("other")
    assert "> Build." in (await door.call("step", session="other", woken=True))["mail"]["text"]


async def test_a_subagent_follows_its_root_to_another_agent_and_out_of_one(site, door):
    await door.open("root", agent=None)
    await door.open("child", root="root")
    configure.save_agent(site.home, "bob", {"session_id": "root"})
    assert (await door.open("child", root="root"))["agent"] == "bob"
    await door.call("close", session="root")
    assert (await door.open("child", root="root"))["agent"] is None


async def test_each_turn_is_stored_with_its_cause_and_its_counts(site, door):
    await door.open("desk")
    await door.call("step", session="desk", new_turn=True, human=True)
    await door.call("idle", session="desk")
    await send(door, "Build.")
    receipts = (await door.call("step", session="desk", woken=True))["mail"]["receipts"]
    await door.call("receipt", receipts=receipts)
    await door.call("step", session="desk")
    await door.call("close", session="desk")
    await door.node.store.caught_up()
    rows = site.sql("SELECT agent, session, cause, steps, messages, counted FROM turns")
    assert rows == [("ada", "desk", "person", 1, 0, 0), ("ada", "desk", "mail", 2, 1, 1)]


async def test_an_adapter_in_an_agents_shell_cannot_call_what_is_for_a_person(site, monkeypatch):
    site.agent("ada").start()
    monkeypatch.setenv("ANTLINE_INSIDE", "ada")
    async with Link("nested", site.home) as link:
        with pytest.raises(NotAllowed, match="Only a person"):
            await link.call("resume")
