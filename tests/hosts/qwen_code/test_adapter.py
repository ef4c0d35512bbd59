"""What is particular to Qwen Code. It starts slowly, so each test checks several things."""

import json
import shlex
import subprocess

from antline.door.start import COMMAND
from tests.rigs.qwen import QwenRig
from tests.rigs.script import Gate, another_step, send
from tests.rigs.terminal import SUBAGENT
from tests.rigs.waiting import until


def test_a_connected_host_has_its_agent_a_marked_shell_subagents_and_survives_clear(site):
    site.agent("ada", wake=["lily"], workspace=str(site.work)).agent("lily", offline="keep").start()
    ada = QwenRig(site).start()
    (first,) = until(lambda: site.status("ada")["sessions"])

    ada.type("I was about to")
    commands = "resume", "send --as ada lily 'From the shell.'"
    ada.plan(*(ada.shell(f"{shlex.join(COMMAND)} {each}") for each in commands))
    site.send("lily", "ada", "Is a < b?", "do")
    woken = ada.sees("> Is a < b?")
    assert "&gt; Is a &lt; b?" in json.dumps(woken.body)
    assert "You are ada" in woken.history and "I was about to" not in woken.history
    ada.sees("Only a person can do this")
    ada.shows("Mail from lily > Is a < b?")
    site.settled("ada")
    assert site.inbox("lily") == ["From the shell."]
    assert "I was about to say this" in ada.turn(text=" say this")[0].news
    site.settled("ada")

    ada.enter("/clear")
    until(lambda: (now := site.status("ada")["sessions"]) and now[0]["id"] != first["id"])
    site.send("lily", "ada", "Still there?", "do")
    assert "Is a < b?" not in ada.sees("> Still there?").history
    site.settled("ada")

    site.cli("trace", "leave", "db", "The schema is frozen")
    ada.plan(send("lily", "From below."), finished := Gate(), session=SUBAGENT)
    ada.begin(ada.delegate("Look around.", background=True))
    finished.wait()
    assert "The schema is frozen" in ada.requests(SUBAGENT)[-1].history
    assert site.inbox("lily")[-1] == "From below."
    finished.open()
    ada.sees("<task-notification>")
    until(lambda: not site.call("status")["other_sessions"])
    site.settled("ada")


def test_run_after_connect_steers_and_shows_mail_once_across_a_kill(site):
    site.agent("ada", wake=["lily"]).agent("lily").agent("eve").start()
    ada = QwenRig(site, "ada")
    site.cli("connect", "qwen", env=ada.env)
    ada.start()
    site.send("eve", "ada", "By the way.")
    ada.plan(first := Gate(another_step()), second := Gate())
    site.send("lily", "ada", "Begin.", "do")
    first.wait()
    assert site.send("lily", "ada", "In flight.", "do")["mode"] == "steer"
    first.open()
    second.wait()
    until(lambda: not site.inbox("ada"))
    site.send("lily", "ada", "Not yet seen.", "do")
    ada.kill()
    assert len(ada.requests()) == 2

    history = ada.start(*ada.resume).sees("> Not yet seen.").history
    for text in ("By the way.", "Begin.", "In flight.", "Not yet seen."):
        assert history.count(f"> {text}") == 1
    site.settled("ada")


def test_a_run_without_a_terminal_has_the_tools_and_its_mail(site):
    site.agent("ada", offline="keep").agent("lily", offline="keep").start()
    site.send("lily", "ada", "Kept for you.")
    ada = QwenRig(site, "ada")
    ada.plan(send("lily", "From a script."))
    command = ada.command(*ada.one_shot, "Go on.")
    subprocess.run(command, env=ada.env, cwd=ada.cwd, input=b"", check=True, timeout=120)
    assert "> Kept for you." in ada.requests()[0].news
    assert site.inbox("lily") == ["From a script."]
    until(lambda: not site.inbox("ada"))
    assert "antline" not in ada.settings.read_text()
