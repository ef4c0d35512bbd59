"""Mail through a hosted fleet, against direct HTTP, and with 50 nodes and 1,000 agents.

    python -m benchmarks.fleet_mail [direct] [large] [idle]

`idle` is `large` and then a minute of rest, so it runs only when it is named.
All nodes are real processes on this machine. NATS has TLS and an account for each member.
"""

import itertools
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

from antline import Client, configure
from antline.door.start import COMMAND
from antline.fleet import hosting
from benchmarks.common import in_turn, megabytes, show, sites
from benchmarks.receiving import NO_LIMIT
from benchmarks.scale import cpu_s
from tests.rigs import fleet
from tests.rigs.nats import Cable
from tests.rigs.waiting import until

NODES, AGENTS_EACH = 50, 20
BODY = "x" * 200
START_S = 300
IDLE_S = 60  # The time between an idle node's signs of life.


def with_agents(site, *names):
    with configure.editing(site.home) as document:
        document["agents"] = {name: {"offline": "keep", "max_pending": NO_LIMIT} for name in names}
    return site


def start(site):
    """So many nodes on two cores take longer than a test would wait."""
    site.set("mesh", port=0)
    node = subprocess.Popen([*COMMAND, "serve"], env=site.env, stdout=subprocess.DEVNULL)
    site.cleanups.append(lambda: (node.kill(), node.wait()))
    until(site.home.door.exists, START_S)


def hosted_fleet(new_site, nodes, agents_each):
    """The host and its members. The invites are made at once, for one restart of the server."""
    names = [[f"a{node}-{number}" for number in range(agents_each)] for node in range(nodes)]
    host, *members = (with_agents(new_site(), *each) for each in names)
    fleet.host(host)
    with hosting.editing(host.home) as hosted:
        invites = [hosted.invite(host.home, hosted.add_member(), [hosted.host]) for _ in members]
    fleet.connected(host)
    for number, (site, invite) in enumerate(zip(members, invites, strict=True), 1):
        site.set("fleet", name=f"node{number}", **invite.accept(site.home))
    with ThreadPoolExecutor(8) as starting:
        list(starting.map(start, members))
    for site in (host, *members):
        until(lambda site=site: len(site.call("peer_names")) >= nodes * agents_each, START_S)
    fleet.connected(host, *members)
    return host, *members


def sending(stack, site, sender, recipients, sends, pause_s=0):
    """A measure: the median time of a send, in ms, until it is on its recipient's disk."""
    client = stack.enter_context(Client(sender, home=site.home.path, cwd=site.work))
    recipients = itertools.cycle(recipients)

    def measure():
        times = []
        for to in itertools.islice(recipients, sends):
            time.sleep(pause_s)
            began = time.perf_counter()
            client.send(to, BODY)
            times.append((time.perf_counter() - began) * 1000)
        return statistics.median(times)

    return measure


def direct():
    with sites() as new_site, ExitStack() as stack:
        _, near, _ = hosted_fleet(new_site, 3, 1)
        here, there = with_agents(new_site(), "lily"), with_agents(new_site(), "ada")
        here.knows(there.peer("ada")).start()
        there.knows(here.peer("lily")).start()
        for name, pace, rounds in (("in a row", (200,), 9), ("after a pause", (1, 1.1), 9)):
            ours, http = in_turn(
                sending(stack, near, "a1-0", ["a2-0"], *pace),
                sending(stack, here, "lily", ["ada"], *pace),
                rounds=rounds,
            )
            baseline = f"direct HTTP {http:.2f} ms"
            show(f"a send over NATS, {name}", f"{ours:.2f} ms", baseline, ours / http, "1.5x")
        assert not near.call("fleet")["stored"]


def large(then_idle=False):
    with sites() as new_site, ExitStack() as stack:
        small, nodes = hosted_fleet(new_site, 3, 1), hosted_fleet(new_site, NODES, AGENTS_EACH)
        neighbours = [f"a2-{number}" for number in range(AGENTS_EACH)]
        everyone = [
            f"a{node}-{number}" for number in range(AGENTS_EACH) for node in range(2, NODES)
        ]
        *ours, few = in_turn(
            sending(stack, nodes[1], "a1-0", neighbours, 200),
            sending(stack, nodes[1], "a1-1", everyone, 200),
            sending(stack, small[1], "a1-0", ["a2-0"], 200),
            rounds=5,
        )
        for name, ms in zip(("one node", "each node in turn"), ours, strict=True):
            baseline = f"3 nodes, 3 agents {few:.2f} ms"
            show(f"1,000 agents: a send to {name}", f"{ms:.2f} ms", baseline, ms / few, "1x")
        assert not nodes[1].call("fleet")["stored"]
        if then_idle:
            idle(nodes[0], nodes[-1])


def idle(host, site):
    hosted = hosting.load(host.home)
    with Cable(hosted) as cable:
        url = f"tls://{site.call('fleet')['member']}:{fleet.password(site)}@"
        fleet.connected(site.set("fleet", nats_url=cable.url.replace("nats://", url)))
        until(lambda: cable.carried)
        show("1,000 agents: a node connects", f"{cable.carried / 1000:.0f} kB")
        before, used = cable.carried, cpu_s(site)
        time.sleep(IDLE_S)
        show("1,000 agents: an idle node's traffic", f"{(cable.carried - before) / IDLE_S:.0f} B/s")
        show("its share of a core", f"{(cpu_s(site) - used) / IDLE_S:.3%}")
        show("its memory", f"{megabytes(site.pid):.0f} MB")
        show("the server's memory", f"{megabytes(fleet.server_of(host).pid):.0f} MB")


def main():
    for name in sys.argv[1:] or ("direct", "large"):
        {"direct": direct, "large": large, "idle": partial(large, then_idle=True)}[name]()


if __name__ == "__main__":
    main()
