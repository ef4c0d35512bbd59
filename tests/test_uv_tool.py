"""The commands of docs/installing.md, with the real `uv tool`."""

import json
import os
import shutil
import subprocess
import sys

import psutil
import pytest

from antline.demo.dsh import Dsh
from antline.hosts.launch import find_program
from antline.version import VERSION
from tests.rigs.claude import ClaudeRig
from tests.rigs.dsh import DshRig
from tests.rigs.installs import CHECKOUT, unpack_first_release
from tests.rigs.site import has_ended
from tests.rigs.waiting import until

pytestmark = pytest.mark.timeout(900)


class Tool:
    def __init__(self, site):
        self.site = site
        self.programs = site.folder / "bin"

    def uv(self, *arguments, cwd=CHECKOUT):
        folders = {"UV_TOOL_DIR": self.site.folder / "tools", "UV_TOOL_BIN_DIR": self.programs}
        env = os.environ | {"UV_PYTHON": sys.executable} | {k: str(v) for k, v in folders.items()}
        subprocess.run([find_program("uv"), "tool", *arguments], cwd=cwd, env=env, check=True)

    def __call__(self, *arguments, env=None):
        command = [shutil.which("antline", path=self.programs), *arguments, "--json"]
        options = {"env": env or self.site.env, "cwd": self.site.work}
        return json.loads(subprocess.check_output(command, **options))


@pytest.fixture
def antline(site):
    return Tool(site)


def test_it_is_installed_upgraded_under_a_running_node_and_removed(site, antline):
    antline.uv("install", ".", cwd=unpack_first_release(site.folder / "old"))
    antline("agent", "add", "ada", "--offline", "keep")
    antline("send", "--as", "ada", "ada", "from before")
    old = antline("status")
    assert old["version"] == "0.1.0"

    antline.uv("install", "--reinstall-package", "antline", ".")
    new = antline("status")
    assert (new["version"], new["pid"] != old["pid"]) == (VERSION, True)
    assert [mail["body"] for mail in antline("inbox", "ada")] == ["from before"]

    node = psutil.Process(new["pid"])
    antline("stop")
    antline.uv("uninstall", "antline")
    until(lambda: has_ended(node))
    assert not shutil.which("antline", path=antline.programs)


def test_connected_hosts_still_work_once_it_is_uninstalled(site, antline):
    claude, dsh = ClaudeRig(site), DshRig(site)
    antline.uv("install", ".[mcp]")
    antline("connect", "claude", env=claude.env)
    antline("connect", "dsh", env=dsh.env)
    antline.uv("uninstall", "antline")

    last = claude.start().turn(claude.shell("echo still here"), "Done.")[-1]
    assert "still here" in last.results[0]
    dsh.host = Dsh(dsh.argv, dsh.cwd, dsh.env)  # The rig's own start waits for a node.
    assert dsh.turn("desk", "Done.")
    assert not site.home.door.exists()
