"""Connecting, sending and asking. The blocking client runs the async one, so most tests use it."""

import asyncio
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import antline
from antline import (
    AsyncClient,
    Client,
    InvalidInput,
    NodeUnavailable,
    NoReply,
    NotAllowed,
    NotConfigured,
    SendFailed,
)
from tests.rigs.eventually import eventually
from tests.rigs.waiting import free_port, until


def test_importing_antline_loads_nothing_else():
    script = "import sys; before = {*sys.modules}; import antline; print({*sys.modules} - before)"
    assert subprocess.check_output([sys.executable, "-c", script]).strip() == b"{'antline'}"
    assert [getattr(antline, name).__name__ for name in dir(antline)] == sorted(antline.__all__)


def test_the_blocking_client_has_every_method_of_the_async_one():
    assert {name for name in dir(AsyncClient) if name[0] != "_"} - set(dir(Client)) == {"receiver"}


def test_a_new_name_is_added_and_settings_left_out_are_kept(site):
    with Client("Newt", wake="Ada", turns=9) as newt:
        assert newt.name == "newt"
        assert {peer.name for peer in newt.peers()} == {"ada", "lily", "eve"}
    with Client("newt"):
        assert (site.status("newt")["wake"], site.status("newt")["runaway_limit"]) == (["ada"], 9)


def test_without_a_name_the_binding_rules_apply(site, monkeypatch):
    with Client() as nobody, pytest.raises(SendFailed, match="belongs to no agent"):
        nobody.send("lily", "Hello.")
    with Client() as nobody, pytest.raises(NotConfigured, match="Give it a name"):
        next(nobody.mail())
    monkeypatch.setenv("ANTLINE_AGENT", "ada")
    with Client() as client:
        assert client.name == "ada"


def test_a_send_says_what_became_of_the_message(site, ada):
    sent = ada.send("lily", "你好\r\n")
    assert (sent.state, site.inbox("lily")) == ("stored", ["你好\r\n"])
    assert "not woken" in sent.detail


@pytest.mark.parametrize(
    ("to", "status"), [("lilly", "unknown-peer"), ("eve", "unreachable"), ("*", "partial")]
)
def test_a_send_that_does_not_reach_everyone_raises(ada, to, status):
    with pytest.raises(SendFailed) as raised:
        ada.send(to, "Hello.")
    assert (raised.value.sent.status, str(raised.value)) == (status, raised.value.sent.detail)
    assert pickle.loads(pickle.dumps(raised.value)).sent == raised.value.sent


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [(" ", {}, "empty"), (b"hi", {}, "not bytes"), ("hi", {"action": "ask"}, "do|info")],
)
def test_bad_arguments_are_refused_with_the_cause(ada, text, options, cause):
    with pytest.raises(InvalidInput, match=cause):
        ada.send("lily", text, **options)


def test_a_hundred_questions_in_a_row_are_all_answered(site, ada, echo):
    answers = [ada.ask("echo", f"q{number}").body for number in range(100)]
    assert answers == [f"Q{number}" for number in range(100)]
    until(lambda: not site.inbox("ada"))


async def test_a_question_crosses_to_another_node_and_back(site, new_site):
    there = new_site().agent("bob", wake=["ada"]).knows(site.peer("ada"))
    site.knows(there.peer("bob"))
    async with AsyncClient("ada") as ada, AsyncClient("bob", home=there.home.path) as bob:
        assert next(peer for peer in await ada.peers() if peer.name == "bob").url == there.url
        asking = asyncio.create_task(ada.ask("bob", "Well?"))
        async for question in bob.mail(limit=1):
            await bob.reply(question, "Yes.")
        answer = await asking
    assert (answer.sender, answer.body, answer.ref) == ("bob", "Yes.", question.id)


def test_threads_may_share_a_client(ada, echo):
    with ThreadPoolExecutor(8) as pool:
        answers = pool.map(lambda text: ada.ask("echo", text).body, "abcdefghijklmnopqrstuvwxyz")
    assert "".join(answers) == "ABCDEFGHIJKLMNOPQRSTUVWXYZ"


def test_an_unanswered_question_raises_and_its_late_reply_is_mail(site, ada):
    with pytest.raises(NoReply, match=r"not woken.*No reply came within 0.05 s") as raised:
        ada.ask("lily", "Well?", timeout=0.05)
    site.send("lily", "ada", "Late.", ref=raised.value.sent.message_id)
    assert [message.body for message in ada.mail(limit=1)] == ["Late."]


@pytest.mark.parametrize("timeout", [None, 0])
def test_a_question_that_would_not_be_waited_for_is_not_sent(site, ada, timeout):
    with pytest.raises(InvalidInput, match="timeout"):
        ada.ask("lily", "Well?", timeout=timeout)
    assert site.log() == []


@pytest.mark.parametrize("cause", ["gone", "cancelled"])
async def test_a_question_that_was_dropped_raises_at_once_with_the_cause(site, cause):
    async with AsyncClient("lily") as lily, AsyncClient("ada") as ada:
        asking = asyncio.create_task(lily.ask("ada", "Well?", timeout=600))
        (question,) = [message async for message in ada.mail(limit=1)]
        if cause == "gone":
            await ada.__aexit__()
        else:
            site.call("cancel", id=question.id)
        with pytest.raises(NoReply) as raised:
            await asyncio.wait_for(asking, 30)
        assert raised.value.cause == cause
        assert [message async for message in lily.inbox()] == []


def test_an_answer_to_a_node_that_is_down_is_queued_and_raises_nothing(site, ada):
    site.agent("ada", wake=["bob"])
    bob = site.outsider("bob", f"http://127.0.0.1:{free_port()}/mesh/receive")
    bob.send("ada", "Well?", action="do", reply="yes")
    assert [ada.reply(question, "Yes.").state for question in ada.mail(limit=1)] == ["queued"]


def test_a_paused_agent_gets_no_replies(site, ada, echo):
    site.call("pause", agent="ada")
    with pytest.raises(NoReply, match="You are paused"):
        ada.ask("echo", "Well?")


async def test_a_reply_is_not_also_given_to_a_mail_loop_that_runs_meanwhile(site, echo):
    async def read():
        return [message.sender async for message in ada.mail(limit=50)]

    async with AsyncClient("ada", wake=["echo", "ada"], turns=1000) as ada:
        site.agent("ada", max_fetches_per_turn=1000)
        reading = asyncio.create_task(read())
        for _ in range(50):
            await asyncio.gather(ada.ask("echo", "hi"), ada.send("ada", "Me.", action="do"))
        assert await reading == ["ada"] * 50


async def test_a_cancelled_question_leaves_its_reply_as_mail(site):
    async with AsyncClient("ada") as ada:
        asking = asyncio.create_task(ada.ask("lily", "Well?"))
        (question,) = await eventually(lambda: site.call("inbox", agent="lily"))
        asking.cancel()
        await asyncio.wait([asking])
        await ada.peers()
        await ada.peers()
        site.send("lily", "ada", "Late.", ref=question["id"])
        assert [message.body async for message in ada.mail(limit=1)] == ["Late."]


def test_a_node_that_cannot_start_is_an_error_at_once(site):
    site.home.store.write_text("This is not a database, nor anything like one.")
    with pytest.raises(NodeUnavailable, match="could not start"), Client("ada"):
        pass


def test_a_stopped_node_is_an_error_and_a_killed_one_is_replaced(site, ada):
    site.kill()
    until(lambda: not ada._client.receiver.session.link.connected)
    assert ada.send("lily", "Hello.").state == "stored"
    site.stop()
    with pytest.raises(NodeUnavailable, match="It was stopped"):
        ada.send("lily", "Hello.")


async def test_a_client_outside_its_with_block_says_so(site):
    with pytest.raises(InvalidInput, match="`with` block"):
        Client("ada").send("lily", "Hello.")
    with pytest.raises(InvalidInput, match="`with` block"):
        await AsyncClient("ada").send("lily", "Hello.")


def test_in_an_agents_shell_a_script_may_send_as_that_agent_and_no_more(site, echo, monkeypatch):
    monkeypatch.setenv("ANTLINE_INSIDE", "ada")
    with Client("ada") as ada:
        assert ada.ask("echo", "hi").body == "HI"
        for forbidden in ada.person_spoke, lambda: next(ada.mail()):
            with pytest.raises(NotAllowed):
                forbidden()
    with pytest.raises(NotAllowed, match="may act only as ada"), Client("lily"):
        pass
    with pytest.raises(NotAllowed, match="Only a person"), Client("ada", turns=1000):
        pass
