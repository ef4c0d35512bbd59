"""The mesh port of a real node."""

import json
import socket
import subprocess
import sys
import time
import uuid
from contextlib import ExitStack

import psutil
import pytest

from antline.door.start import COMMAND
from antline.mesh.listener import MAX_CONNECTIONS
from tests.rigs.site import Outsider
from tests.rigs.waiting import is_listening, missing, program, until


@pytest.fixture
def hermes(site):
    return site.agent("ada", offline="keep").start().outsider("hermes")


def raw(body, headers):
    lines = ["POST /mesh/receive HTTP/1.1", "Host: x", *(f"{k}: {v}" for k, v in headers.items())]
    return "\r\n".join([*lines, "", ""]).encode() + body


def exchange(site, data):
    with socket.create_connection(("127.0.0.1", site.port), timeout=30) as connection:
        connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)
        return connection.makefile("rb").read()


def test_bad_requests_get_their_status_and_nothing_is_stored(site, hermes):
    forger, stranger = Outsider("hermes", site), Outsider("nobody", site)
    good, headers = hermes.request("ada")
    text = json.loads(good)["text"]
    cases = [
        (413, hermes.request("ada", "x" * 262_144)),
        (400, hermes.signed(b"{not json")),
        (400, hermes.signed(b"")),
        (400, hermes.signed(b"\xff\xfe")),
        (400, hermes.signed(b'{"text": 7}')),
        (400, hermes.signed(b'{"x":' + b"[" * 200_000)),
        (400, hermes.request("ada", "half a character: \ud83d")),
        (400, hermes.request("ada", ID="again")),
        (400, forger.request("ada", action="explode")),
        (401, forger.request("ada")),
        (401, stranger.request("ada")),
        (401, (good, {})),
        (401, (good, {**headers, "X-Mesh-Signature": "\xe9!"})),
        (401, (good, {**headers, "X-Mesh-Timestamp": str(time.time() + 1)})),
        (401, (good.replace(b"hello", b"jello"), headers)),
        (401, hermes.signed(json.dumps({"from": "ada", "text": text}).encode())),
        (401, hermes.request("ada", at=time.time() - 310)),
        (401, hermes.request("ada", at=time.time() + 310, timeless=True)),
        (401, hermes.request("ada", at="nan")),
        (401, hermes.request("ada", at="soon")),
        (401, hermes.request("nobody", at=0)),
        (404, hermes.request("nobody")),
    ]
    answers = [hermes.post(request) for _, request in cases]
    assert [status for status, _ in answers] == [status for status, _ in cases]
    assert all(body["reason"] for _, body in answers)
    assert site.sql("SELECT count(*) FROM messages") == [(0,)]
    assert hermes.post((good, headers))[0] == 202


def test_a_size_is_refused_before_the_body_is_sent_or_as_soon_as_it_is_passed(site, hermes):
    assert b" 413 " in exchange(site, raw(b"", {"Content-Length": 10**12}))
    chunks = b"10000\r\n%b\r\n" % (b"x" * 0x10000) * 5
    assert b" 413 " in exchange(site, raw(chunks, {"Transfer-Encoding": "chunked"}))
    assert b" 431 " in exchange(site, b"POST /mesh/receive HTTP/1.1\r\nX: " + b"x" * 600_000)
    assert b" 400 " in exchange(site, b"\x16\x03\x01 a TLS hello")


def test_pipelined_and_chunked_requests_are_answered_in_order(site, hermes):
    data = b""
    for number in range(20):
        body, headers = hermes.request("ada", f"m{number}", id=f"id{number}")
        chunked = b"%x\r\n%b\r\n0\r\n\r\n" % (len(body), body)
        data += raw(chunked, {**headers, "Transfer-Encoding": "chunked"})
    assert exchange(site, data).count(b"202 Accepted") == 20
    assert site.inbox("ada") == [f"m{number}" for number in range(20)]


def test_an_offer_to_upgrade_the_protocol_is_passed_over(site, hermes):
    body, headers = hermes.request("ada")
    offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c"}
    assert [hermes.post((body, headers | offer))[0] for _ in range(2)] == [202, 200]


def test_a_request_target_may_be_a_whole_url(site, hermes):
    assert site.http("POST", f"{site.url}?via=proxy", *hermes.request("ada"))[0] == 202
    assert site.http("GET", f"http://127.0.0.1:{site.port}")[0] == 404


@pytest.mark.parametrize(("version", "first"), [(b"1.1", b"100"), (b"1.0", b"202")])
def test_only_http_1_1_is_told_to_continue(site, hermes, version, first):
    body, headers = hermes.request("ada")
    request = raw(body, headers | {"Content-Length": len(body), "Expect": "100-continue"})
    assert exchange(site, request.replace(b"1.1", version, 1)).split()[1] == first


def test_the_port_serves_the_mesh_and_nothing_else(site, hermes):
    for method, path in [("GET", "/"), ("POST", "/api/status"), ("GET", "/mesh/receive")]:
        assert site.http(method, path)[0] == 404


def test_health_says_who_can_take_mail_and_nothing_private(site):
    site.agent("ada", wake=["secret-friend"]).start()
    assert site.http("GET", "/mesh/health")[0] == 503
    site.agent("bob", offline="keep")
    status, body = site.http("GET", "/mesh/health")
    expected = [{"name": "ada", "deliverable": False}, {"name": "bob", "deliverable": True}]
    assert (status, body["agents"]) == (200, expected)
    assert set(body) == {"status", "agents", "time"}


def test_the_port_is_open_only_while_there_is_an_agent(site):
    site.start()
    assert not is_listening(site.port)
    site.cli("agent", "add", "ada")
    assert is_listening(site.port)
    site.cli("agent", "remove", "ada")
    assert not is_listening(site.port)


def test_stalled_requests_are_bounded_dropped_and_keep_no_good_peer_out(site, hermes):
    node = psutil.Process(site.pid)
    with ExitStack() as stalled:
        for _ in range(2 * MAX_CONNECTIONS):
            connection = stalled.enter_context(socket.create_connection(("127.0.0.1", site.port)))
            connection.sendall(raw(b"x" * 250_000, {"Content-Length": 260_000}))
        assert hermes.send("ada")[0] == 202
        assert len(node.net_connections()) < MAX_CONNECTIONS + 10
        assert node.memory_info().rss < 150 * 2**20
        until(lambda: len(node.net_connections()) < 10)


def test_a_flood_of_forgeries_fills_neither_memory_nor_the_log(site, hermes):
    body, headers = Outsider("hermes", site).request("ada")
    flood = raw(body, {**headers, "Content-Length": len(body)}) * 100
    log_size = site.home.log.stat().st_size
    for _ in range(50):
        assert exchange(site, flood).count(b" 401 ") == 100
        assert hermes.send("ada")[0] == 202
    assert site.home.log.stat().st_size == log_size
    assert len(site.call("status")["refusals"]) <= 50


@pytest.fixture
def two_networks():
    """Run commands on a server with one link to a client that has two addresses."""
    if sys.platform != "linux":
        pytest.skip("network namespaces are Linux's")
    ip = program("ip")
    server, client = (f"antline-{uuid.uuid4().hex[:8]}" for _ in range(2))
    with ExitStack() as undo:
        for name in (server, client):
            if subprocess.run([ip, "netns", "add", name], capture_output=True).returncode:
                missing("the right to make network namespaces")
            undo.callback(subprocess.run, [ip, "netns", "delete", name])
        for command in (
            f"-n {server} link add wire type veth peer name wire netns {client}",
            f"-n {server} address add 192.0.2.1/24 dev wire",
            f"-n {client} address add 192.0.2.2/24 dev wire",
            f"-n {client} address add 192.0.2.3/24 dev wire",
            f"-n {server} link set lo up",
            f"-n {server} link set wire up",
            f"-n {client} link set wire up",
        ):
            subprocess.run([ip, *command.split()], check=True)
        yield [ip, "netns", "exec", server], [ip, "netns", "exec", client]


def test_allow_admits_one_source_and_refuses_another_before_its_body(site, two_networks):
    on_server, on_client = two_networks
    site.set("mesh", host="0.0.0.0", allow=["192.0.2.2/32"]).agent("ada", offline="keep")
    body, headers = site.outsider("hermes").request("ada")
    request = raw(body, {**headers, "Content-Length": len(body)})

    def status_line(source, data):
        script = (
            f"import socket; s = socket.create_connection(('192.0.2.1', {site.port}), 20, "
            f"({source!r}, 0)); s.sendall({data!r}); print(s.recv(12).decode())"
        )
        return subprocess.check_output(
            [*on_client, sys.executable, "-c", script], text=True
        ).strip()

    with subprocess.Popen(
        [*on_server, *COMMAND, "serve"], env=site.env, stdout=subprocess.PIPE
    ) as node:
        try:
            assert b"Serving" in node.stdout.readline()
            assert status_line("192.0.2.3", request.removesuffix(body)) == "HTTP/1.1 403"
            assert status_line("192.0.2.2", request) == "HTTP/1.1 202"
        finally:
            node.terminate()
