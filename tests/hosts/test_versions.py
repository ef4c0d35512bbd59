"""`run` and `doctor` name a host that is too old."""

import os
import sys

import pytest

from antline.hosts.launch import find_program
from antline.hosts.versions import OLDEST, fault, version_of
from tests.rigs.install import PROGRAMS, TOOLS
from tests.rigs.waiting import missing

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="The stand-ins are shell scripts.")
TOO_OLD = {"dsh": "0.1.4-rc.1", "claude": "2.1.99 (Claude Code)", "codex": "codex-cli 0.160.1"}
TOO_OLD |= {"pi": "0.73.1", "opencode": "1.19.5", "qwen": "0.23.0"}


def stand_in(site, host, says):
    """A wrapper, which stays the same when its host is updated. It notes each call."""
    program = site.folder / host
    program.write_text('#!/bin/sh\necho "$1" >> "$0.calls"\ncat "$0.says"\n')
    program.chmod(0o755)
    program.with_suffix(".says").write_text(says)
    return program


def calls(program):
    return program.with_suffix(".calls").read_text().split()


@pytest.mark.parametrize("host", OLDEST)
def test_the_real_hosts_version_is_read_and_will_do(site, host, monkeypatch):
    program = find_program("dsh") if host == "dsh" else PROGRAMS / host
    if not os.path.exists(program):
        missing(host)
    for name in list(os.environ):
        monkeypatch.delenv(name)
    for name, value in (site.env | {"PATH": f"{TOOLS}{os.pathsep}{site.env['PATH']}"}).items():
        monkeypatch.setenv(name, value)
    assert (version := version_of(str(program)))
    assert fault(host, version) is None


@pytest.mark.parametrize("host", OLDEST)
def test_run_starts_no_host_that_is_too_old(site, host):
    program = stand_in(site, host, TOO_OLD[host])
    done = site.cli("run", "ada", "--", program, check=False)
    assert done.returncode
    assert f"needs {OLDEST[host]} or later" in done.stderr
    assert calls(program) == ["--version"]


def test_run_sees_an_update_and_then_asks_no_more(site):
    program = stand_in(site, "claude", TOO_OLD["claude"])
    assert site.cli("run", "ada", "--", program, check=False).returncode
    program.with_suffix(".says").write_text("Now using node v1.2.3\n2.1.1000 (Claude Code)")
    for _ in range(2):
        site.cli("run", "ada", "--", program)
    assert calls(program) == ["--version", "--version", "--plugin-dir", "--plugin-dir"]


@pytest.mark.parametrize("says", ["", "0.0.0"])
def test_a_host_that_names_no_release_is_run(site, says):
    site.cli("run", "ada", "--", program := stand_in(site, "claude", says))
    assert calls(program) == ["--version", "--plugin-dir"]


@pytest.mark.parametrize("used_by", ["run", "connect", None])
def test_doctor_names_an_old_host_that_is_in_use_until_it_is_updated(site, used_by):
    program = stand_in(site, "codex", TOO_OLD["codex"])
    site.env["PATH"] = f"{site.folder}{os.pathsep}{site.env['PATH']}"
    if used_by == "run":
        site.cli("run", "ada", "--", "codex", check=False)
    elif used_by == "connect":
        site.cli("connect", "codex")

    def old_hosts():
        findings = site.json("doctor", "--offline", check=False)["findings"]
        return [each["text"] for each in findings if each["code"] == "old-host"]

    assert old_hosts() == ([fault("codex", "0.160.1")] if used_by else [])
    program.with_suffix(".says").write_text(OLDEST["codex"])
    assert old_hosts() == []
