"""What 100,000 open questions cost a node: CPU while idle, time to start, memory and `status`."""

import time

import psutil

from benchmarks.common import in_turn, megabytes, show, sites

QUESTIONS, IDLE_S = 100_000, 10
# A script has seen each, and may answer when it likes.
FILL = """
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?1)
INSERT INTO messages (seq, at, direction, id, sender, recipient, action, reply, state, kind, digest,
                      timeless, answered, question, stage, body)
SELECT i, ?2, 'local', printf('%016x', i), 'lead', 'worker', 'do', 'yes', 'seen', 'task', i, 0, 0,
       'open', 'free', 'Run the tests.'
FROM n
"""


def seconds(work, *arguments):
    began = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - began


def start(site):
    site.stop()
    return seconds(site.start)


def cpu_s(site):
    return sum(psutil.Process(site.pid).cpu_times()[:2])


def idle_cpu_s(site):
    before = cpu_s(site)
    time.sleep(IDLE_S)
    return cpu_s(site) - before


def main():
    with sites() as new_site:
        full, empty = (new_site().agent("lead").agent("worker").start() for _ in range(2))
        full.stop()
        full.sql(FILL, QUESTIONS, time.time())
        for name, measure, form, goal in (
            ("start", start, "{:.2f} s", ""),
            ("memory", lambda site: megabytes(site.pid), "{:.0f} MB", ""),
            ("antline status", lambda site: seconds(site.cli, "status"), "{:.2f} s", "about 1x"),
            (f"CPU in {IDLE_S} s idle", idle_cpu_s, "{:.2f} s", "0"),
        ):
            ours, base = in_turn(lambda f=measure: f(full), lambda f=measure: f(empty))
            ratio = ours / base if base else None
            label = f"{name}, {QUESTIONS:,} open questions"
            show(label, form.format(ours), f"none {form.format(base)}", ratio, goal)


if __name__ == "__main__":
    main()
