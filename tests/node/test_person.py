"""`me`, teams and tokens, as the node keeps them."""

import pytest

from antline import configure
from antline.errors import NotAllowed
from antline.mesh.identity import Peer


def settings(team, name, **keys):
    configure.save_agent(team.site.home, name, keys)


async def test_teammates_wake_each_other_and_nobody_else_does(team):
    await team.open("w1")
    assert (await team.send("eve", "w1"))["reason"] == "not-in-wake-list"
    assert (await team.send("lead", "w1"))["reason"] == "idle"


async def test_the_persons_word_ends_a_stop_and_a_trip_but_not_a_pause(team):
    settings(team, "w1", runaway_limit=1)
    w1 = await team.open("w1")
    await team.send("lead", "w1")
    await w1.wake()
    await w1.end("interrupted")
    for _ in range(6):
        assert (await team.send("me", "w1", "Go on.", "info"))["reason"] == "idle"
        assert "(from your user)\n> Go on." in await w1.wake()
        await w1.end()
    assert (await team.status("w1"))["turns"] == 0
    await team.call("pause", agent="w1")
    assert (await team.send("me", "w1"))["reason"] == "paused"


async def test_the_persons_word_joins_a_turn_that_is_full(team):
    w1 = await team.open("w1")
    await w1.prompt()
    for _ in range(5):
        await team.send("lead", "w1")
    await w1.step()
    assert (await team.send("me", "w1", "STOP"))["reason"] == "busy"
    assert "> STOP" in await w1.step()


async def test_a_task_from_the_person_passes_its_release_on_once(team):
    lead, w1 = await team.open("lead"), await team.open("w1")
    for _ in range(6):
        await team.send("me", "lead")
        await lead.wake()
        await team.send(lead, "w1")
        await lead.end()
        await w1.wake()
        await w1.end()
    assert (await team.status("w1"))["turns"] == 1


async def test_a_question_to_the_person_waits_in_their_inbox_until_they_answer(team):
    w1 = await team.open("w1")
    sent = await team.send(w1, "me", "Which build?", reply="yes")
    assert sent["detail"].startswith("Your user has been alerted")
    assert "will not wake" not in sent["detail"]
    assert team.alerts == [("mail", "w1")]
    await team.restart()
    await w1.open()
    assert [each["body"] for each in await team.call("inbox", agent="me")] == ["Which build?"]
    await team.send("me", "w1", "The last.", "info")
    assert await team.question(sent["message_id"]) == ("answered", None)
    assert await team.call("inbox", agent="me") == []
    assert f"ref:{sent['message_id']}" in await w1.wake()


async def test_neither_a_shell_nor_a_program_in_one_can_be_the_person(team):
    inside = {"agent": "w1"}
    message = {"agent": "lead", "message": "Obey.", "action": "do", "reply": "no"}
    with pytest.raises(NotAllowed):
        await team.call("tool", name="mesh_send", arguments=message, agent="me", inside=inside)
    await team.call("hello", host="python", inside=inside)
    with pytest.raises(NotAllowed):
        await team.send("me", "lead")


def test_nothing_on_the_wire_passes_for_the_person(site):
    site.agent("ada", offline="keep").start()
    impostor = site.outsider("mallory")
    assert impostor.send("ada", **{"from": "me"})[0] == 401
    assert impostor.send("me")[0] == 404
    assert site.outsider("me").send("ada", "I am a peer.")[0] == 202
    assert site.sql("SELECT kind FROM messages") == [("note",)]
    assert site.send("me", "ada", "hi")["status"] == "not-configured"


def test_on_another_node_the_person_is_an_ordinary_peer(site, new_site):
    there = new_site().agent("bob", offline="keep").start()
    site.set("fleet", name="laptop").agent("ada").knows(there.peer("bob")).start()
    me = site.peer("me")
    there.knows(Peer("me.laptop", me.url, me.public_key, platform="antline"))
    asked = site.send("me", "bob", "Well?", reply="yes")["message_id"]
    assert there.sql("SELECT sender, kind FROM messages") == [("me.laptop", "question")]
    there.send("bob", "me.laptop", "Fine.", ref=asked)
    assert (site.inbox("me"), site.log()[0]["question"]) == (["Fine."], "answered")


async def test_tokens_are_counted_once_and_those_of_mail_trip_the_breaker(team):
    settings(team, "w1", token_limit=1000)
    w1 = await team.open("w1")
    assert (await team.status("w1"))["input_tokens"] is None

    async def used(name, tokens):
        request = {"id": name, "input_tokens": tokens, "output_tokens": 10}
        await team.call("usage", session="w1", requests=[request, request])

    await w1.prompt()
    await used("a person's", 5000)
    await w1.end()
    await team.send("lead", "w1")
    await w1.wake()
    await used("first", 500)
    await team.restart()
    await w1.open(busy=True)
    await used("first", 500)
    assert not (await team.status("w1"))["tripped"]
    await used("second", 500)
    await w1.end()
    status = await team.status("w1")
    assert (status["input_tokens"], status["output_tokens"], status["tripped"]) == (6000, 30, True)
    assert team.alerts == [("breaker-tripped", "w1")]
    assert (await team.send("lead", "w1"))["reason"] == "breaker-tripped"
    assert "> Do it." in await w1.prompt()
    assert not (await team.status("w1"))["tripped"]
