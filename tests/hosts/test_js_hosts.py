"""What holds in the terminal hosts on the JavaScript driver. A start serves several checks."""

import json
import shlex
import subprocess

import pytest

from antline.demo.model import Call
from antline.door.start import COMMAND
from tests.rigs.pi import PiRig
from tests.rigs.script import Gate, another_step, answering, send
from tests.rigs.waiting import until

RIGS = {"pi": PiRig}


@pytest.fixture(params=RIGS)
def rig(request, site):
    site.agent("ada", wake=["lily"], runaway_limit=50).agent("lily", offline="keep").start()
    return RIGS[request.param]


@pytest.fixture
def ada(rig, site):
    return rig(site, "ada").start()


def reaches(site, state):
    return until(lambda: (now := site.status("ada"))["state"] == state and now)


def ask(site):
    return site.send("lily", "ada", "Which port?", "do", "yes")["message_id"]


def fate(site, question):
    row = next(each for each in site.log() if each["id"] == question)
    return row["question"], row["cause"]


def test_a_question_is_answered_or_its_asker_is_told_why_not(ada, site):
    ada.type("I was just about to")
    ada.plan(send("lily", "8080"))
    question = ask(site)
    until(lambda: fate(site, question)[0] == "answered")
    site.settled("ada")
    ada.shows("Which port?")
    asked, told = ada.requests()
    assert (asked.news.count("[mesh]"), told.news) == (1, told.results[0])
    assert ada.turn(text=" say this")[0].news == "I was just about to say this"

    ada.plan("It is 9090.", "I said so.")
    question = ask(site)
    until(lambda: fate(site, question) == ("stalled", "silent"))
    assert (len(ada.requests()), question in ada.requests()[-1].news) == (5, True)
    assert until(lambda: any("It is 9090." in each for each in site.inbox("lily")))

    ada.plan(ada.model.refusal)
    site.send("lily", "ada", "This one fails.", "do")
    assert "No credit is left." in reaches(site, "error")["error"]
    site.send("lily", "ada", "More work.", "do")
    assert len(ada.requests()) == 6
    site.cli("resume", "ada")
    assert ada.sees("> More work.").history.count("> This one fails.") == 1


def test_an_interrupt_in_a_request_or_a_tool_holds_mail_until_the_person_speaks(ada, site):
    began = site.work / "began"
    asking, working = Gate(), ada.shell(f"touch {began}; sleep 60")
    for number, (answer, wait) in enumerate(
        [(asking, asking.reached.is_set), (working, began.exists)]
    ):
        ada.begin(answer)
        until(wait)
        site.send("lily", "ada", f"Queued {number}.", "do")
        ada.interrupt()
        reaches(site, "stopped")
        asking.open()
        before = len(ada.requests())
        until(lambda: ada.working not in ada.screen())
        request = ada.turn(text="Carry on.")[0]
        assert request is ada.requests()[before]
        assert "Carry on." in request.news
        assert request.history.count(f"> Queued {number}.") == 1
        site.settled("ada")


def test_a_claimed_file_is_refused_and_the_shell_is_marked_and_no_node_is_needed(ada, site):
    (file := site.work / "a.py").write_text("as it was")
    site.tool("stigmergy_leave", "lily", key="a.py", title="Mine", claim=True)
    tries = [ada.write("a.py"), ada.edit(file, "was", "is")]
    release = ada.shell(f"{shlex.join(COMMAND)} resume")
    _, *refused, marked, _ = ada.turn(*tries, release, ada.write("b.py"))
    assert ["has claimed it" in each.results[0] for each in refused] == [True, True]
    assert "Only a person can do this" in marked.results[0]
    assert (file.read_text(), (site.work / "b.py").read_text()) == ("as it was", "changed")

    site.stop()
    ada.begin(ada.write("a.py"), send("lily", "Anyone?"), "Carried on.")
    ada.shows("Carried on.")
    assert "The antline node is not reachable" in ada.requests()[-1].results[0]
    assert file.read_text() == "changed"
    site.start().send("lily", "ada", "Back again.", "do")
    assert ada.sees("> Back again.")


def test_a_compaction_keeps_the_name_and_renews_the_field_and_all_tokens_are_counted(ada, site):
    site.cli("trace", "leave", "db", "The schema is frozen")
    assert "The schema is frozen" in ada.turn(another_step())[0].news
    site.stop()
    ada.begin("With no node.")
    ada.shows("With no node.")
    site.start()
    reaches(site, "idle")
    ada.turn()
    assert "The schema is frozen" not in ada.turn()[0].news
    ada.compact()
    site.agent("ada", runaway_limit=1).send("lily", "ada", "Still there?", "do")
    woken = ada.sees("> Still there?")
    assert "You are ada" in woken.system
    assert "The schema is frozen" in woken.news

    def agree():
        now, sizes = site.status("ada"), [each.size // 4 for each in ada.model.requests]
        return (now["input_tokens"], now["output_tokens"]) == (sum(sizes), len(sizes))

    until(agree)
    ada.shows("antline resume ada")  # The breaker has tripped, and only the person is told how.
    assert "antline resume" not in json.dumps(ada.turn()[0].body)


def test_a_kill_repeats_no_mail_whose_receipt_was_lost_and_resume_finds_the_session(ada, site):
    ada.turn()
    (session,) = ada.session_ids()
    site.agent("eve").send("eve", "ada", "Only once.")
    ada.begin(gate := Gate(Call("mesh_inbox")), last := Gate())
    gate.wait()
    site.send("eve", "ada", "Fetched once.")
    gate.open()
    last.wait()
    until(lambda: not site.status("ada")["pending"])
    ada.kill()
    site.stop()
    site.sql("UPDATE messages SET state = 'pending'")  # As if no receipt had come.
    site.start()
    command = ada.command()
    command.insert(command.index("--"), "--resume")
    ada.command = lambda: command
    ada.start()
    site.settled("ada")
    assert ada.session_ids() == [session]
    history = ada.turn()[0].history
    assert (history.count("> Only once."), history.count("> Fetched once.")) == (1, 1)


def test_a_connected_host_has_the_field_and_is_an_agent_only_in_its_folder(rig, site):
    site.cli("trace", "leave", "db", "The schema is frozen")
    host = rig(site).start()
    request = host.turn()[0]
    assert "The schema is frozen" in request.news
    assert sum("stigmergy_" in tool for tool in request.tools) == 3
    assert not any("mesh_" in tool for tool in request.tools)

    site.agent("ada", workspace=str(site.work))
    reaches(site, "idle")
    host.plans.default = answering("Here.")
    site.send("lily", "ada", "Found you.", "do")
    assert until(lambda: site.inbox("lily")) == ["Here."]
    site.settled("ada")
    host.turn(host.shell(f"{shlex.join(COMMAND)} send --as ada lily Again"))
    assert [each["from"] for each in site.call("inbox", agent="lily")] == ["ada", "ada"]
    site.cli("disconnect", host.name, env=host.env)
    assert not list(host.folder.rglob("antline*"))


def test_run_after_connect_shows_each_thing_once_and_follows_a_new_session(rig, site):
    host = rig(site, "ada")
    site.cli("connect", host.name, env=host.env)
    host.start()
    site.send("lily", "ada", "Just once.", "do")
    request = host.sees("> Just once.")
    site.settled("ada")
    assert (request.system.count("You are ada"), request.news.count("> Just once.")) == (1, 1)
    (before,) = host.session_ids()
    host.enter("/new")
    until(lambda: "Just once." not in host.screen())
    host.turn()
    assert len(now := host.session_ids()) == 1 and before not in now
    site.send("lily", "ada", "Knock.", "do")
    assert "Just once." not in host.sees("> Knock.").history


def test_a_run_without_a_terminal_has_the_tools_and_its_mail(rig, site):
    site.agent("ada", offline="keep").agent("eve").send("eve", "ada", "Kept for you.")
    host = rig(site, "ada")
    host.plan(send("lily", "From a script."))
    command = host.command(*host.one_shot, "Go on.")
    subprocess.run(command, env=host.env, cwd=host.cwd, input=b"", check=True, timeout=90)
    assert "> Kept for you." in host.requests()[0].news
    assert site.inbox("lily") == ["From a script."]
    until(lambda: not site.inbox("ada"))
