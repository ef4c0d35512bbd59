"""The delivery rules, on every host."""

import pytest

from antline.demo.model import Call
from tests.rigs.hosts import HOSTS
from tests.rigs.script import HEADER, Gate, another_step, answering, send
from tests.rigs.waiting import until


@pytest.fixture(params=HOSTS)
def ada(request, site):
    """An idle agent that lily may wake and eve may not."""
    site.agent("ada", wake=["lily"]).agent("lily", offline="keep").agent("eve").start()
    host = HOSTS[request.param](site, "ada").start()
    host.turn()
    until(lambda: site.status("ada")["wakeable"])
    site.settled("ada")
    return host


def test_mail_wakes_an_idle_agent_which_answers_on_its_thread(ada, site):
    ada.plans.default = answering("It is 42.")
    sent = site.send("lily", "ada", "What is it?", "do", "yes", wait=30)
    assert (sent["state"], sent["mode"]) == ("delivered", "followup")
    assert (sent["reply"]["body"], sent["reply"]["ref"]) == ("It is 42.", sent["message_id"])
    woken = ada.sees("> What is it?")
    assert HEADER.findall(woken.news) == [("lily", sent["message_id"], "do", "yes")]
    assert "You are ada" in woken.system + woken.history
    site.settled("ada")
    assert len(ada.requests()) == 3


def test_a_steer_joins_the_running_turn_at_its_next_step(ada, site):
    ada.begin(gate := Gate(another_step()))
    gate.wait()
    assert site.send("lily", "ada", "Stop that.", "do")["mode"] == "steer"
    gate.open()
    assert ada.sees("> Stop that.").results
    site.settled("ada")
    assert (len(ada.requests()), site.status("ada")["wakes"]) == (3, 0)


def test_a_followup_waits_for_the_running_turn_to_end(ada, site):
    ada.plans.default = answering("Now.")
    ada.begin(gate := Gate(another_step()))
    gate.wait()
    assert site.send("lily", "ada", "When you can.", "info", "yes")["mode"] == "followup"
    gate.open()
    assert ada.sees("> When you can.") is ada.requests()[3]
    site.settled("ada")


def test_a_steer_that_misses_the_last_step_wakes_the_agent(ada, site):
    ada.begin(gate := Gate())
    gate.wait()
    site.send("lily", "ada", "One more thing.", "do")
    gate.open()
    assert ada.sees("> One more thing.")
    site.settled("ada")
    assert (len(ada.requests()), site.status("ada")["wakes"]) == (3, 1)


def test_an_inject_causes_no_model_call_even_during_the_last_step(ada, site):
    assert site.send("eve", "ada", "While idle.", "do")["mode"] == "inject"
    ada.begin(gate := Gate())
    gate.wait()
    assert site.send("eve", "ada", "While busy.", "do")["mode"] == "inject"
    gate.open()
    ada.rest()
    assert site.inbox("ada") == ["While busy."]
    ada.turn()
    _, second, third = ada.requests()
    assert "> While idle." in second.news
    assert "> While busy." in third.news
    assert site.status("ada")["wakes"] == 0


def trip(ada, site):
    site.agent("ada", runaway_limit=2)
    for number in range(2):
        site.send("lily", "ada", f"Wake {number}.", "do")
        ada.sees(f"> Wake {number}.")
        site.settled("ada")
    assert site.send("lily", "ada", "Held back.", "do")["mode"] == "inject"
    assert site.status("ada")["tripped"]
    assert len(ada.requests()) == 3


def test_the_breaker_holds_mail_until_a_person_speaks(ada, site):
    trip(ada, site)
    assert "> Held back." in ada.turn()[0].news
    until(lambda: not site.status("ada")["tripped"])
    site.settled("ada")
    assert site.send("lily", "ada", "Awake again.", "do")["mode"] == "followup"
    assert ada.sees("> Awake again.")


def test_a_restart_does_not_release_the_breaker_but_resume_does(ada, site):
    trip(ada, site)
    ada.restart().rest()
    assert site.status("ada")["tripped"]
    site.cli("resume", "ada")
    assert ada.sees("> Held back.")
    site.settled("ada")
    assert site.status("ada")["turns"] == 1


def test_mail_that_waits_when_the_host_is_killed_is_shown_once_after_it_resumes(ada, site):
    site.send("lily", "ada", "Seen before.", "do")
    site.settled("ada")
    ada.begin(gate := Gate(another_step()))
    gate.wait()
    site.send("lily", "ada", "Not yet seen.", "do")
    ada.kill()
    gate.open()
    assert site.inbox("ada") == ["Not yet seen."]
    history = ada.restart().sees("> Not yet seen.").history
    assert (history.count("> Seen before."), history.count("> Not yet seen.")) == (1, 1)
    site.settled("ada")


def test_mail_that_the_model_was_reading_when_the_host_was_killed_is_there_once(ada, site):
    ada.plan(gate := Gate())
    site.send("lily", "ada", "In flight.", "do")
    gate.wait()
    ada.kill()
    gate.open()
    ada.restart()
    site.settled("ada")
    assert ada.turn()[0].history.count("> In flight.") == 1


def test_an_agents_name_and_threads_survive_a_resume(ada, site):
    ada.turn(send("lily", "Which port?", "do", "yes"))
    (asked,) = site.call("inbox", agent="lily")
    ada.kill()
    until(lambda: site.status("ada")["state"] == "offline")
    assert site.send("lily", "ada", "8760", "do", "yes", ref=asked["id"])["state"] == "stored"
    ada.plans.default = answering("Thanks.")
    assert "You are ada" in (woken := ada.restart().sees("> 8760")).system + woken.history
    until(lambda: len(site.log()) == 3)
    assert [(each["from"], each["thread"]) for each in site.log()] == [
        (name, asked["id"]) for name in ("ada", "lily", "ada")
    ]


def test_mail_that_mesh_inbox_returns_is_not_shown_again(ada, site):
    ada.begin(gate := Gate(Call("mesh_inbox")), send("lily", "Fetched."))
    gate.wait()
    site.send("lily", "ada", "Fetch me.", "info", "yes")
    gate.open()
    assert "> Fetch me." in ada.sees("> Fetch me.").results[0]
    site.settled("ada")
    assert ada.turn()[0].history.count("> Fetch me.") == 1


def test_a_trace_reaches_the_next_step_and_an_unchanged_field_adds_nothing(ada, site):
    ada.begin(gate := Gate(another_step()), another_step())
    gate.wait()
    site.cli("trace", "leave", "db", "The schema is frozen")
    gate.open()
    until(lambda: len(ada.requests()) == 4)
    assert "The schema is frozen" in ada.requests()[2].news
    assert "[field]" not in ada.requests()[3].news
