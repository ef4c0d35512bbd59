"""What holds in the terminal hosts on the JavaScript driver. A start serves several checks."""

import json
import shlex
import subprocess

import pytest

from antline.demo.model import Call
from antline.door.start import COMMAND
from tests.rigs.opencode import OpenCodeRig
from tests.rigs.pi import PiRig
from tests.rigs.script import Gate, answering, send
from tests.rigs.waiting import until

RIGS = {"pi": PiRig, "opencode": OpenCodeRig}


@pytest.fixture(params=RIGS)
def rig(request, site):
    site.agent("ada", wake=["lily"], runaway_limit=50).agent("lily", offline="keep").start()
    return RIGS[request.param]


@pytest.fixture
def ada(rig, site):
    return rig(site, "ada").start()


def reaches(site, state):
    return until(lambda: (now := site.status("ada"))["state"] == state and now)


def test_a_wake_spares_a_draft_and_only_the_person_hears_of_the_breaker_and_releases_it(ada, site):
    ada.type("I was just about to")
    site.cli("trace", "leave", "db", "The schema is frozen")
    ada.plan(ada.shell(f"{shlex.join(COMMAND)} resume"))
    site.agent("ada", runaway_limit=1).send("lily", "ada", "Are you there?", "do")
    assert "The schema is frozen" in ada.sees("> Are you there?").news
    ada.sees("Only a person can do this")
    ada.shows("Are you there?")
    ada.shows("so it starts no more")
    site.settled("ada")
    (request,) = ada.turn(text=" say this")
    assert request.news == "I was just about to say this"
    assert "starts no more" not in json.dumps(request.body)
    assert not site.status("ada")["tripped"]

    ada.compact()
    site.send("lily", "ada", "Still there?", "do")
    woken = ada.sees("> Still there?")
    assert "You are ada" in woken.system
    assert "The schema is frozen" in woken.news


def test_edit_is_refused_and_an_interrupt_in_a_tool_holds_mail_until_the_person_speaks(ada, site):
    (file := site.work / "a.py").write_text("as it was")
    site.tool("stigmergy_leave", "lily", key="a.py", title="Mine", claim=True)
    ada.begin(ada.edit(file, "was", "is"), ada.shell("touch began; sleep 60"))
    until((site.work / "began").exists)
    assert ("has claimed it" in ada.requests()[1].news, file.read_text()) == (True, "as it was")
    site.send("lily", "ada", "Queued.", "do")
    ada.interrupt()
    reaches(site, "stopped")
    assert site.inbox("ada") == ["Queued."]
    until(lambda: ada.working not in ada.screen())
    assert ada.turn()[0].history.count("> Queued.") == 1
    assert len(ada.requests()) == 3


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
    until(lambda: site.status("ada")["wakeable"])
    site.settled("ada")
    host.plans.default = answering("Here.")
    assert site.send("lily", "ada", "Found you.", "do")["mode"] == "followup"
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
