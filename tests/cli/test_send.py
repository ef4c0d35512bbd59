"""Who `antline send` speaks for."""

import os
import subprocess

import pytest

from antline.door.start import COMMAND


def at_a_terminal(site, *arguments, env=None):
    keyboard, terminal = pytest.importorskip("pty").openpty()
    try:
        command, env = [*COMMAND, *arguments], site.env | (env or {})
        return subprocess.run(command, stdin=terminal, env=env, capture_output=True, text=True)
    finally:
        os.close(keyboard)
        os.close(terminal)


def senders(site):
    return [mail["from"] for mail in site.call("inbox", agent="ada")]


def test_with_no_sender_it_is_from_the_person_only_at_a_terminal(site):
    site.agent("ada", offline="keep").start()
    assert "--as me" in site.cli("send", "ada", "From cron.", stdin="", check=False).stderr
    assert senders(site) == []
    at_a_terminal(site, "send", "ada", "Typed.")
    site.cli("send", "--as", "me", "ada", "From a program.")
    assert senders(site) == ["me", "me"]


@pytest.mark.parametrize("mark", ["ada", "-", "", "me"])
def test_an_agents_shell_is_not_the_person_even_at_a_terminal(site, mark):
    site.agent("ada", offline="keep").start()
    for sender in ([], ["--as", "ME"]):
        done = at_a_terminal(site, "send", *sender, "ada", "Go.", env={"ANTLINE_INSIDE": mark})
        assert done.returncode == 1
    assert senders(site) == []


def test_an_agent_named_me_is_not_taken_for_the_person(site):
    site.agent("ada", offline="keep").agent("me").start()
    assert "An agent here is named me" in at_a_terminal(site, "send", "ada", "Go.").stderr
    assert senders(site) == []


def test_agent_add_sets_the_team_and_the_token_limit(site):
    said = site.cli("agent", "add", "ada", "--team", "shop", "--token-limit", "5000").stdout
    assert "It wakes for the team shop." in said
    (row,) = site.json("agent", "list")
    assert (row["team"], row["token_limit"]) == ("shop", 5000)
    assert "token_limit" in site.cli("agent", "add", "ada", "--token-limit=0", check=False).stderr
