"""`report` and search with a million messages and with 10,000."""

import itertools
import random
import sqlite3
import time
from contextlib import closing
from functools import partial

from benchmarks.common import in_turn, show, sites
from benchmarks.dashboard import milliseconds
from benchmarks.receiving import receiver
from tests.rigs.waiting import until

AGENTS = [f"agent{number}" for number in range(10)]
ADD = """
INSERT INTO messages (seq, at, id, sender, recipient, body, direction, action, reply, state, kind,
                      digest, timeless, answered)
VALUES (?, ?, ?, ?, ?, ?, 'local', 'do', 'no', 'seen', 'task', 0, 0, 0)
"""
COMMANDS = (
    "report",
    "log --search zebra",  # Only in the oldest message.
    "log --search 斑马",  # The same.
    "log --search the",
    "log --since 1h --agent agent3",
)


def messages(number):
    """Ten a second until now, of some 200 bytes, with words as unevenly frequent as in prose."""
    chance, now = random.Random(1), time.time()
    latin = (
        "".join(chance.choices("etaoinshrdlucmfw", k=chance.randint(2, 9))) for _ in range(9000)
    )
    han = ("".join(chr(chance.randint(0x4E00, 0x55FF)) for _ in "ab") for _ in range(1000))
    words = [*latin, *han]
    chance.shuffle(words)
    weights = list(itertools.accumulate(1 / rank for rank in range(1, len(words) + 2)))
    words = ["the", *words]
    for place in range(number):
        at = now - (number - place) / 10
        body = " ".join(chance.choices(words, cum_weights=weights, k=32)) if place else "zebra 斑马"
        yield int(at * 1e6), at, f"m{place}", *chance.sample(AGENTS, 2), body


def filled(site, number):
    receiver(site, AGENTS).stop()
    with closing(sqlite3.connect(site.home.store)) as store, store:
        store.executemany(ADD, messages(number))
    size = site.home.store.stat().st_size
    began = time.perf_counter()
    site.start()
    behind = "SELECT 1 FROM messages WHERE seq > (SELECT seq FROM searched) LIMIT 1 OFFSET 256"
    until(lambda: time.sleep(0.5) or not site.sql(behind), timeout=3600)
    grown = site.home.store.stat().st_size / size
    show(f"indexing {number:,}; the store grows", f"{time.perf_counter() - began:.0f} s", "", grown)
    return site


def main():
    with sites() as new_site:
        small, large = (filled(new_site(), number) for number in (10_000, 1_000_000))
        for command in COMMANDS:
            timed = (partial(milliseconds, site.cli, *command.split()) for site in (large, small))
            ours, base = in_turn(*timed, rounds=9)
            baseline = f"10,000 stored {base:.0f} ms"
            show(f"{command}, 1M stored", f"{ours:.0f} ms", baseline, ours / base, "under 2x")
        show(
            "prune of the oldest 136,000",
            f"{milliseconds(large.cli, 'prune', '--days', 1) / 1000:.1f} s",
        )


if __name__ == "__main__":
    main()
