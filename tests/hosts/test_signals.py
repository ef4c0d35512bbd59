"""How turns end, prompts, refused edits and tokens, on each host that is able."""

import json
from contextlib import contextmanager
from functools import partial

import psutil
import pytest

from antline.demo.model import Call, Refusal
from tests.rigs.checks import in_turn
from tests.rigs.hosts import ABILITIES, HOSTS, TERMINALS, on_hosts_with
from tests.rigs.script import Gate, another_step, answering, send
from tests.rigs.terminal import SUBAGENT
from tests.rigs.waiting import until

REFUSED = '"lily" has claimed "src": "Mine"'


@pytest.fixture
def rig(host, site):
    """An agent that lily may wake, not yet started."""
    site.agent("ada", wake=["lily"], runaway_limit=20).agent("lily", offline="keep").start()
    return HOSTS[host](site, "ada")


@pytest.fixture
def ada(rig, site):
    rig.start().turn()
    until(lambda: site.status("ada")["wakeable"])
    site.settled("ada")
    return rig


def ask(site, text="Which port?"):
    return site.send("lily", "ada", text, "do", "yes")["message_id"]


def fate(site, question):
    row = next(each for each in site.log() if each["id"] == question)
    return row["question"], row["cause"]


def reaches(site, state):
    return until(lambda: (now := site.status("ada"))["state"] == state and now)


def stalls(site, question, cause):
    until(lambda: fate(site, question) == ("stalled", cause))


def with_mail_kept(host, gate):
    """Answers that reach `gate` with the mail confirmed. Until then, Qwen Code may take it back."""
    return [another_step(), gate] if host == "qwen" else [gate]


@contextmanager
def frozen(site):
    (node := psutil.Process(site.pid)).suspend()
    try:
        yield
    finally:
        node.resume()


@on_hosts_with()
def test_whoever_asks_gets_an_answer_or_is_told_why_not(host, ada, site):
    in_turn(
        ada,
        an_answer_costs_nothing_more_even_without_a_ref,
        plain_text_costs_one_reminder_and_is_then_quoted,
        a_stop_joins_a_long_turn_that_has_had_its_three_messages,
    )
    site.settled("ada")
    ada.plan(*with_mail_kept(host, working := Gate()))
    question = ask(site, "And the host?")
    working.wait()
    if host != "pydantic-ai":  # It has no history until its run ends, so it confirms only then.
        until(lambda: not site.inbox("ada"))
    ada.kill()
    stalls(site, question, "gone")


def an_answer_costs_nothing_more_even_without_a_ref(ada, site):
    for answer in (answering("8080"), send("lily", "8080")):
        before = len(ada.requests())
        ada.plan(answer)
        question = ask(site)
        until(lambda question=question: fate(site, question)[0] == "answered")
        site.settled("ada")
        asked, told, later = *ada.requests()[before:], *ada.turn()
        site.settled("ada")
        assert len(ada.requests()) == before + 3
        assert asked.news.count(question) == 1
        assert not any("[mesh]" in each.news for each in (told, later))


def plain_text_costs_one_reminder_and_is_then_quoted(ada, site):
    ada.plan(words := 'It is "8080".\nSurely.', "I said so.")
    stalls(site, question := ask(site), "silent")
    _, reminded = ada.requests()
    assert question in reminded.news
    until(lambda: any(json.dumps(words) in each for each in site.inbox("lily")))


def a_stop_joins_a_long_turn_that_has_had_its_three_messages(ada, site):
    steps = (Call("stigmergy_clear", key=str(number)) for number in range(8))
    ada.begin(first := Gate(another_step()), second := Gate(next(steps)), *steps)
    first.wait()
    for number in range(3):
        site.send("lily", "ada", f"Task {number}.", "do")
    first.open()
    second.wait()
    assert "next step" not in site.send("lily", "ada", "STOP", "do")["detail"]
    second.open()
    assert ada.sees("> STOP").results


@on_hosts_with()
def test_a_failed_provider_and_an_interrupt_each_hold_mail(host, ada):
    in_turn(ada, partial(a_failed_provider_holds_new_mail_and_a_later_turn_repeats_none, host))
    if "stop" in ABILITIES[host]:
        in_turn(ada, an_interrupt_holds_queued_mail_until_the_person_speaks)
    if "stop" in ABILITIES[host] and host in TERMINALS:
        in_turn(ada, partial(an_interrupt_while_the_node_is_down_still_holds, host))


def a_failed_provider_holds_new_mail_and_a_later_turn_repeats_none(host, ada, site):
    def refuse(request):
        raise Refusal("Slow down.", 400 if host == "dsh" else 429)  # DSH would retry for 15 s.

    ada.plans.default = refuse
    question = ask(site)
    error = reaches(site, "error")["error"]
    assert "Slow down." in error if host == "dsh" else error
    tried = len(ada.requests())
    assert "next retry" in site.send("lily", "ada", "More work.", "do")["detail"]
    if ada.shows_notices_when_idle:
        ada.shows("It is tried again in")
    ada.plans.default = lambda request: "Done."
    assert (len(ada.requests()), site.status("ada")["turns"]) == (tried, 0)
    ada.plan(send("lily", "8080", ref=question))  # Or a reminder would follow.
    site.cli("resume", "ada")
    assert ada.sees("> More work.").history.count("> Which port?") == 1


def an_interrupt_holds_queued_mail_until_the_person_speaks(ada, site):
    def in_their_own_request(gate):
        ada.begin(gate)

    def after_a_step(gate):
        ada.begin(another_step(), gate)

    def in_a_woken_turn(gate):
        ada.plan(gate)
        site.send("lily", "ada", "Work.", "do")

    last_words = None
    for number, begin in enumerate((in_their_own_request, after_a_step, in_a_woken_turn)):
        begin(working := Gate())
        working.wait()
        site.send("lily", "ada", queued := f"Queued {begin.__name__}.", "do")
        ada.interrupt()
        reaches(site, "stopped")
        if ada.shows_notices_when_idle:
            ada.shows("You stopped ada", below=last_words)
        asked = len(ada.requests())
        assert site.send("lily", "ada", "Hello?", "do")["reason"] == "stopped"
        request = ada.turn(last_words := f"Heard {number}.", text=f"It is me, {number}.")[0]
        assert request is ada.requests()[asked]
        assert f"It is me, {number}." in request.news and f"> {queued}" in request.news
        site.settled("ada")


def an_interrupt_while_the_node_is_down_still_holds(host, ada, site):
    ada.plan(*with_mail_kept(host, working := Gate()))
    question = ask(site)
    working.wait()
    asked = len(ada.requests())
    until(lambda: not site.inbox("ada"))
    site.stop()
    ada.shows(ada.working)
    ada.interrupt()
    ada.hides(ada.working)
    site.start()
    stalls(site, question, "stopped")
    assert (site.status("ada")["state"], len(ada.requests())) == ("stopped", asked)


@on_hosts_with("prompt", among=TERMINALS)  # DSH asks on its page, which dsh/test_page.py drives.
def test_a_prompt_blocks_its_agent_until_it_is_answered_and_a_refusal_stops_it(host, ada, site):
    ada.plan(ada.guarded(), going_on := Gate())
    site.send("lily", "ada", "Work.", "do")
    ada.shows(ada.prompt)
    reaches(site, "blocked")
    assert "next step" not in site.send("lily", "ada", "Any news?", "do")["detail"]
    ada.allow()
    going_on.wait()
    reaches(site, "busy")
    going_on.open()
    site.settled("ada")

    ada.plan(ada.guarded())
    question = ask(site)
    ada.shows(ada.prompt)
    reaches(site, "blocked")
    ada.refuse()
    stalls(site, question, "stopped")

    if "subagent" in ABILITIES[host]:
        ada.plan(ada.guarded(), going_on := Gate(), session=SUBAGENT)
        site.cli("cancel", question)
        ada.hides(ada.working)
        ada.begin(ada.delegate("Work on it."))
        reaches(site, "blocked")
        ada.allow()
        going_on.wait()
        until(lambda: site.status("ada")["state"] in ("busy", "idle"))


@on_hosts_with("edit")
def test_a_claimed_file_is_not_edited_unless_the_node_is_frozen_or_down(host, rig, site):
    rig.arguments = list(rig.may_write)
    ada, file = rig.start(), site.work / "src" / "a.py"
    file.parent.mkdir()
    (site.work / "link").symlink_to(file.parent)
    site.tool("stigmergy_leave", "lily", key="src", title="Mine", claim=True)
    tries = [ada.write(path) for path in ("./src/a.py", str(file), "link/a.py")]
    _, *refused, _ = ada.turn(*tries, ada.write("b.py"))
    assert [REFUSED in request.news for request in refused] == [True] * 3
    assert (site.work / "b.py").read_text().strip() == "changed"
    if "subagent" in ABILITIES[host]:
        ada.plan(ada.write(str(file)), session=SUBAGENT)
        ada.turn(ada.delegate("Edit it."))
        ada.sees(REFUSED, SUBAGENT)
        until(lambda: not site.call("status")["other_sessions"])
        ada.rest()
    assert not file.exists()

    ada.begin(editing := Gate(ada.write(str(file))), again := Gate(ada.write("src/c.py")))
    editing.wait()
    with frozen(site):
        editing.open()
        until(file.exists)
    again.wait()
    site.stop()
    again.open()
    until(file.with_name("c.py").exists)


@on_hosts_with("tokens")
def test_the_tokens_are_the_models_own_with_a_compaction_restarts_and_subagents(host, ada, site):
    def agree():
        now, used = site.status("ada"), [each.usage for each in ada.counted()]
        declared = sum(each.input for each in used), sum(each.output for each in used)
        return (now["input_tokens"], now["output_tokens"]) == declared

    ada.turn([another_step(), another_step()])
    until(agree)
    if "compaction" in ABILITIES[host]:
        a_compaction_stops_nobody_and_leaves_word_of_what_is_owed(ada, site)
        until(agree)

    ada.begin(working := Gate(another_step()), last := Gate())
    working.wait()
    site.stop()
    working.open()
    last.wait()
    site.start()
    reaches(site, "busy")
    last.open()
    ada.rest()
    until(agree)
    ada.restart().turn()
    until(agree)
    if "subagent" in ABILITIES[host]:
        ada.turn(ada.delegate("Help."))
        ada.sees("Help.", SUBAGENT)
        until(lambda: not site.call("status")["other_sessions"])
        until(agree)


def a_compaction_stops_nobody_and_leaves_word_of_what_is_owed(ada, site):
    site.cli("pause", "ada")  # So that no reminder comes first.
    question = ask(site)
    assert question in ada.turn()[0].news
    assert question not in ada.turn()[0].news
    ada.compact()
    assert site.status("ada")["state"] != "stopped"
    assert any("still owe" in x and question in x for x in ada.turn()[0].news.splitlines())
