"""Whoever asks a DSH agent gets an answer, or is told why none is coming."""

import json

from antline.demo.model import Call, Refusal
from tests.rigs.dsh import DshRig
from tests.rigs.script import Gate, another_step, answering, send
from tests.rigs.waiting import until


def ask(site, text="Which port?"):
    return site.send("lily", "ada", text, "do", "yes")["message_id"]


def fate(site, question):
    row = next(each for each in site.log() if each["id"] == question)
    return row["question"], row["cause"]


def reaches(site, state):
    return until(lambda: (now := site.status("ada"))["state"] == state and now)


def refuse(request):
    raise Refusal("No credit is left.")


def test_an_answer_in_the_first_turn_costs_nothing_more_even_without_a_ref(site, ada):
    for answer in (answering("8080"), send("lily", "8080")):
        before = len(ada.requests())
        ada.plan("desk", answer)
        question = ask(site)
        until(lambda question=question: fate(site, question)[0] == "answered")
        site.settled("ada")
        asked, told, later = *ada.requests()[before : before + 2], ada.turn("desk")[0]
        site.settled("ada")
        assert len(ada.requests()) == before + 3
        assert (asked.news.count("[mesh]"), told.news, later.news) == (1, told.results[0], "Go on.")


def test_an_answer_in_plain_text_brings_one_reminder_and_then_is_quoted(site, ada):
    ada.plan("desk", "It is 8080.", "I said so.")
    question = ask(site)
    until(lambda: fate(site, question) == ("stalled", "silent"))
    _, _, reminded = ada.requests()
    assert question in reminded.news
    assert "It is 8080." in until(lambda: site.inbox("lily"))[0]


def test_a_killed_host_stalls_its_question(site, ada):
    ada.plan("desk", working := Gate())
    question = ask(site)
    working.wait()
    until(lambda: site.log()[0]["state"] == "seen")
    ada.kill()
    until(lambda: fate(site, question) == ("stalled", "gone"))


def test_a_failed_provider_holds_new_mail_and_a_later_turn_repeats_none(site, ada):
    ada.plan("desk", refuse)
    ask(site)
    assert "No credit is left." in reaches(site, "error")["error"]
    assert "next retry" in site.send("lily", "ada", "More work.", "do")["detail"]
    assert (len(ada.requests()), site.status("ada")["turns"]) == (2, 0)
    site.cli("resume", "ada")
    assert ada.sees("> More work.").history.count("> Which port?") == 1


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


def test_a_compaction_in_the_middle_of_a_task_leaves_word_of_the_question(site, ada):
    for _ in range(3):
        ada.turn("desk", text="A long story. " * 500)
    site.cli("pause", "ada")  # So that no reminder comes first.
    question = ask(site)
    ada.turn("desk")
    ada.turn("desk", text="A long story. " * 500)
    assert ada.press("compact", sessionId="desk")
    assert question in ada.turn("desk")[0].news


def test_two_agents_that_ask_each_other_do_not_both_wait(site, ada):
    site.agent("lily", wake=["ada"])
    ada.plan("desk", answering("Which build?", "do", "yes", wait=600))
    lily = DshRig(site, "lily").start()
    lily.begin("lead", send("ada", "Which port?", "do", "yes", wait=600), holding := Gate())
    assert "Which build?" in json.dumps(lily.sees("Which build?").results)
    assert site.log()[0]["question"] == "open"
    holding.open()


def test_a_stop_joins_a_long_turn_that_has_had_its_three_messages(site, ada):
    keys = (Call("stigmergy_clear", key=str(number)) for number in range(8))
    ada.begin("desk", first := Gate(another_step()), second := Gate(next(keys)), *keys)
    first.wait()
    for number in range(3):
        site.send("lily", "ada", f"Task {number}.", "do")
    first.open()
    second.wait()
    assert "next step" not in site.send("lily", "ada", "STOP", "do")["detail"]
    second.open()
    assert ada.sees("> STOP").results


def test_a_persons_five_requests_through_a_lead_do_not_trip_the_worker(site, ada):
    lily = DshRig(site, "lily").start()
    for number in range(5):
        lily.turn("lead", send("ada", f"Task {number}.", "do"))
        ada.sees(f"> Task {number}.")
        site.settled("ada")
    assert not site.status("ada")["tripped"]


def test_the_tokens_are_the_models_own_with_subagents_a_compaction_and_a_restart(site, ada):
    ada.turn("desk", Call("subagent", description="helper", prompt="Help."))
    ada.sees("Help.")
    for _ in range(3):
        ada.turn("desk", text="A long story. " * 500)
    site.stop()
    ada.wait(lambda: not ada.host.running)
    assert ada.press("compact", sessionId="desk")
    site.cli("serve", "--background")

    def agree():
        now, sizes = site.status("ada"), [each.size // 4 for each in ada.requests()]
        return (now["input_tokens"], now["output_tokens"]) == (sum(sizes), len(sizes))

    until(agree)
