"""Two real DSH agents on two nodes."""

import json

import pytest

from tests.rigs.dsh import DshRig
from tests.rigs.script import HEADER, Gate, answering, send
from tests.rigs.waiting import until


@pytest.fixture
def pair(new_site):
    here, there = new_site().agent("lily", wake=["ada"]), new_site().agent("ada", wake=["lily"])
    here.knows(there.peer("ada"))
    there.knows(here.peer("lily"))
    lily, ada = DshRig(here, "lily").start(), DshRig(there, "ada").start()
    ada.turn("desk")
    there.settled("ada")
    ada.plans.default = answering("It is 42.")
    return lily, ada


def test_an_idle_agent_wakes_and_its_answer_lands_in_the_session_that_asked(pair):
    lily, ada = pair
    lily.turn("asking")
    lily.turn("newer")
    requests = lily.turn("asking", send("ada", "What is the answer?", "do", "yes"))
    sent = json.loads(requests[1].results[0])
    assert (sent["state"], sent["mode"], sent["detail"]) == (
        "delivered",
        "followup",
        "ada was woken.",
    )

    question = ada.sees("> What is the answer?")
    assert HEADER.findall(question.news) == [("lily", sent["message_id"], "do", "yes")]
    assert "You are ada" in question.system
    assert f"ref:{sent['message_id']}" in lily.sees("> It is 42.", "asking").news
    assert len(lily.requests("newer")) == 1
    until(lambda: [each["state"] for each in lily.site.log()] == ["answered", "seen"])
    until(lambda: [each["state"] for each in ada.site.log()] == ["answered", "delivered"])


def test_with_wait_the_call_returns_the_reply_and_nothing_wakes_the_asker(pair):
    lily, _ = pair
    requests = lily.turn("asking", send("ada", "What is the answer?", "do", "yes", wait=30))
    result = json.loads(requests[1].results[0])
    assert result["reply"]["body"] == "It is 42."
    assert result["reply"]["ref"] == result["message_id"]
    lily.site.settled("lily")
    assert lily.site.status("lily")["wakes"] == 0
    assert lily.turn("asking")[0].history.count("It is 42.") == 1


def test_a_late_reply_leaves_the_delivery_a_success_and_wakes_the_asker(pair):
    lily, ada = pair
    ada.plan("desk", thinking := Gate())  # Or she could be found silent within the wait.
    requests = lily.turn("asking", send("ada", "What is the answer?", "do", "yes", wait=0.1))
    result = json.loads(requests[1].results[0])
    assert result["state"] == "delivered"
    assert "No reply came within 0.1 s." in result["detail"]
    ada.site.send("ada", "lily", "At last.", ref=result["message_id"])
    assert lily.sees("> At last.", "asking")
    thinking.open()


def test_an_agents_name_and_threads_survive_a_compaction(site, ada):
    asked = json.loads(ada.turn("desk", send("lily", "Well?", "do", "yes"))[1].results[0])
    for _ in range(3):
        ada.turn("desk", text="A long story. " * 500)
    assert ada.press("compact", sessionId="desk")
    ada.turn("newer")
    site.send("lily", "ada", "It is 42.", ref=asked["message_id"])
    woken = ada.sees("> It is 42.", "desk")
    assert "You are ada" in woken.system
    assert f"ref:{asked['message_id']}" in woken.news
