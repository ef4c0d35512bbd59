"""What a person is shown of questions and of each agent's state, and `antline cancel`."""

import json
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from antline.door.start import COMMAND
from antline.node.oversight.unfinished import MOST
from tests.rigs.by_hand import Host, fate, findings
from tests.rigs.waiting import until


@pytest.fixture
def office(site):
    return site.agent("lead", offline="keep").agent("worker", wake=["lead"], offline="keep").start()


def ask(site, text="Run the tests.", sender="lead", to="worker"):
    return site.send(sender, to, text, "do", "yes")["message_id"]


def metrics(site):
    return site.call("metrics")["text"].splitlines()


def test_a_stalled_question_is_shown_everywhere_with_cause_and_fix_until_it_is_closed(office):
    worker, question = Host(office, "worker"), ask(office)
    worker.woken()
    worker.close()
    why = "worker's session ended before it answered."
    assert f"question stalled (gone): {why}" in office.cli("log", "--open").stdout
    until(lambda: office.inbox("lead"))
    thread = office.cli("thread", question).stdout
    assert "question stalled (gone)" in thread and f"ref {question} (notice)" in thread
    for command in (["status"], ["doctor", "--offline"]):
        shown = office.cli(*command).stdout
        assert f"1 question to worker stalled (gone): {question}" in shown
        assert f"`antline cancel {question}`" in shown
    assert "Some work has not come back." in shown
    assert 'antline_agent_stalled_questions{agent="worker",cause="gone"} 1' in metrics(office)
    assert office.status("lead")["awaits"] == {"open": 0, "stalled": {"gone": 1}}

    office.cli("cancel", question)
    assert office.cli("log", "--open").stdout == "No question is open.\n"
    assert not findings(office, "question-stalled")
    assert 'antline_agent_stalled_questions{agent="worker",cause="gone"} 0' in metrics(office)


STATES = {
    "blocked": ("blocked", lambda host: host.facts(blocked=True), "Answer it"),
    "stopped": ("agent-stopped", lambda host: host.idle("interrupted"), "antline resume worker"),
    "error": ("provider-error", lambda host: host.idle("error", "429 quota"), "quota"),
}


@pytest.mark.parametrize("state", STATES)
def test_each_state_is_shown_with_its_fix_until_a_person_has_acted(office, state):
    code, bring_about, fix = STATES[state]
    worker = Host(office, "worker")
    ask(office)
    worker.woken()
    began = office.status("worker")["since"]
    bring_about(worker)
    assert office.status("worker")["since"] > began
    line = next(x for x in office.cli("status").stdout.splitlines() if x.startswith("worker"))
    assert line.split()[1] == state
    assert fix in findings(office, code)[0]["fix"]
    assert f'antline_agent_state{{agent="worker",state="{state}"}} 1' in metrics(office)
    assert state in office.send("lead", "worker", "More.", "do")["detail"]
    worker.prompted()
    worker.idle()
    assert not findings(office, code)


def test_a_notice_calls_the_person_the_user_and_gives_them_no_models_advice(office):
    office.agent("lead", overdue_s=0.1)
    ask(office, to="me")
    assert "no word from your user" in until(lambda: office.inbox("lead"))[0]
    assert office.log()[0]["why"] == "it waits for you"
    assert "antline inbox me" in findings(office, "question-stalled")[0]["fix"]
    worker = Host(office, "worker")
    ask(office, sender="me")
    worker.woken()
    worker.close()
    assert until(lambda: office.inbox("me")[1:])[0].endswith("ended before it answered.")


def test_the_findings_stay_few_however_much_has_stalled(site):
    names = [f"w{number}" for number in range(MOST + 3)]
    for name in ("lead", *names):
        site.agent(name, wake=["nobody"], offline="keep", overdue_s=0.1)
    site.start()
    for name in names * 3:
        ask(site, to=name)
    until(lambda: site.status("lead")["awaits"]["stalled"] == {"overdue": 3 * len(names)})
    *each, rest = findings(site, "question-stalled")
    assert [x["text"][:11] for x in each] == ["3 questions"] * MOST
    assert "3 more" in rest["text"]
    assert "there are more" in site.cli("log", "--open", "-n", 2).stderr


def test_following_open_questions_shows_each_until_it_is_closed(office):
    old = ask(office, "old")
    for _ in range(250):  # More than `--follow` keeps an eye on.
        office.send("lead", "worker", "noise")
    command = [*COMMAND, "log", "--open", "--follow", "--json"]
    follow = subprocess.Popen(command, env=office.env, stdout=subprocess.PIPE)
    office.cleanups.append(lambda: (follow.kill(), follow.wait()))
    rows = ((row["id"], row["body"], row["question"]) for row in map(json.loads, follow.stdout))
    assert next(rows) == (old, "old", "open")
    office.send("lead", "worker", "noise")
    new = ask(office, "new")
    assert next(rows) == (new, "new", "open")
    office.send("worker", "lead", "Done.", ref=old)
    assert next(rows) == (old, "old", "answered")


def test_cancel_takes_only_what_it_is_told_to(office):
    office.agent("eve")
    ours, theirs = ask(office), ask(office, "Mine.", "eve")
    note = office.send("lead", "worker", "A note.")["message_id"]
    assert office.json("cancel", "--agent", "worker", "--from", "lead")["cancelled"] == [ours, note]
    assert (office.inbox("worker"), fate(office, theirs)) == (["Mine."], "open")
    for arguments, cause in (
        ([], "either an ID or --agent"),
        ([theirs, "--agent", "worker"], "either an ID or --agent"),
        ([theirs, "--from", "eve"], "goes with --agent"),
        (["--agent", "worker", "--from", ""], "takes a peer's name"),
        (["--agent", "nobody"], "nobody"),
        (["nothing"], "No message has the id"),
        ([ours], "neither unseen mail nor an unanswered question"),
    ):
        assert cause in office.cli("cancel", *arguments, check=False).stderr
    inside = office.cli("cancel", theirs, check=False, env={"ANTLINE_INSIDE": "worker"})
    assert "Only a person" in inside.stderr
    office.kill()
    assert office.start().inbox("worker") == ["Mine."]


def test_in_a_store_of_format_1_unseen_questions_are_followed_and_old_ones_wake_nobody(site):
    dump = Path(__file__).parents[1] / "data" / "stores" / "1.sql"
    with closing(sqlite3.connect(site.home.store)) as store:
        store.executescript(dump.read_text(encoding="utf-8"))
    site.sql("DELETE FROM agents")
    site.sql("UPDATE messages SET answered = 0, id = 'seen' WHERE state = 'seen'")
    site.sql(
        "UPDATE messages SET id = 'unseen', sender = 'lily', recipient = 'ada', action = 'do', "
        "reply = 'yes', kind = 'task', ref = NULL, thread = NULL WHERE state = 'pending'"
    )
    site.agent("ada", wake=["lily"]).agent("lily", wake=["ada"]).start()
    assert [each["id"] for each in site.call("log", open=True)] == ["unseen"]
    lily, ada = Host(site, "lily"), Host(site, "ada")
    assert "id:unseen" in ada.woken()
    assert "your answer to unseen" in ada.send("lily", "Done.")["detail"]
    ada.send("lily", "That too.", ref="seen")
    assert [fate(site, each) for each in ("seen", "unseen")] == [None, "answered"]
    assert "from antline" not in lily.woken()
