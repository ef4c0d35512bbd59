"""Scripts ask and answer when they like, and no message jams one."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from antline import Client, NoReply
from tests.rigs.by_hand import Host, fate, findings, row
from tests.rigs.waiting import until

ECHO = Path(__file__).parents[2] / "examples" / "echo.py"
FRAGILE = """
import os, antline
with antline.Client("fragile") as client:
    for message in client.mail(timeout=0):
        if message.body == "raise":
            raise ValueError
        if message.body == "die":
            os._exit(1)
        client.reply(message, "Done.")
"""


def client(site, name):
    return Client(name, home=site.home.path, cwd=site.work)


@pytest.fixture
def office(site):
    return site.agent("ada", wake=["worker"]).agent("worker", wake=["ada"]).start()


def test_the_echo_script_serves_on_while_an_askers_node_is_down(new_site):
    here, away = new_site().agent("echo", offline="keep"), new_site().agent("ada")
    here.knows(away.peer("ada")).agent("lily").start()
    away.knows(here.peer("echo")).start()
    questions = [away.send("ada", "echo", text, "do", "yes")["message_id"] for text in "ab"]
    away.stop()
    script = subprocess.Popen([sys.executable, ECHO], env=here.env, cwd=here.work)
    here.cleanups.append(lambda: (script.kill(), script.wait()))
    until(lambda: here.status("echo")["queued"] == 2)
    here.settled("echo")
    away.start()
    until(lambda: away.inbox("ada") == ["A", "B"])
    assert [fate(away, each) for each in questions] == ["answered"] * 2
    assert script.poll() is None


@pytest.mark.parametrize("poison", ["raise", "die"])
def test_a_message_that_keeps_failing_is_set_aside_across_restarts(site, poison):
    site.agent("fragile", wake=["lead"], offline="keep", runaway_limit=10)
    site.agent("lead", wake=["fragile"], offline="keep").start()
    before, bad, behind = (
        site.send("lead", "fragile", text, "do", "yes")["message_id"]
        for text in ("before", poison, "behind")
    )

    def run():
        command = [sys.executable, "-c", FRAGILE]
        status = subprocess.run(command, env=site.env, cwd=site.work, capture_output=True)
        until(lambda: site.status("fragile")["state"] == "offline")
        return status.returncode

    assert run() == 1
    site.stop()
    site.start()
    assert [run(), run(), run()] == [1, 1, 0]
    assert [fate(site, each) for each in (before, bad, behind)] == ["answered", "error", "answered"]
    assert row(site, bad)["state"] == "set-aside"
    (told,) = [each for each in site.call("inbox", agent="lead") if each["cause"]]
    assert (told["ref"], told["cause"]) == (bad, "error")
    assert bad in findings(site, "set-aside")[0]["fix"]
    site.call("cancel", id=bad)
    assert not findings(site, "set-aside") + findings(site, "question-stalled")
    assert site.inbox("fragile") == []


def test_broadcasts_that_a_script_never_takes_leave_room_for_tasks(office):
    office.agent("worker", max_pending=2)
    with client(office, "worker") as worker:
        states = [office.send("ada", "*", "News.")["state"] for _ in range(3)]
        assert states == ["delivered", "delivered", "error"]
        assert office.send("ada", "worker", "Work.", "do")["state"] == "delivered"
        assert [each.body for each in worker.mail(limit=1)] == ["Work."]


def test_a_script_is_never_reminded_and_may_answer_later(office):
    with client(office, "worker") as worker:
        question = office.send("ada", "worker", "Work.", "do", "yes")["message_id"]
        (message,) = worker.mail(timeout=0)
        assert (list(worker.mail(timeout=0)), fate(office, question)) == ([], "open")
        worker.reply(message, "Done.")
    assert (fate(office, question), office.status("worker")["wakes"]) == ("answered", 1)


def stays_silent(site, worker):
    worker.idle(text="It is 42.")
    worker.woken()
    worker.idle()


ENDINGS = {
    "silent": stays_silent,
    "gone": lambda site, worker: worker.close(),
    "cancelled": lambda site, worker: site.call("cancel", agent="worker"),
}


@pytest.mark.parametrize("cause", ENDINGS)
def test_ask_ends_early_when_no_answer_is_coming(office, cause):
    worker = Host(office, "worker")
    with client(office, "ada") as ada, ThreadPoolExecutor() as pool:
        asking = pool.submit(ada.ask, "worker", "Well?", timeout=100)
        worker.woken()
        ENDINGS[cause](office, worker)
        with pytest.raises(NoReply) as raised:
            asking.result(50)
        assert raised.value.cause == cause
        assert ("It is 42." in str(raised.value)) == (cause == "silent")
        assert list(ada.inbox()) == []


def test_send_wait_sits_out_a_stop_and_ends_on_a_reply_that_asks_back(office):
    worker = Host(office, "worker")
    command = "send --as ada worker Well? --action do --reply yes --wait 100 --json"
    with ThreadPoolExecutor() as pool:
        asking = pool.submit(office.cli, *command.split())
        worker.woken()
        worker.idle("interrupted")
        question = office.log()[0]["id"]
        assert fate(office, question) == "stopped"
        worker.prompted()
        worker.send("ada", "Which build?", reply="yes", ref=question)
        assert json.loads(asking.result(50).stdout)["reply"]["body"] == "Which build?"
    assert (fate(office, question), office.inbox("ada")) == ("open", [])


def test_a_script_whose_time_runs_out_is_given_the_cause(office):
    Host(office, "worker")
    office.call("pause", agent="worker")
    with client(office, "ada") as ada, pytest.raises(NoReply) as raised:
        ada.ask("worker", "Well?", timeout=0.1)
    assert raised.value.cause == "held"
