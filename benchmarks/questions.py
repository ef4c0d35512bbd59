"""What 100,000 open questions cost a node: CPU while idle, time to start, memory and `status`."""

import time
from functools import partial

from benchmarks.common import in_turn, megabytes, show, sites
from benchmarks.scale import add_mail, cpu_s, indexed, milliseconds

QUESTIONS, IDLE_S = 100_000, 10


def restart_ms(site):
    site.stop()
    return milliseconds(site.start)


def main():
    with sites() as new_site:
        pair = full, _ = [new_site().agent("lead").agent("worker").start() for _ in range(2)]
        full.stop()
        # A script has seen each, and may answer when it likes.
        add_mail(full, [("lead", "worker", "Run the tests.")] * QUESTIONS, "seen", questions=True)
        for name, measure, unit in (
            ("start", restart_ms, "ms"),
            ("memory", lambda site: megabytes(site.pid), "MB"),
            ("antline status", lambda site: milliseconds(site.cli, "status"), "ms"),
        ):
            ours, base = in_turn(*(partial(measure, site) for site in pair))
            label = f"{name}, {QUESTIONS:,} open questions"
            show(label, f"{ours:.0f} {unit}", f"none {base:.0f} {unit}", ours / base)
        indexed(full)
        before = [cpu_s(site) for site in pair]
        time.sleep(IDLE_S)
        ours, base = (cpu_s(site) - was for site, was in zip(pair, before, strict=True))
        show(f"CPU in {IDLE_S} s idle", f"{ours:.2f} s", f"none {base:.2f} s", goal="0")


if __name__ == "__main__":
    main()
