"""Starting and stopping, the door, and settings that change while the node runs."""

import http.client
import socket
import stat
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from antline.door.request import address
from antline.door.start import is_running
from tests.rigs.waiting import is_listening, until


def nodes_of(site):
    found = psutil.process_iter(["cmdline", "cwd"])
    return [
        p
        for p in found
        if "--on-demand" in (p.info["cmdline"] or ()) and p.info["cwd"] == str(site.home.path)
    ]


def test_clients_that_start_at_once_get_one_node(site):
    with ThreadPoolExecutor(6) as pool:
        pids = set(pool.map(lambda _: site.json("status")["pid"], range(6)))
    assert pids == {node.pid for node in nodes_of(site)} == {site.pid}
    assert "already running" in site.cli("serve", check=False).stderr
    site.stop()
    assert site.json("status") == {"running": False}
    assert not is_running(site.home)


def test_a_taken_port_ends_serve_but_leaves_a_node_on_demand_its_local_work(site):
    site.agent("ada").agent("bob", offline="keep")
    with socket.create_server(("127.0.0.1", site.port)):
        refused = site.cli("serve", check=False)
        assert refused.returncode == 1
        assert f"Cannot listen on 127.0.0.1:{site.port}" in refused.stderr
        assert site.json("send", "--as", "ada", "bob", "hello")["state"] == "stored"
        assert f"127.0.0.1:{site.port}" in site.json("status")["problems"][0]
        assert "no peer can reach it" in site.cli("serve", "--background").stderr
    until(lambda: is_listening(site.port))  # With nobody asking the node anything.
    assert site.json("status")["problems"] == []


def test_broken_settings_are_named_and_leave_a_running_node_as_it_was(site):
    site.agent("ada", offline="keep").start()
    site.home.settings.write_text("[agents.ada]\nwak = []\n")
    assert "agents.ada: unknown key `wak`" in site.json("status")["problems"][0]
    assert site.outsider("hermes").send("ada")[0] == 202
    site.stop()
    assert "agents.ada: unknown key `wak`" in site.cli("log", check=False).stderr


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"Authorization": "Bearer wrong"}, 401),
        ({"Host": "rebound.test"}, 403),
        ({"Origin": "http://elsewhere.test"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_the_door_checks_token_host_and_origin(site, headers, status):
    door = address(site.start().home)
    connection = http.client.HTTPConnection("127.0.0.1", door.port)
    connection.request(
        "POST", "/api/status", b"{}", {"Authorization": f"Bearer {door.token}", **headers}
    )
    assert connection.getresponse().status == status


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no mode bits")
def test_all_that_is_in_the_home_is_owner_only(site):
    site.cli("agent", "add", "ada", "--offline", "keep")
    site.start().outsider("hermes").send("ada")
    paths = [site.home.path, *site.home.path.rglob("*")]
    assert site.home.keys / "ada.pem" in paths
    assert [path.name for path in paths if stat.S_IMODE(path.stat().st_mode) & 0o077] == []
