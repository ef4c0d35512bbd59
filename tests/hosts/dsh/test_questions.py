"""Questions on DSH, beyond test_signals.py: plugins' cancels, and two agents at once."""

import json

from tests.rigs.dsh import DshRig
from tests.rigs.script import Gate, answering, send
from tests.rigs.waiting import until


def ask(site, text="Which port?"):
    return site.send("lily", "ada", text, "do", "yes")["message_id"]


def fate(site, question):
    row = next(each for each in site.log() if each["id"] == question)
    return row["question"], row["cause"]


def reaches(site, state):
    return until(lambda: (now := site.status("ada"))["state"] == state and now)


def test_a_persons_cancel_holds_queued_mail_until_they_speak_and_a_plugins_does_not(site, ada):
    for cause in ("hook", "user"):
        ada.begin("desk", working := Gate())
        working.wait()
        site.send("lily", "ada", f"Queued behind the {cause}.", "do")
        ada.press("cancel", sessionId="desk", kind=cause)
        if cause == "hook":
            ada.sees("> Queued behind the hook.")
            site.settled("ada")
    reaches(site, "stopped")
    asked, question = len(ada.requests()), ask(site)
    assert fate(site, question) == ("stalled", "stopped")
    request = ada.turn("desk")[0]
    assert request is ada.requests()[asked]
    assert "Go on." in request.news and "> Queued behind the user." in request.news


def test_two_agents_that_ask_each_other_do_not_both_wait(site, ada):
    site.agent("lily", wake=["ada"])
    ada.plan("desk", answering("Which build?", "do", "yes", wait=600))
    lily = DshRig(site, "lily").start()
    lily.begin("lead", send("ada", "Which port?", "do", "yes", wait=600), holding := Gate())
    assert "Which build?" in json.dumps(lily.sees("Which build?").results)
    assert site.log()[0]["question"] == "open"
    holding.open()


def test_a_persons_five_requests_through_a_lead_do_not_trip_the_worker(site, ada):
    lily = DshRig(site, "lily").start()
    for number in range(5):
        lily.turn("lead", send("ada", f"Task {number}.", "do"))
        ada.sees(f"> Task {number}.")
        site.settled("ada")
    assert not site.status("ada")["tripped"]
