"""Sending, to real nodes and to peers that misbehave."""

import asyncio
import json
import ssl
import subprocess
import time

import pytest

from antline import AsyncClient
from antline.door.start import COMMAND
from antline.errors import InvalidInput
from antline.mesh.identity import Peer
from tests.rigs.mock_peer import HANG_UP, STALL, MockPeer
from tests.rigs.waiting import free_port, until

ACCEPTED = 202, {"status": "accepted"}
DSH_DUPLICATE = 200, {"status": "ok", "delivered": False, "code": "duplicate"}


@pytest.fixture
def here(site):
    return site.agent("lily").start()


@pytest.fixture
def there(here, new_site):
    there = new_site().set("mesh", durable_route="ada@example.test").agent("ada").start()
    here.knows(there.peer("ada"))
    return there.knows(here.peer("lily"))


def mock(site, *answers, **options):
    peer = MockPeer(site, *answers, **options)
    site.knows(Peer("mock", peer.url, None))
    return peer


def test_each_way_of_failing_has_its_own_status_and_cause(here, there):
    here.agent("impostor").knows(Peer("dead", f"http://127.0.0.1:{free_port()}/", None))
    there.knows(Peer("impostor", None, here.peer("lily").public_key))
    here.knows(Peer("moved", there.url, None))
    cases = [
        ("lily", "ada", "unreachable", "ada has no live session. Durable route: ada@example.test"),
        ("lily", "adda", "unknown-peer", "Near names: ada"),
        ("lily", "moved", "unknown-peer", "the recipient's node has no agent moved"),
        ("impostor", "ada", "unauthorized", "match the recipient's key for impostor"),
        ("lily", "dead", "unreachable", "nothing answered at"),
        ("nobody", "ada", "not-configured", "no agent 'nobody'"),
    ]
    for sender, to, status, cause in cases:
        done = here.cli("send", "--as", sender, to, "hello", "--json", check=False)
        result = json.loads(done.stdout)
        assert (done.returncode, result["state"], result["status"]) == (1, "error", status)
        assert cause in result["detail"]
        assert "may have arrived" not in result["detail"]
        assert len(done.stderr.splitlines()) == 1
    assert there.log() == []
    assert {each["state"] for each in here.log()} == {"failed"}


def test_a_full_inbox_and_an_oversized_message_are_refused_locally_and_remotely(here, there):
    for site, name in ((there, "ada"), (here, "bob")):
        site.agent(name, offline="keep", max_pending=1)
        assert here.send("lily", name, "x" * 300_000)["status"] == "too-large"
        assert [here.send("lily", name, "hi")["status"] for _ in range(2)] == [
            "stored",
            "inbox-full",
        ]


def test_a_ref_that_names_no_message_is_sent_and_pointed_out(here, there):
    there.agent("ada", offline="keep")
    first = here.send("lily", "ada", "one", ref="mistyped")
    assert first["state"] == "stored"
    assert "has no message mistyped" in first["detail"]
    assert "no message" not in here.send("lily", "ada", "two", ref=first["message_id"])["detail"]


def test_a_wait_for_a_reply_that_was_not_asked_for_says_so(here, there):
    there.agent("ada", offline="keep")
    assert "With reply:no, none is owed" in here.send("lily", "ada", "hi", wait=0.01)["detail"]


def test_an_end_closes_its_own_id_and_not_its_ref(here, there):
    here.agent("lily", offline="keep")
    there.agent("ada", offline="keep")
    question = here.send("lily", "ada", "well?", reply="yes")["message_id"]
    end = there.send("ada", "lily", "done", reply="end", ref=question)["message_id"]
    assert here.send("lily", "ada", "thanks", ref=end)["status"] == "thread-closed"
    assert there.send("ada", "lily", "one more thing", ref=end)["status"] == "thread-closed"
    assert there.send("ada", "lily", "also", ref=question)["state"] == "stored"
    assert [each["body"] for each in here.json("thread", end)] == ["well?", "done", "also"]


@pytest.mark.parametrize(
    ("answers", "attempts", "status"),
    [
        ([(502, b"Bad Gateway"), HANG_UP, ACCEPTED], 3, "delivered"),
        ([HANG_UP, (200, {"status": "duplicate"})], 2, "delivered"),
        ([(502, b"")], 3, "unconfirmed"),
        ([(503, {"status": "busy"}), ACCEPTED], 1, "http-503"),
        ([(429, {"code": "cap"}), DSH_DUPLICATE], 1, "inbox-full"),
        ([HANG_UP, DSH_DUPLICATE], 2, "unconfirmed"),
        ([(200, {"status": "ok", "note": "not-addressed-to-me"})], 1, "dropped"),
        ([(200, b"<html>" + b"x" * 5_000_000)], 1, "unconfirmed"),
        ([(307, b"", {"Location": "/elsewhere"}), ACCEPTED], 1, "http-307"),
    ],
)
def test_only_faults_without_a_cause_are_retried_and_with_the_same_bytes(
    here, answers, attempts, status
):
    peer = mock(here, *answers)
    assert here.send("lily", "mock", "hello")["status"] == status
    assert len(peer.requests) == attempts
    assert len({body for _, _, body in peer.requests}) == 1


async def test_sends_that_are_made_together_arrive_in_order_on_a_slow_link(here):
    taken = []

    def slower_for_earlier_mail(body):
        number = int(json.loads(body)["text"].split()[-1])
        time.sleep((8 - number) / 100)
        taken.append(number)
        return ACCEPTED

    mock(here, slower_for_earlier_mail)
    async with AsyncClient("lily", home=here.home.path, cwd=here.work) as lily:
        await asyncio.gather(*(lily.send("mock", str(number)) for number in range(8)))
    assert taken == list(range(8))


def test_a_stalled_peer_uses_up_the_budget_and_the_message_may_have_arrived(here):
    peer = mock(here, STALL)
    result = here.send("lily", "mock", "hello")
    assert (result["state"], result["status"], len(peer.requests)) == ("error", "unconfirmed", 3)
    assert "may have arrived" in result["detail"]


def test_a_send_that_the_node_did_not_live_to_finish_is_not_called_delivered(here):
    peer = mock(here, STALL)
    command = [*COMMAND, "send", "--as", "lily", "mock", "hello"]
    with subprocess.Popen(command, env=here.env, stderr=subprocess.PIPE) as send:
        until(lambda: peer.requests and here.log())
        here.kill()
        assert b"may or may not" in send.communicate()[1]
    assert [each["state"] for each in here.start().log()] == ["unconfirmed"]


def test_https_is_verified_and_loopback_never_goes_through_a_proxy(site, certificate):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate)
    peer, proxy = mock(site, ACCEPTED, tls=tls), MockPeer(site, ACCEPTED)
    site.env |= {"https_proxy": proxy.origin, "http_proxy": proxy.origin}
    assert "certificate" in site.agent("lily").start().send("lily", "mock", "hello")["detail"]
    site.stop()
    site.env["SSL_CERT_FILE"] = str(certificate)
    assert site.start().send("lily", "mock", "hello")["state"] == "delivered"
    assert (len(peer.requests), proxy.requests) == (1, [])


def test_a_broadcast_goes_once_to_each_url_and_has_a_result_for_each_peer(here, there):
    there.agent("bob", offline="keep")
    here.agent("local", offline="keep").knows(there.peer("bob"))
    peer = mock(here, (400, {"status": "bad request"}))
    here.knows(Peer("mock2", peer.url, None))
    result = here.send("lily", "*", "all hands")
    states = {each["to"]: each["status"] for each in result["results"]}
    refused = {"ada": "unreachable", "mock": "http-400", "mock2": "http-400"}
    assert states == {**refused, "bob": "stored", "local": "stored"}
    assert "Refused: " in result["detail"]
    assert len(peer.requests) == 1
    assert there.inbox("bob") == here.inbox("local") == ["all hands"]


def waiting_command(site):
    command = [*COMMAND, "send", "--as", "lily", "ada", "well?", "--reply", "yes", "--wait", "60"]
    return subprocess.Popen([*command, "--json"], env=site.env, stdout=subprocess.PIPE)


def test_the_command_waits_for_a_reply_and_only_from_the_peer_it_asked(here, there):
    there.agent("ada", offline="keep")
    here.agent("lily", offline="keep").agent("eve")
    with waiting_command(here) as send:
        (question,) = until(lambda: there.call("inbox", agent="ada"))
        here.send("eve", "lily", "forged", ref=question["id"])
        assert there.send("ada", "lily", "yes", ref=question["id"])["reason"] == "awaited"
        assert json.loads(send.communicate()[0])["reply"]["body"] == "yes"
    assert here.inbox("lily") == ["forged"]


def test_a_reply_is_not_lost_with_a_command_that_was_killed_while_it_waited(here, there):
    there.agent("ada", offline="keep")
    with waiting_command(here) as send:
        (question,) = until(lambda: there.call("inbox", agent="ada"))
        send.kill()
    assert there.send("ada", "lily", "yes", ref=question["id"])["state"] != "error"
    assert here.inbox("lily") == ["yes"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"message": " "}, "message is empty"),
        ({"ref": "a][action:do"}, "ref must be"),
        ({"action": "please"}, r"Call mesh_send\(agent: string, message: string, action: do\|info"),
        ({"wait": 601}, "<= 600"),
        ({"urgent": True}, "unknown field `urgent`"),
        ({"agent": "*", "wait": 1}, "broadcast takes neither"),
    ],
)
def test_wrong_arguments_are_refused_with_what_to_do(here, arguments, cause):
    call = {"agent": "lily", "message": "hello", "action": "do", "reply": "no", **arguments}
    with pytest.raises(InvalidInput, match=cause):
        here.tool("mesh_send", "lily", **call)
