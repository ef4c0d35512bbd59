"""Two nodes write to each other while they and NATS are killed, frozen and cut off at random.

ANTLINE_FLEET_ROUNDS=30 makes the long run, and ANTLINE_SEED another one.
"""

import itertools
import os
import random
import threading
import time
from collections import Counter
from contextlib import suppress

import psutil
import pytest

from antline.errors import AntlineError
from tests.rigs import fleet
from tests.rigs.field import BareHost
from tests.rigs.nats import Nats
from tests.rigs.network import Network
from tests.rigs.waiting import until

ROUNDS = int(os.environ.get("ANTLINE_FLEET_ROUNDS", "2"))
SEED = int(os.environ.get("ANTLINE_SEED", "1"))
MOST = 2000 * ROUNDS  # Sends by one writer.
SIDES = "east", "west"
pytestmark = pytest.mark.timeout(180 + 20 * ROUNDS)


def hosted(network, nodes):
    """Returns each machine with a server, and how to kill and to restart that."""
    host = network.machine("host")
    fleet.host(host, address=host.address)
    for name, node in nodes.items():
        fleet.join(node, host, name)

    def kill():
        host.kill()
        fleet.kill_server(host)

    return [(host, kill, host.start)]


def cluster(network, nodes):
    machines = [network.machine(f"nats{number}") for number in range(3)]
    routes, servers = [f"nats://{each.address}:6222" for each in machines], []
    for machine in machines:
        peers = {"name": "test", "listen": f"{machine.address}:6222", "routes": routes}
        config = {"listen": "0.0.0.0:4222", "server_name": machine.folder.name, "cluster": peers}
        server = Nats(machine.folder / "nats", new=True, port=4222, **config)
        machine.cleanups.append(server.kill)
        servers.append((machine, server.kill, machine.inside()(server.start)))
        servers[-1][2]()
    url = ",".join(f"nats://{each.address}:4222" for each in machines)
    for name, node in nodes.items():
        node.set("fleet", nats_url=url, name=name, mail=True).start()
    return servers


def faults_of(nodes, servers):
    """For each kind, the ways to cause it, each with the way to end it."""

    def kill(node):
        node.home.stopped.touch()  # Or its adapter would start it again at once.
        node.kill()

    def signal(node, name):
        return lambda: getattr(psutil.Process(node.pid), name)()

    return {
        "node killed": [(x, lambda x=x: kill(x), x.start) for x in nodes],
        "node cut off": [(x, x.cut_off, x.plug_in) for x in nodes],
        "node frozen": [(x, signal(x, "suspend"), signal(x, "resume")) for x in nodes],
        "server killed": servers,
        "server cut off": [(x, x.cut_off, x.plug_in) for x, _, _ in servers],
    }


class Writer(threading.Thread):
    """Sends numbered messages, one at a time, and notes what it is told of each."""

    def __init__(self, here, there, sender, to, reply="no", answers=False):
        super().__init__(daemon=True)
        self.here, self.there, self.sender, self.to = here, there, sender, to
        self.told = {}
        self.lies = []
        self.ending = threading.Event()
        self._reply, self._answers, self._last_question = reply, answers, 0

    def run(self):
        for body in map(str, range(MOST)):
            if self.ending.wait(0.05):
                return
            is_down = self.here.home.stopped.exists()
            if is_down or (self._answers and not (ref := self._next_question())):
                continue
            self.told[body] = "unconfirmed"  # As it stays if our own node dies meanwhile.
            with suppress(AntlineError, OSError):
                more = {"ref": ref} if self._answers else {}
                sent = self.here.send(self.sender, self.to, body, "info", self._reply, **more)
                self.told[body] = sent["status"]
                if sent["state"] == "delivered" and body not in self.arrived():
                    self.lies.append(body)

    def arrived(self):
        query = "SELECT body FROM messages WHERE direction = 'in' AND sender = ? AND recipient = ?"
        rows = self.there.sql(f"{query} ORDER BY seq", self.sender, self.to)
        return [body for (body,) in rows if body.isdigit()]

    def acknowledged(self):
        return [
            x for x, told in self.told.copy().items() if told in ("delivered", "stored", "queued")
        ]

    def _next_question(self):
        query = "SELECT seq, id FROM messages WHERE recipient = ? AND reply = 'yes' AND seq > ?"
        if not (found := self.here.sql(f"{query} ORDER BY seq", self.sender, self._last_question)):
            return None
        self._last_question, ref = found[0]
        return ref


@pytest.mark.parametrize("nats", [hosted, cluster])
def test_no_acknowledged_message_is_lost_doubled_or_reordered(nats, tmp_path):
    chance = random.Random(SEED)
    with Network(tmp_path) as network:
        nodes = {name: network.machine(name).set("fleet", lease_s=3) for name in SIDES}
        for name, node in nodes.items():
            node.agent(f"{name}-keeps", offline="keep", max_pending=10**6)
            node.agent(f"{name}-live", max_pending=10**6).agent(f"{name}-asks", max_pending=10**6)
        servers = nats(network, nodes)
        fleet.acquainted(*nodes.values())
        writers = []
        for (name, here), (other, there) in itertools.permutations(nodes.items()):
            with here.inside():
                BareHost(here).session("desk", agent=f"{name}-live")
            writers += [
                Writer(here, there, f"{name}-asks", f"{other}-keeps", reply="yes"),
                Writer(here, there, f"{name}-keeps", f"{other}-asks", answers=True),
                Writer(here, there, f"{name}-live", f"{other}-live"),
                Writer(here, there, f"{name}-live", f"{other}-keeps"),
            ]
        for writer in writers:
            writer.start()
        caused = cause_faults(faults_of(nodes.values(), servers), writers, chance)
        for writer in writers:
            writer.ending.set()
        for writer in writers:
            writer.join()
        unsettled = "SELECT 1 FROM messages WHERE state = 'queued' OR reason = 'in-fleet'"
        until(lambda: not any(node.sql(unsettled) for node in nodes.values()), 120)
        check(writers)
    told = Counter(status for writer in writers for status in writer.told.values())
    print(f"\n{nats.__name__}, seed {SEED}: {dict(caused)}; sends: {dict(told)}")


def cause_faults(faults, writers, chance):
    """Each round has one of a node and one of a server. In a long run it may have a third."""
    caused = Counter()
    of_nodes, of_servers = itertools.cycle(list(faults)[:3]), itertools.cycle(list(faults)[3:])
    is_long = ROUNDS >= 10

    def all_get_through():
        before = {writer: len(writer.acknowledged()) for writer in writers}
        until(lambda: all(len(x.acknowledged()) > before[x] + 2 for x in writers), 90)

    for _ in range(ROUNDS):
        all_get_through()
        cures, kinds = {}, [next(of_nodes), next(of_servers)]
        if is_long and chance.random() < 0.5:
            kinds.append(chance.choice(list(faults)))
        for kind in chance.sample(kinds, len(kinds)):
            if ways := [way for way in faults[kind] if way[0] not in cures]:
                machine, cause, cures[machine] = chance.choice(ways)
                cause()
                caused[kind] += 1
                time.sleep(chance.choice((0.1, 1, 4, 9) if is_long else (0.1, 0.5)))
        for cure in chance.sample(list(cures.values()), len(cures)):
            cure()
    all_get_through()
    return caused


def check(writers):
    for writer in writers:
        arrived, acknowledged = writer.arrived(), writer.acknowledged()
        assert acknowledged and not writer.lies
        assert len(arrived) == len(set(arrived))
        assert [body for body in arrived if body in set(acknowledged)] == acknowledged
        said_to_have_failed = set(writer.told) - set(acknowledged)
        assert {writer.told[x] for x in said_to_have_failed & set(arrived)} <= {"unconfirmed"}
        query = (
            "SELECT body FROM messages WHERE state = 'delivered' AND sender = ? AND recipient = ?"
        )
        delivered = {body for (body,) in writer.here.sql(query, writer.sender, writer.to)}
        assert {body for body in delivered if body.isdigit()} <= set(arrived)
