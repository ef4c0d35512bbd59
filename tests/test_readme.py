"""The README's commands, as they are printed, with a scripted model."""

import os
import re
import shlex
import shutil
import sysconfig
from pathlib import Path

from tests.rigs.browser import chromium
from tests.rigs.claude import ClaudeRig
from tests.rigs.dsh import DshRig, WebHost
from tests.rigs.dsh_page import DshPage
from tests.rigs.install import PROGRAMS
from tests.rigs.script import answering, send
from tests.rigs.waiting import until
from tests.team.shop import Shop

CHECKOUT = Path(__file__).parents[1]
TEAM = "up|send lead|report|down"


def lines(readme, commands):
    text = (CHECKOUT / readme).read_text(encoding="utf-8")
    found = re.findall(f"^antline (?:{commands}).*", text, re.M)
    return [shlex.split(line, comments=True) for line in found]


def activated(env):
    """As after `source .venv/bin/activate`, with the hosts installed."""
    folders = [sysconfig.get_path("scripts"), str(PROGRAMS), env["PATH"]]
    return env | {"PATH": os.pathsep.join(folders)}


def test_both_readmes_give_the_same_lines():
    assert lines("README.zh.md", f"run|{TEAM}") == lines("README.md", f"run|{TEAM}")


def test_the_team_starts_takes_a_task_and_stops(site):
    up, task, report, down = (line[1:] for line in lines("README.md", TEAM))
    shop = Shop(site)
    lead, w1, w2 = map(shop.install, ("claude", "codex", "dsh"))
    lead.plan([send(name, "Review it.", "do", "yes") for name in ("w1", "w2")])
    w1.plans.default, w2.plans.default = answering("Sound."), answering("Fine.")
    shop.cli(*up)
    shop.terminal(*task)
    assert lead.sees("> Sound.") and lead.sees("> Fine.")
    assert "me → lead" in shop.cli(*report).stdout
    shop.tmux("-L", "desk", "kill-server")  # The terminal in which the task was typed.
    shop.cli(*down)
    until(lambda: not shop.processes())


def test_lily_asks_ada_who_wakes_and_answers(site):
    ada_line, lily_line = lines("README.md", "run")
    ada, lily = DshRig(site, "ada"), ClaudeRig(site, "lily")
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
