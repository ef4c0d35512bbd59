"""`report`, search, indexing and `prune` with 200,000 messages and with 2,000."""

import random
import time
from functools import partial
from itertools import islice

from benchmarks.common import in_turn, show, sites
from benchmarks.receiving import receiver
from benchmarks.scale import add_mail, indexed, milliseconds, prose

MANY, FEW = 200_000, 2000
AGENTS = [f"agent{number}" for number in range(10)]
COMMANDS = (
    "report",
    "log --search zebra",  # Only in the oldest message.
    "log --search 斑马",  # The same.
    "log --search the",
    "log --since 1h --agent agent3",
)


def filled(site, number):
    receiver(site, AGENTS).stop()
    chance, bodies = random.Random(1), ["zebra 斑马", *islice(prose(), number - 1)]
    add_mail(site, ((*chance.sample(AGENTS, 2), body) for body in bodies), "seen")
    size, began = site.home.store.stat().st_size, time.perf_counter()
    grown = indexed(site.start()).home.store.stat().st_size / size
    show(f"indexing {number:,}; the store grows", f"{time.perf_counter() - began:.0f} s", "", grown)
    return site


def main():
    with sites() as new_site:
        large, small = (filled(new_site(), number) for number in (MANY, FEW))
        for command in COMMANDS:
            timed = (partial(milliseconds, site.cli, *command.split()) for site in (large, small))
            ours, base = in_turn(*timed, rounds=5)
            baseline = f"{FEW:,} stored {base:.0f} ms"
            show(f"{command}, {MANY:,}", f"{ours:.0f} ms", baseline, ours / base, "under 2x")
        show("pruning them all", f"{milliseconds(large.cli, 'prune', '--days', 0) / 1000:.1f} s")


if __name__ == "__main__":
    main()
