"""Questions between two real nodes: notices, queued answers and sends that are made again."""

import pytest

from tests.rigs.by_hand import Host, fate, findings, row
from tests.rigs.mock_peer import HANG_UP, MockPeer
from tests.rigs.waiting import free_port, until

ACCEPTED = 202, {"status": "accepted"}


@pytest.fixture
def lead(pair):
    return Host(pair.here, "lead")


@pytest.fixture
def worker(pair):
    return Host(pair.there, "worker")


def both_say(pair, question, expected):
    until(lambda: fate(pair.here, question) == fate(pair.there, question) == expected)


def test_a_stall_is_told_across_nodes_reopens_and_can_still_be_answered(pair, lead, worker):
    question = lead.ask("worker")
    worker.woken()
    worker.idle("interrupted")
    told = lead.woken()
    assert f"ref:{question}" in told
    assert 'Your question "Run the tests." has stalled (stopped)' in told
    assert "may still be done" in told
    lead.idle()
    both_say(pair, question, "stopped")
    assert row(pair.here, question)["state"] == "delivered"

    pair.there.call("resume", agent="worker")
    assert f"You have not answered lead's question {question}" in worker.woken()
    both_say(pair, question, "open")
    worker.idle(text="A secret.")
    told = lead.woken()
    assert "(silent)" in told and "secret" not in told
    lead.idle()

    worker.prompted()
    assert f"your answer to {question}" in worker.send("lead", "All pass.")["detail"]
    assert "> All pass." in lead.woken()
    both_say(pair, question, "answered")
    assert not findings(pair.here, "question-stalled") + findings(pair.there, "question-stalled")


def test_a_notice_outlasts_a_dropped_link_and_ends_a_wait(pair, lead, worker):
    lead.prompted()
    waiting = lead.sending("worker", "Build it.", "do", "yes", wait=50)
    worker.woken()
    pair.back.state = "down"
    worker.close()
    until(lambda: any(each["state"] == "queued" for each in pair.there.log()))
    assert pair.there.status("worker")["queued"] == 0  # It is no answer.
    pair.back.state = "up"
    result = waiting.result(50)
    assert (result["state"], result["cause"]) == ("delivered", "gone")
    assert "Ask another agent" in result["detail"]


def test_a_notice_counts_only_from_the_peer_that_was_asked(pair, lead, worker):
    question = lead.ask("worker")
    for change in ("gone", "cancelled"):
        notice = f"[mesh-dsn][status:failed][reason:stalled-{change}]"
        pair.here.outsider("eve").send("lead", notice, action="info", reply="no", ref=question)
    assert (fate(pair.here, question), row(pair.here, question)["state"]) == ("open", "delivered")
    assert lead.wakes == 0


def test_other_programs_are_sent_no_notice(site):
    program = MockPeer(site, ACCEPTED)
    site.agent("worker", wake=["hermes"]).start()
    hermes, worker = site.outsider("hermes", program.url), Host(site, "worker")
    hermes.send("worker", "Review it.", id="q", action="do", reply="yes")
    worker.woken()
    worker.close()
    until(lambda: fate(site, "q") == "gone")
    site.cli("cancel", "q")
    site.send("worker", "hermes", "Behind anything that is queued.")
    assert len(program.texts) == 1


def test_the_asker_cancels_unseen_mail_and_work_under_way(pair, lead, worker):
    seen = lead.ask("worker")
    worker.woken()
    unseen = lead.ask("worker", "And the docs.")
    for question in (seen, unseen):
        assert pair.here.cli("cancel", question).stdout == f"Cancelled {question}.\n"
        both_say(pair, question, "cancelled")
    until(lambda: pair.there.inbox("worker"))
    told = worker.step()
    assert f"ref:{seen}" in told and "Stop working on it" in told
    assert unseen not in told
    assert lead.wakes == 0
    assert "your answer" not in worker.send("lead", "Too late.")["detail"]
    worker.idle()
    assert worker.wakes == 1
    both_say(pair, seen, "cancelled")


def test_the_recipients_person_cancels_and_the_askers_wait_ends(pair, lead, worker):
    lead.prompted()
    waiting = lead.sending("worker", "Build it.", "do", "yes", wait=50)
    worker.woken()
    (question,) = pair.there.json("cancel", "--agent", "worker", "--from", "LEAD")["cancelled"]
    assert waiting.result(50)["cause"] == "cancelled"
    both_say(pair, question, "cancelled")


def test_a_queued_answer_outlasts_restarts_of_both_nodes_and_keeps_its_place(pair, lead, worker):
    here, there = pair.here, pair.there
    question = lead.ask("worker")
    worker.woken()
    pair.back.state = "deaf"  # So that it has arrived once already.
    first = worker.send("lead", "Part one.", ref=question)
    pair.back.state = "down"
    second = worker.send("lead", "Part two.", ref=question)
    assert (first["state"], second["state"]) == ("queued", "queued")
    refused = worker.send("lead", "Other work.", "do")
    assert (refused["status"], row(there, refused["message_id"])["state"]) == (
        "unreachable",
        "failed",
    )
    worker.idle()
    assert fate(there, question) == "open"
    assert "2 answers queued" in findings(there, "answer-queued")[0]["text"]
    assert 'antline_agent_queued_answers{agent="worker"} 2' in there.call("metrics")["text"]

    for site, host in ((there, worker), (here, lead)):
        site.kill()  # Its host starts it again.
        until(lambda host=host: not host.link.connected)
        until(lambda host=host: host.link.connected)
    assert fate(there, question) == "open"
    pair.back.state = "up"
    assert worker.send("lead", "Other work.", "do")["state"] == "delivered"
    assert here.inbox("lead") == ["Part one.", "Part two.", "Other work."]
    both_say(pair, question, "answered")
    assert worker.wakes == 1
    assert not findings(there, "answer-queued")


def test_after_a_day_an_answer_is_given_up_and_the_person_is_told_how_to_go_on(pair, lead, worker):
    there = pair.there
    question = lead.ask("worker")
    worker.woken()
    pair.back.state = "down"
    worker.send("lead", "Done.", ref=question)
    worker.idle()
    there.stop()
    there.sql("UPDATE messages SET at = at - 90000")
    there.start()
    (finding,) = until(lambda: findings(there, "answer-given-up"))
    assert there.status("worker")["given_up"] == 1
    assert not findings(there, "answer-queued") + findings(there, "question-stalled")
    assert "> Done." in there.cli("thread", question).stdout

    pair.back.state = "up"
    there.cli(*finding["fix"].split("`")[3].split()[1:])
    both_say(pair, question, "answered")
    assert not findings(there, "answer-given-up")


def test_an_answer_that_may_have_reached_another_program_is_not_tried_again(site):
    program = MockPeer(site, HANG_UP)
    site.agent("worker", wake=["hermes"], offline="keep").start()
    site.outsider("hermes", program.url).send("worker", id="q", action="do", reply="yes")
    sent = site.send("worker", "hermes", "Done.", ref="q")
    assert sent["status"] == row(site, sent["message_id"])["state"] == "unconfirmed"
    assert (fate(site, "q"), site.status("worker")["queued"]) == ("open", 0)


def test_a_node_that_died_in_such_a_try_says_that_the_answer_is_no_longer_tried(site):
    site.agent("worker", wake=["hermes"]).start()
    hermes, worker = site.outsider("hermes", unused_url()), Host(site, "worker")
    hermes.send("worker", id="q", action="do", reply="yes")
    worker.woken()
    assert worker.send("hermes", "Done.")["state"] == "queued"
    worker.close()
    site.stop()
    site.sql("UPDATE messages SET state = 'sending' WHERE direction = 'out'")
    assert findings(site.start(), "answer-given-up")


def unused_url():
    return f"http://127.0.0.1:{free_port()}/mesh/receive"


def test_a_send_that_arrived_unconfirmed_is_shown_once_however_often_it_is_repeated(
    pair, lead, worker
):
    pair.forth.state = "deaf"
    first = lead.send("worker", "Deploy.", "do", "yes")
    question = first["message_id"]
    assert (first["status"], row(pair.here, question)["state"]) == ("unconfirmed",) * 2
    assert "unconfirmed" in pair.here.cli("log").stdout
    repeats = [lead.sending("worker", "Deploy.", "do", "yes") for _ in range(2)]
    assert [each.result(50)["message_id"] for each in repeats] == [question] * 2
    assert lead.send("worker", "Deploy.", "do", "no")["message_id"] != question

    pair.here.stop()
    pair.here.start()
    pair.forth.state = "up"
    again = pair.here.send("lead", "worker", "Deploy.", "do", "yes")
    assert (again["state"], again["message_id"]) == ("delivered", question)
    assert "same id" in again["detail"]
    assert pair.there.inbox("worker") == ["Deploy."] * 2
    assert pair.here.send("lead", "worker", "Deploy.", "do", "yes")["message_id"] != question


def test_a_question_that_was_cancelled_while_unconfirmed_can_be_asked_anew(pair, lead, worker):
    pair.forth.state = "deaf"
    first = lead.ask("worker")
    pair.here.call("cancel", id=first)
    pair.forth.state = "up"
    second = lead.ask("worker")
    assert [fate(pair.there, each) for each in (first, second)] == ["cancelled", "open"]


def test_a_repeat_that_waits_gets_the_answer_and_says_that_it_was_a_repeat(pair, lead, worker):
    lead.prompted()
    pair.forth.state = "deaf"
    question = lead.ask("worker")
    pair.forth.state = "up"
    waiting = lead.sending("worker", "Run the tests.", "do", "yes", wait=50)
    worker.woken()
    until(lambda: row(pair.here, question)["state"] == "delivered")
    worker.send("lead", "All pass.")
    assert waiting.result(50)["reply"]["ref"] == question
    assert "same id" in waiting.result()["detail"]


def test_a_peer_that_says_nothing_is_overdue_until_it_writes(pair, lead, worker):
    pair.here.agent("lead", overdue_s=0.2)
    question = lead.ask("worker")
    assert "(overdue)" in lead.woken()
    pair.here.agent("lead", overdue_s=1000)
    worker.send("lead", "Look at this too.", "do")
    assert fate(pair.here, question) == "open"
