"""Two installs of antline share a home. The newer one's node runs."""

import itertools
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.client import HTTPException

import psutil
import pytest

from antline.door.start import is_running
from antline.version import VERSION
from tests.rigs.installs import CHECKOUT, first_release, this_code_as
from tests.rigs.mock_peer import STALL, MockPeer
from tests.rigs.site import has_ended
from tests.rigs.waiting import until


@pytest.fixture
def older(site):
    return this_code_as("0.1.9", site.folder / "older")


def node_after(site, install=None):
    return site.json("status", env=install)["pid"]


@pytest.mark.skipif(sys.platform == "win32", reason="It needs git, which our Wine lacks")
def test_an_upgrade_takes_over_from_the_first_release_with_nothing_lost(site):
    old = first_release(site.folder / "old")
    site.agent("ada", offline="keep").agent("echo", wake=["ada"]).agent("idle")
    node = psutil.Process(node_after(site, old))
    script = [sys.executable, CHECKOUT / "examples" / "echo.py"]
    echo = subprocess.Popen(script, env=site.env | old | {"ANTLINE_AGENT": "echo"}, cwd=site.work)
    site.cleanups.append(lambda: (echo.kill(), echo.wait()))
    until(lambda: site.status("echo")["wakeable"])
    site.call("pause", agent="idle")
    site.cli("trace", "leave", "plan", "Mine", "--claim", "--as", "ada", env=old)

    hermes, acknowledged = site.outsider("hermes"), []
    with ThreadPoolExecutor() as pool:
        upgrade = pool.submit(site.json, "status")
        for body in itertools.takewhile(lambda _: not upgrade.done(), map(str, itertools.count())):
            with suppress(OSError, HTTPException):  # The port is shut for a moment.
                if hermes.send("ada", body)[0] == 202:
                    acknowledged.append(body)
    status = upgrade.result()

    assert (status["version"], status["pid"] != node.pid) == (VERSION, True)
    until(lambda: has_ended(node))
    assert acknowledged
    assert set(acknowledged) <= set(site.inbox("ada"))
    assert site.status("idle")["paused"]
    assert "Mine" in site.cli("trace", "read").stdout
    until(lambda: site.status("echo")["wakeable"])  # Its old adapter has found the new node.
    assert site.send("ada", "echo", "still there?", "do", "yes", wait=30)["reply"]
    assert node_after(site, old) == status["pid"]


def test_a_send_that_is_under_way_ends_before_the_node_hands_over(site, older):
    peer = MockPeer(site, STALL, (202, {"status": "accepted"}))  # Only its second try gets through.
    site.agent("ada").outsider("slow", peer.url)
    first = node_after(site, older)
    with ThreadPoolExecutor() as pool:
        sending = pool.submit(site.send, "ada", "slow", "hello")
        until(lambda: peer.requests)
        assert node_after(site) != first
    assert sending.result()["state"] == "delivered"
    assert [message["state"] for message in site.log()] == ["delivered"]


def test_only_a_higher_version_takes_over(site, older):
    first = node_after(site, older)
    with ThreadPoolExecutor() as pool:
        (second,) = set(pool.map(lambda _: node_after(site), range(3)))
    assert second != first
    equal = this_code_as(VERSION, site.folder / "equal")
    assert [node_after(site, each) for each in (older, equal, None)] == [second] * 3
    assert not site.home.stopped.exists()


def test_an_install_that_was_replaced_under_the_same_version_takes_over_once(site):
    install = this_code_as(VERSION, site.folder / "install")
    first = node_after(site, install)
    this_code_as(VERSION, site.folder / "install")
    assert first != node_after(site, install) == node_after(site, install)


def test_serve_in_the_foreground_takes_over_too(site, older):
    first = psutil.Process(node_after(site, older))
    site.start()
    until(lambda: has_ended(first) and is_running(site.home))
    assert "--on-demand" not in psutil.Process(site.pid).cmdline()


def test_an_older_node_that_must_stay_keeps_working_and_doctor_says_so(site, older):
    first = node_after(site.agent("ada", wake=["ada"], offline="keep"), older)
    findings = site.json("doctor", env={"ANTLINE_INSIDE": "ada"}, check=False)["findings"]
    assert [x["code"] for x in findings if x["check"] == "node"] == ["node-outdated"]
    site.home.settings.write_text("[broken")  # With these, no new node could start.
    assert node_after(site) == first
