"""The README's `antline run` lines, as they are printed, with a scripted model."""

import os
import re
import shlex
import shutil
import sysconfig
from pathlib import Path

import pytest

from tests.rigs.browser import chromium
from tests.rigs.claude import ClaudeRig
from tests.rigs.codex import CodexRig
from tests.rigs.dsh import DshRig, WebHost
from tests.rigs.dsh_page import DshPage
from tests.rigs.install import PROGRAMS
from tests.rigs.script import answering, send

CHECKOUT = Path(__file__).parents[1]


def run_lines(readme):
    text = (CHECKOUT / readme).read_text(encoding="utf-8")
    return [shlex.split(line, comments=True) for line in re.findall("^antline run .*", text, re.M)]


def activated(env):
    """As after `source .venv/bin/activate`, with the hosts installed."""
    folders = [sysconfig.get_path("scripts"), str(PROGRAMS), env["PATH"]]
    return env | {"PATH": os.pathsep.join(folders)}


def test_both_readmes_give_the_same_lines():
    assert run_lines("README.zh.md") == run_lines("README.md")


@pytest.mark.parametrize("terminal", [ClaudeRig, CodexRig], ids=["claude", "codex"])
def test_lily_asks_ada_who_wakes_and_answers(site, terminal):
    ada_line, lily_line = run_lines("README.md")
    lily_line = [terminal.name if word == "claude" else word for word in lily_line]  # "or codex"
    ada, lily = DshRig(site, "ada"), terminal(site, "lily")
    ada.plans.default = answering("The plan is sound.")
    dsh_home = Path(ada.env["DSH_HOME"])
    dsh_home.mkdir()
    shutil.copy(ada.patch, dsh_home / "cordis.patch.yml")  # It keeps DSH offline.
    web = WebHost(site, ada_line, activated(ada.env))
    lily.env, lily.command = activated(lily.env), lambda: [*lily_line, *lily.usual]
    lily.start()

    with chromium(site.folder / "browser") as browser:
        page = DshPage(browser.new_page(), web.url).open_session(site.work)
        site.settled("ada")
        lily.begin(send("ada", "Please review this plan.", "do", "yes"), text="Ask ada.")
        assert lily.sees("> The plan is sound.")
        page.shows("Done.")
