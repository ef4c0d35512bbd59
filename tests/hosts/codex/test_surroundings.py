"""Codex as users have it: with a real model server, in its sandbox, and after antline is gone."""

import json
import shlex
import subprocess
import sys

import pytest

from antline.door.start import COMMAND
from tests.rigs.codex import CodexRig
from tests.rigs.llama import start_llama
from tests.rigs.script import send
from tests.rigs.waiting import until


def test_a_thread_on_llama_cpp_takes_a_wake_and_goes_on(site):
    site.agent("ada", wake=["lily"]).agent("lily").start()
    provider = f'model_providers.scripted.base_url="{start_llama(site)}/v1"'
    ada = CodexRig(site, "ada", arguments=["-c", provider]).start()

    def errors_of_turns():
        lines = [x for path in ada.folder.glob(ada.history) for x in path.read_text().split("\n")]
        events = [json.loads(line)["payload"] for line in lines[:-1]]
        return [each.get("error") for each in events if each.get("type") == "task_complete"]

    site.send("lily", "ada", "Knock.", "do")
    assert until(errors_of_turns) == [None]
    site.settled("ada")
    ada.enter("Go on.")
    assert until(lambda: errors_of_turns()[1:]) == [None]
    assert not ada.model.requests


def test_in_the_default_sandbox_a_command_says_why_it_fails_and_the_tools_work(site):
    site.agent("ada").agent("lily", offline="keep").start()
    ada = CodexRig(site, "ada").start()
    commands = (["send", "lily", "By command.", "--as", "ada"], ["trace", "leave", "db", "Frozen"])
    calls = [ada.shell(shlex.join([*COMMAND, *words])) for words in commands]
    sent, left = ada.turn(calls, send("lily", "By tool."))[1].results
    for result in (sent, left):
        assert "sandbox" in result
        assert "tools still work" in result
    assert site.inbox("lily") == ["By tool."]


def connected_through(site, script):
    """A connected Codex whose antline is a shell script."""
    codex = CodexRig(site.agent("ada", workspace=str(site.work)).start())
    (python := site.folder / "python").write_text(f"#!/bin/sh\n{script}\n")
    python.chmod(0o755)
    settings = codex.settings.read_text()
    assert sys.executable in settings
    codex.settings.write_text(settings.replace(sys.executable, str(python)))
    return codex, python


@pytest.mark.parametrize("gone", ["the environment", "the package"])
def test_a_connected_codex_starts_and_works_after_antline_is_uninstalled(site, gone):
    codex, python = connected_through(site, "echo No module named antline >&2; exit 1")
    if gone == "the environment":
        python.unlink()
    assert "still here" in codex.start().turn(codex.shell("echo still here"))[1].results[0]


def test_the_first_turn_of_a_connected_codex_waits_for_an_adapter_that_starts_slowly(site):
    codex, _ = connected_through(site, f'sleep 2; exec {shlex.quote(sys.executable)} "$@"')
    command = codex.command(*codex.one_shot, "Go on.")
    subprocess.run(command, env=codex.env, cwd=codex.cwd, input=b"", check=True, timeout=90)
    assert "stigmergy_read" in codex.requests()[0].tools
