"""Completion, in the real shells."""

import os
import subprocess
import sysconfig

import pytest

from antline.door.start import is_running
from tests.rigs.waiting import program

# Each prints what the shell would offer for the command line in $LINE.
SCRIPTS = {
    "bash": """eval "$(antline completion bash)"
        COMP_WORDS=($LINE); COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
        _antline_completion antline; echo "${COMPREPLY[@]}" """,
    "zsh": """compdef() { :; }; compadd() { echo ${(P)@[-1]}; }
        eval "$(antline completion zsh)"
        words=(${=LINE}); CURRENT=$#words; _antline_completion""",
    "fish": 'antline completion fish | source; complete --do-complete "$LINE"',
}


def offered(site, shell, line):
    path = os.pathsep.join([sysconfig.get_path("scripts"), site.env["PATH"]])
    env = site.env | {"PATH": path, "LINE": line}
    done = subprocess.run(
        [program(shell), "-c", SCRIPTS[shell]], env=env, capture_output=True, encoding="utf-8"
    )
    assert not done.stderr
    return done.stdout.split()


@pytest.mark.parametrize("shell", SCRIPTS)
def test_an_agents_name_is_completed_and_no_node_is_started_for_it(site, shell):
    site.agent("ada").agent("adam").agent("lily")
    assert offered(site, shell, "antline pause ad") == ["ada", "adam"]
    assert not is_running(site.home)


def test_commands_peers_and_message_ids_are_completed(site):
    lily = site.agent("ada", offline="keep").outsider("lily")
    assert offered(site, "bash", "antline d") == [
        "demo",
        "down",
        "disconnect",
        "doctor",
        "dashboard",
        "deregister",
    ]
    assert offered(site, "bash", "antline peer remove l") == ["lily"]
    assert offered(site, "bash", "antline thread m") == []
    site.start()
    lily.send("ada", id="m1")
    assert offered(site, "bash", "antline send --as ada l") == ["lily"]
    assert offered(site, "bash", "antline thread m") == ["m1"]
