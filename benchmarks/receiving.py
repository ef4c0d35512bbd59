"""Receiving, against the real hermes-mesh, and with a million messages stored."""

import statistics

from antline import configure
from antline.mesh import vault
from antline.mesh.identity import Peer
from benchmarks import load
from benchmarks.common import in_turn, megabytes, show, sites
from tests.rigs.hermes import Hermes

NO_LIMIT = 10**9
WARM_UP = 12_000  # Hermes slows down until its replay cache of 10,000 is full.


def receiver(site, agents=("ada",)):
    """Only the cap on unread mail is lifted. Every message is on disk before its answer."""
    with configure.editing(site.home) as document:
        document["agents"] = {name: {"offline": "keep", "max_pending": NO_LIMIT} for name in agents}
    return site.start()


def against_hermes():
    with sites() as new_site:
        site = receiver(new_site())
        peer, hermes = site.outsider("load"), Hermes(site, "ada")
        vault.save(hermes.agents, Peer("load", site.url, bytes(peer.key.verify_key)))
        hermes.listen(record=False)

        def both(size, number, connections, figure):
            def measure(port):
                requests = load.prepare(peer, ["ada"], size, number)
                return figure(load.send(port, requests, connections))

            return in_turn(lambda: measure(site.port), lambda: measure(hermes.port))

        for port in (site.port, hermes.port):
            load.send(port, load.prepare(peer, ["ada"], 200, WARM_UP), 64)
        for label, size, number, goal in (
            ("200 B", 200, 30_000, "5x, aim 7x"),
            ("16 KiB", 16_384, 8000, "2x, aim 2.5x"),
        ):
            ours, theirs = both(size, number, 64, lambda run: run.rate)
            measure = f"received a second, {label}, 64 connections"
            show(measure, f"{ours:,.0f}", f"hermes-mesh {theirs:,.0f}", ours / theirs, goal)
        ours, theirs = both(200, 3000, 1, lambda run: statistics.median(run.delays) * 1e6)
        baseline = f"hermes-mesh {theirs:.0f} µs"
        show("p50, one connection", f"{ours:.0f} µs", baseline, theirs / ours, "1.3x, aim 2x")


def with_a_million(total=1_000_000, batch=50_000):
    with sites() as new_site:
        names = [f"agent{number}" for number in range(1000)]
        full = receiver(new_site(), names)
        peer, memory = full.outsider("load"), []
        for _ in range(total // batch):
            load.send(full.port, load.prepare(peer, names, 200, batch), 64)
            memory.append(megabytes(full.pid))

        def rate(site, sender, recipients):
            return load.send(site.port, load.prepare(sender, recipients, 200, 30_000), 64).rate

        def empty():
            site = receiver(new_site())
            return rate(site, site.outsider("load"), ["ada"])

        ours, fresh = in_turn(lambda: rate(full, peer, names), empty, rounds=5)
        measure = "received a second, 1M stored, 1,000 agents"
        show(measure, f"{ours:,.0f}", f"empty store {fresh:,.0f}", ours / fresh, "0.8x, aim 0.95x")
        first = f"{memory[0]:.0f} MB after {batch:,}"
        measure = "memory after a million, all unread"
        show(measure, f"{max(memory):.0f} MB", first, max(memory) / memory[0], "150 MB, aim 100")


def main():
    against_hermes()
    with_a_million()


if __name__ == "__main__":
    main()
