"""`antline up` and `down`, on a real tmux. DSH stands for any host that starts."""

import json
import os
import shlex
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from antline import settings
from tests.rigs.script import Gate, shell
from tests.rigs.waiting import until


def states(rows):
    return {name: row["state"] for name, row in rows.items()}


def without_tmux(shop):
    (folder := shop.site.folder / "bin").mkdir()
    (folder / "git").symlink_to(shutil.which("git"))
    return {"PATH": str(folder)}


def test_two_ups_at_once_start_each_agent_once_and_a_third_only_what_has_died(shop):
    shop.install("dsh")
    # The person's server has other settings, and a session with the team's name.
    shop.tmux("new-session", "-d", "-s", "shop", "cat")
    shop.tmux("set-environment", "-g", "DEEPSEEK_API_KEY", "stale")
    with ThreadPoolExecutor() as pool:
        both = list(pool.map(lambda _: states(shop.up("a=dsh", "b.2=dsh")), range(2)))
    assert sorted(each["a"] for each in both) == ["running", "started"]
    before = shop.panes()
    assert shop.tmux("list-sessions", "-F", "#S #{window_panes}") == "shop 1\nshop-2 2\n"
    host = psutil.Process(int(before["a"]))
    assert (host.cwd(), host.environ()["DEEPSEEK_API_KEY"]) == (str(shop.folder), "dummy")

    for process in (*host.children(recursive=True), host):
        process.kill()
    until(lambda: "1" in shop.tmux("list-panes", "-a", "-F", "#{pane_dead}"))
    assert states(shop.up()) == {"a": "started", "b.2": "running"}
    assert shop.panes()["b.2"] == before["b.2"]
    assert not list(shop.site.home.path.glob("teams/shop/*.start.json"))

    shop.cli("down", "shop")
    assert shop.tmux("list-sessions", "-F", "#S") == "shop\n"


def test_down_ends_what_an_agent_has_detached(shop):
    site, dsh = shop.site, shop.install("dsh")
    detach = shell("setsid nohup sleep 600 >/dev/null 2>&1 & tmux new-session -d cat")
    dsh.plans.default = lambda request: detach if "> Serve." in request.news else gate(request)
    gate = Gate()
    shop.up("a=dsh")
    site.send("me", "a", "Serve.")
    gate.wait()
    assert "tmux: server" in {process.name() for process in shop.processes()}
    shop.cli("down", "shop")
    until(lambda: not shop.processes())
    gate.open()


def test_at_a_terminal_it_attaches_and_inside_tmux_it_switches(shop):
    shop.install("dsh")
    screen = shop.terminal("up", "shop", "lead=dsh")
    until(lambda: " lead " in screen() and "dsh web: http" in screen())

    def attached():
        return shop.tmux("list-clients", "-F", "#{session_name}").split()

    shop.tmux("new-session", "-d", "-s", "other", "sh", ";", "switch-client", "-t", "other")
    assert attached() == ["other"]
    shop.tmux("send-keys", "-t", "other:", f"{shop.antline} up shop", "Enter")
    until(lambda: attached() == ["shop"])


def test_a_host_that_dies_at_its_start_is_named_with_its_last_words(shop):
    host = shlex.quote(str(shop.stand_in('echo "No login for $4."; exit 3')))
    crowd = [f"w{n}={host} --model 'big; #{{x}}'" for n in range(5)]
    done = shop.cli("up", "shop", *crowd, check=False)
    assert done.returncode == 1
    assert done.stdout.count("| No login for big; #{x}.") == 5
    assert "Mail cannot wake w0, w1, w2, w3, w4" in done.stderr
    assert shop.tmux("list-windows", "-F", "#{window_panes}").split() == ["4", "1"]


def test_without_tmux_the_team_is_saved_and_the_printed_commands_start_it(shop):
    dsh = shop.install("dsh")
    shop.site.agent("own", runaway_limit=7)
    bare = without_tmux(shop)
    assert "start 30 turns of each agent" in shop.cli("up", "shop", "lead=dsh", env=bare).stdout
    said = shop.cli("up", "shop", "own=dsh", env=bare).stdout
    assert "lead 30, own 7" in said
    line = next(each for each in said.splitlines() if "antline run lead" in each)
    path = os.pathsep.join([os.path.dirname(shop.python), shop.env["PATH"]])
    env = shop.env | {"PATH": path, "ANTLINE_HOME": ""}
    host = subprocess.Popen(["sh", "-c", line], env=env, cwd="/", stdout=subprocess.DEVNULL)
    shop.site.cleanups.append(lambda: (host.kill(), host.wait()))
    until(lambda: shop.site.status("lead")["sessions"])
    shop.site.send("own", "lead", "From a teammate.", "do")
    assert dsh.sees("> From a teammate.")

    rows = shop.up("--turns", "9", env=bare)
    assert states(rows) == {"lead": "elsewhere", "own": "not-started"}
    assert {row["turns"] for row in rows.values()} == {9}
    down = json.loads(shop.cli("down", "shop", "--json", env=bare).stdout)
    assert (down["elsewhere"], down["node_stopped"]) == (["lead"], False)


def test_each_member_keeps_its_worktree_and_branch_and_a_deleted_one_comes_back(shop):
    bare = without_tmux(shop)
    shop.git("init", "-q")
    shop.git("commit", "-q", "--allow-empty", "-m", "First")
    (inner := shop.folder / "src").mkdir()
    rows = shop.up("a=dsh", "b=dsh", "--worktrees", env=bare, cwd=inner)
    a, b = (shop.folder / ".worktrees" / "shop" / name for name in "ab")
    assert [rows[name]["folder"] for name in "ab"] == [str(a / "src"), str(b / "src")]
    assert shop.git("branch", "--show-current", cwd=a) == "antline/shop/a\n"
    assert shop.git("status", "--porcelain") == ""

    (a / "draft").write_text("Not committed.")
    shop.git("commit", "-q", "--allow-empty", "-m", "By b", cwd=b)
    shop.cli("down", "shop", env=bare)
    shutil.rmtree(b)
    assert shop.up(env=bare) == rows
    assert (a / "draft").read_text() == "Not committed."
    assert shop.git("log", "-1", "--format=%s", cwd=b) == "By b\n"

    shop.cli("agent", "remove", "a")
    assert list(shop.up(env=bare)) == ["b"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["shop"], "no team 'shop'"),
        (["a=dsh"], "a name before its members"),
        (["shop", "a"], "names no host"),
        (["shop", "a=dsh", "b=vim"], "not a host"),
        (["shop", "a=dsh", "b=./codex"], "no program"),
        (["shop", "a=dsh", "A=dsh"], "twice"),
        (["shop", "me=dsh"], "your own name"),
        (["#{shop};", "a=dsh"], "not a usable name"),
        (["shop", "a=dsh", "taken=dsh"], "in the team lab"),
        (["shop", "a=dsh", "--worktrees"], "needs a git repository"),
    ],
)
def test_a_team_that_cannot_start_is_refused_and_nothing_is_saved(shop, arguments, cause):
    shop.site.agent("taken", team="lab")
    assert cause in shop.cli("up", *arguments, check=False).stderr
    assert list(settings.load(shop.site.home.settings).agents) == ["taken"]
    assert not shop.processes()
