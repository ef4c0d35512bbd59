"""A server, and a laptop that accepts no connection, each in a network namespace."""

import socket
import time

import psutil
import pytest

from tests.rigs import fleet
from tests.rigs.claude import ClaudeRig
from tests.rigs.dsh import DshRig
from tests.rigs.network import Network
from tests.rigs.script import answering, send
from tests.rigs.waiting import until

WINDOW_S = 2


@pytest.fixture(scope="module")
def machines(tmp_path_factory):
    with Network(tmp_path_factory.mktemp("net")) as network:
        server = network.machine("server").agent("lily", wake=["ada"])
        laptop = network.machine("laptop").agent("ada", wake=["lily"]).accept_no_connections()
        laptop.set("mesh", host="0.0.0.0", allow=["192.0.2.0/24"])
        fleet.join(laptop, fleet.host(server, address="0.0.0.0"), "laptop")
        yield server, laptop


def test_the_laptop_accepts_no_connection_though_its_node_listens(machines):
    server, laptop = machines
    with laptop.inside():
        socket.create_connection((laptop.address, laptop.port), 5).close()
    with server.inside(), pytest.raises(ConnectionRefusedError):
        socket.create_connection((laptop.address, laptop.port), 5)


def test_dsh_on_the_laptop_asks_claude_code_on_the_server_and_gets_the_answer(machines):
    server, laptop = machines
    with server.inside():
        lily = ClaudeRig(server, "lily").start()
        lily.turn()
        until(lambda: server.status("lily")["wakeable"])
    lily.plans.default = answering("It is 42.")
    with laptop.inside():
        ada = DshRig(laptop, "ada").start()
        until(lambda: fleet.listed(laptop, "lily").get("state") == "idle")
        ada.turn("desk", send("lily", "What is it?", "do", "yes"))
        assert "from:lily" in ada.sees("> It is 42.").news
    assert lily.sees("> What is it?")
    for machine in machines:
        until(lambda machine=machine: machine.log()[0]["question"] == "answered")
        assert not machine.home.peers.exists()


@pytest.mark.parametrize("fault", ["frozen", "cut-off"])
def test_answers_sent_while_the_laptop_is_away_past_the_window_come_once_in_order(machines, fault):
    server, laptop = machines
    asker, worker = f"ann-{fault}", f"bob-{fault}"
    laptop.set("mesh", replay_window_s=WINDOW_S).set("fleet", lease_s=1).agent(asker)
    fleet.acquainted(server.agent(worker, offline="keep"), laptop)
    questions = [laptop.send(asker, worker, f"Q{n}", "do", "yes")["message_id"] for n in range(3)]
    node = psutil.Process(laptop.pid)
    leave, come_back = laptop.cut_off, laptop.plug_in
    if fault == "frozen":
        leave, come_back = node.suspend, node.resume
    leave()
    try:
        answers = [server.send(worker, asker, f"A{n}", ref=id) for n, id in enumerate(questions)]
        stale_at = time.time() + WINDOW_S
        assert [each["state"] for each in answers] == ["stored"] * 3
        until(lambda: time.time() > stale_at)
    finally:
        come_back()
    until(lambda: not server.call("fleet")["stored"])
    assert laptop.inbox(asker) == ["A0", "A1", "A2"]
    assert fleet.row(laptop, answers[-1]["message_id"])["at"] < stale_at  # So it shows its age.
    assert {fleet.row(laptop, each)["question"] for each in questions} == {"answered"}
