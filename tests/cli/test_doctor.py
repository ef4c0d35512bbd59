"""Each trap is named with its fix, and the exit status is 1 where it blocks delivery."""

import asyncio
import http.client
import json
import os
import re
import socket
import sys
import time
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler

import psutil
import pytest
from nacl.signing import SigningKey

from antline import Client
from antline.door.link import Link
from antline.door.request import address
from antline.door.session import Session
from antline.mesh.identity import Peer
from tests.rigs.dsh import DshRig
from tests.rigs.eventually import eventually
from tests.rigs.mock_peer import HANG_UP, MockPeer
from tests.rigs.nats import Nats
from tests.rigs.registry import RegistryServer
from tests.rigs.waiting import missing, until


class Report:
    def __init__(self, site, *options, env=None):
        done = site.cli("doctor", "--json", *options, check=False, env=env)
        self.findings = json.loads(done.stdout)["findings"]
        self.blocking = [each["code"] for each in self.findings if each["level"] == "fail"]
        assert done.returncode == bool(self.blocking)
        assert all(each["fix"] for each in self.findings if each["level"] != "ok")

    def __getitem__(self, code):
        """What it says under a code, or under the name of a check that went well."""
        found = (
            x for x in self.findings if code == (x["check"] if x["code"] == "ok" else x["code"])
        )
        return " ".join(f"{each['text']} {each['fix']}" for each in found)


@pytest.fixture
def ada(site):
    """A node at which nothing blocks delivery."""
    return site.agent("ada", wake=["ada"], offline="keep")


def test_a_healthy_node_passes_every_check(site, new_site):
    there = new_site().agent("lily", offline="keep").start()
    site.agent("ada", wake=["lily"]).knows(there.peer("lily"))
    DshRig(site, "ada").start().turn("desk")
    report = Report(site)
    assert {each["level"] for each in report.findings} == {"ok"}
    checks = "settings node port store keys agents adapters mail alerts peers clock registry nats"
    assert [each["check"] for each in report.findings] == checks.split()
    assert "dsh has 1 session" in report["adapters"]
    assert site.cli("doctor").stdout.endswith("Nothing blocks delivery.\n")


def test_a_loopback_bind_with_remote_peers_blocks_unless_a_proxy_stands_in_front(ada):
    ada.outsider("far", "http://far.invalid:8760/mesh/receive")
    report = Report(ada, "--offline")
    assert report.blocking == ["loopback-bind"]
    assert "far at far.invalid" in report["loopback-bind"]
    assert "mesh.host" in report["loopback-bind"]
    ada.set("mesh", public_url="https://here.invalid")
    assert not Report(ada, "--offline").blocking


def own_address():
    cards = psutil.net_if_addrs().values()
    found = (each.address for card in cards for each in card if each.family == socket.AF_INET)
    return next((x for x in found if not x.startswith("127.")), None) or missing("a network card")


def test_a_source_outside_allow_blocks_until_it_is_listed(ada):
    address = own_address()
    ada.set("mesh", host=address).start()
    connection = http.client.HTTPConnection(address, ada.port)
    connection.request("POST", "/mesh/receive", *ada.outsider("far").request("ada"))
    assert connection.getresponse().status == 403
    report = Report(ada)
    assert report.blocking == ["source-not-allowed"]
    assert f'add "{address}" to mesh.allow' in report["source-not-allowed"]

    ada.outsider("far", f"http://{address}:{ada.port}/mesh/receive")
    assert f"outside mesh.allow: far at {address}" in Report(ada, "--offline")["source-not-allowed"]
    ada.set("mesh", allow=[address])
    assert not Report(ada, "--offline").blocking


async def test_an_empty_wake_list_warns_and_blocks_once_it_holds_mail(site):
    site.agent("ada").start()
    async with Link("test", site.home) as link:
        await Session(link, "desk", cwd=str(site.work), agent="ada").open()
        assert site.call("findings")[0]["level"] == "warn"
        site.outsider("lily").send("ada", action="do")
        report = await asyncio.to_thread(Report, site)
    assert report.blocking == ["empty-wake-list"]
    assert "`antline agent add ada --wake lily`" in report["empty-wake-list"]


def test_a_misspelt_name_in_a_wake_list_is_pointed_out(ada):
    ada.agent("ada", wake=["lilly"]).outsider("lily")
    assert "Did you mean lily?" in Report(ada)["unknown-in-wake-list"]


def test_a_tripped_breaker_blocks_and_only_a_person_is_told_how_to_release_it(site):
    site.agent("ada", wake=["lily"], runaway_limit=1)
    DshRig(site, "ada").start().turn("desk")
    site.outsider("lily").send("ada", action="do")
    site.settled("ada")
    report = Report(site)
    assert report.blocking == ["breaker-tripped"]
    assert "`antline resume ada`" in report["breaker-tripped"]
    site.call("pause")
    for command in ("doctor", "status", "status --json", "--help"):
        done = site.cli(*command.split(), env={"ANTLINE_INSIDE": "ada"}, check=False)
        assert "resume" not in done.stdout + done.stderr
        assert "tripped" in done.stdout or command == "--help"


def test_a_peer_that_signs_with_a_changed_key_blocks_until_it_is_added_again(ada):
    lily = ada.start().outsider("lily")
    lily.key = SigningKey.generate()
    assert lily.send("ada")[0] == 401
    report = Report(ada)
    assert report.blocking == ["key-changed"]
    assert "`antline peer export lily`" in report["key-changed"]
    ada.knows(Peer("lily", None, bytes(lily.key.verify_key)))
    assert not Report(ada).blocking


def test_a_changed_key_in_the_registry_is_found_without_a_sync(ada):
    registry = RegistryServer(ada)
    ada.set("mesh", registry_url=registry.url).outsider("lily")
    for name in ("lily", "ada"):
        registry.publish(name)
    report = Report(ada)
    assert report.blocking == ["key-changed", "key-changed"]
    assert "`antline peer trust lily`" in report["key-changed"]
    assert "`antline register ada`" in report["key-changed"]
    registry.kill()
    assert registry.url in Report(ada)["registry-unreachable"]


def test_an_adapter_that_never_connected_blocks_unless_mail_is_kept(site):
    report = Report(site.agent("ada", wake=["bob"]).agent("bob", wake=["ada"], offline="keep"))
    assert report.blocking == ["no-adapter"]
    assert (
        "for ada, so its mail is refused. Start its host with `antline run" in report["no-adapter"]
    )
    assert "No adapter has ever connected for bob, so its mail is stored" in report["no-adapter"]


def test_a_host_that_has_gone_is_told_from_one_that_never_came_also_after_a_restart(ada):
    with Client("ada", home=ada.home.path, cwd=ada.work):
        assert not Report(ada)["no-adapter"]
    ada.stop()
    assert re.search(r"ada's host, which last connected .+ ago", Report(ada.start())["no-adapter"])


def test_an_agent_that_takes_a_peers_name_is_pointed_out(site, new_site):
    site.knows(new_site().agent("ada").peer("ada"))
    assert "has another key under that name" in site.cli("agent", "add", "ada").stderr
    assert "agents.ada.key_path" in Report(site, "--offline")["name-taken"]
    site.knows(site.peer("ada"))  # As in a vault that the whole fleet shares.
    assert site.cli("agent", "add", "ada").stderr == ""
    assert not Report(site, "--offline")["name-taken"]


def test_a_frozen_host_is_found_stalled_before_any_mail_waits_for_it(ada):
    host = DshRig(ada, "ada").start()
    host.turn("desk")
    psutil.Process(host.host.process.pid).suspend()
    report = Report(ada)
    assert report.blocking == ["adapter-stalled"]
    assert "The dsh adapter of ada has stalled" in report["adapter-stalled"]


async def test_an_adapter_that_answers_but_starts_no_turn_is_found_stalled(ada):
    async with Link("test", ada.start().home) as link:
        desk = Session(link, "desk", on_wake=lambda: link.soon(desk.idle()), cwd=".", agent="ada")
        await desk.open()
        ada.send("ada", "ada", "wake up", "do")
        await eventually(lambda: not ada.status("ada")["wakeable"])
        report = await asyncio.to_thread(Report, ada)
    assert report.blocking == ["adapter-stalled"]
    assert "has not acted on three wakes" in report["adapter-stalled"]


def test_a_host_that_is_set_up_for_another_home_is_pointed_out(ada, new_site):
    new_site().cli("connect", "dsh", env={"HOME": ada.env["HOME"], "USERPROFILE": ada.env["HOME"]})
    assert "`antline connect dsh`" in Report(ada)["stale-set-up"]
    ada.cli("connect", "dsh")
    assert not Report(ada)["stale-set-up"]


def test_each_kind_of_trouble_at_a_peer_is_named(ada, new_site):
    there = new_site().agent("asleep").start()
    key = bytes(SigningKey.generate().verify_key)
    down = MockPeer(ada, HANG_UP)
    ada.knows(there.peer("asleep"), Peer("gone", there.url, key), Peer("down", down.url, key))
    ada.outsider("strict", MockPeer(ada, (403, {})).url)
    ada.outsider("plain", (plain := MockPeer(ada, (404, b"no such route"))).url)
    (ada.home.peers / "broken").mkdir()
    (ada.home.peers / "broken" / "identity.yaml").write_text("[")
    report = Report(ada)
    blocking = ["bad-identity", "peer-gone", "peer-unreachable", "source-not-allowed"]
    assert sorted(report.blocking) == blocking
    assert "asleep takes no mail" in report["peer-offline"]
    assert not any("plain" in each["text"] for each in report.findings)
    assert [path for path, *_ in plain.requests] == ["/mesh/health"]


def test_clock_skew_warns_and_blocks_past_the_replay_window(ada):
    health = {"agents": [{"name": "fast", "deliverable": True}], "time": time.time() + 100}
    ada.outsider("fast", MockPeer(ada, (200, health)).url)
    report = Report(ada)
    assert not report.blocking and re.search(r"fast is \d+ s ahead", report["clock-skew"])

    ada.outsider("mute").send("ada", at=time.time() - 1000)
    report = Report(ada)
    assert report.blocking == ["clock-skew"]
    assert "s from the recipient's clock" in report["clock-skew"]


def test_the_clock_of_a_peer_that_is_not_antline_is_read_from_its_date_header(ada, monkeypatch):
    an_hour_ago = formatdate(time.time() - 3600, usegmt=True)
    monkeypatch.setattr(BaseHTTPRequestHandler, "date_time_string", lambda _: an_hour_ago)
    ada.outsider("slow", MockPeer(ada, (404, b"")).url)
    report = Report(ada)
    assert report.blocking == ["clock-skew"]
    assert "slow is 60 min behind" in report["clock-skew"]


def test_nats_is_checked(ada):
    with Nats(ada.folder / "nats") as server:
        assert server.url in Report(ada.set("fleet", nats_url=server.url))["nats"]
    until(lambda: not ada.call("status")["fleet"]["connected"])
    assert Report(ada).blocking == ["nats-unreachable"]


def test_a_taken_port_is_named_whether_or_not_a_node_runs(ada):
    with socket.create_server(("127.0.0.1", ada.port)):
        assert Report(ada).blocking == ["port-unavailable"]
        ada.stop()
        assert Report(ada).blocking == ["stopped", "port-unavailable"]


@pytest.mark.parametrize(
    ("file", "code"),
    [("antline.toml", "bad-settings"), ("store.db", "store-damaged"), ("keys/ada.pem", "bad-key")],
)
def test_it_names_the_file_that_keeps_the_node_from_starting(ada, file, code):
    (path := ada.home.path / file).write_bytes(junk := b"not what it should be" * 100)
    report = Report(ada)
    assert sorted(report.blocking) == sorted([code, "no-node"])
    assert str(path) in report[code]
    assert path.read_bytes() == junk


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such modes")
def test_a_key_that_others_can_read_or_that_was_replaced_is_pointed_out(ada):
    ada.agent("bob", offline="keep").start()
    os.replace(ada.home.keys / "bob.pem", key := ada.home.keys / "ada.pem")
    key.chmod(0o644)
    report = Report(ada)
    assert f'`chmod 600 "{key}"`' in report["permissions"]
    assert "signs with the old one" in report["key-changed"]
    assert "bob's key" in report["key-missing"]
    assert not (ada.home.keys / "bob.pem").exists()


def test_another_program_on_a_dead_nodes_port_is_not_taken_for_a_stalled_node(ada):
    port = address(ada.start().home).port
    ada.kill()
    with socket.create_server(("127.0.0.1", port)):
        report = Report(ada)
    assert report.blocking == []
    assert f"runs as process {ada.pid}" in report["node"]
