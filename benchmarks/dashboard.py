"""Opening the page, searching and `log` with a million messages, and what an open page costs."""

import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

from benchmarks import load
from benchmarks.common import in_turn, show, sites
from benchmarks.receiving import receiver
from benchmarks.scale import cpu_s, milliseconds
from tests.rigs.browser import chromium, link

AGENTS = [f"agent{number}" for number in range(100)]
# Messages of 200 bytes. One in a hundred is unread. ?2 is the length of a thread.
FILL = """
WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i + 1 < ?1)
INSERT INTO messages (seq, at, id, sender, recipient, action, reply, state, ref, thread, kind,
                      mode, reason, digest, timeless, answered, body)
SELECT i + 1, ?3 - (?1 - i), 'm' || i, 'agent' || ((i + 1) % 100), 'agent' || (i % 100), 'do',
       'yes', CASE WHEN i % 101 THEN 'seen' ELSE 'pending' END,
       CASE WHEN i % ?2 THEN 'm' || (i - 1) END, CASE WHEN i % ?2 THEN 'm' || (i - i % ?2) END,
       'task', 'followup', 'idle', i, 0, 0, iif(i = 7, 'needle', printf('%.200c', 'x'))
FROM n
"""


def filled(site, messages, thread_length):
    receiver(site, AGENTS).stop()
    with closing(sqlite3.connect(site.home.store)) as store, store:
        store.execute(FILL, (messages, thread_length, time.time()))
        store.execute(
            "INSERT INTO search (rowid, text) SELECT seq, substr(body, 1, 6) FROM messages"
        )
        store.execute("UPDATE searched SET seq = ?", (messages,))
    return site.start()


def open_page(page, site):
    page.goto(link(site))
    page.locator(".message").first.wait_for()


def opening(new_site, page):
    for shape, length in (("threads of 5", 5), ("one thread", 10**9)):
        small, large = (filled(new_site(), size, length) for size in (10_000, 1_000_000))
        measures = {
            "page": partial(open_page, page),
            "its data": lambda site: site.call("overview"),
            "search, an old word": lambda site: site.call("search", text="needle"),
            "search, a common word": lambda site: site.call("search", text="xxxxx"),
            "search, an old id": lambda site: site.call("search", text="m9999"),
            "an old message in its thread": lambda site: site.call("overview", at=5000),
            "antline log": lambda site: site.cli("log"),
            "antline status": lambda site: site.cli("status"),
        }
        for name, work in measures.items():
            timed = (partial(milliseconds, work, site) for site in (large, small))
            ours, base = in_turn(*timed, rounds=5)
            measure = f"{name}, 1M stored, {shape}"
            show(measure, f"{ours:.0f} ms", f"10,000 stored {base:.0f} ms", ours / base, "about 1x")
        for site in (small, large):
            site.kill()


def watching(new_site, page, messages=10_000):
    """In the node's own CPU time, as the browser and the load share its cores."""
    site = filled(new_site(), 10_000, 5)
    peer = site.outsider("load")

    def cost(watched):
        requests = load.prepare(peer, AGENTS, 200, messages)
        open_page(page, site) if watched else page.goto("about:blank")
        before = cpu_s(site)
        with ThreadPoolExecutor() as pool:  # This thread has the browser's event loop.
            pool.submit(load.send, site.port, requests, 64).result()
        return 1e6 * (cpu_s(site) - before) / messages

    ours, alone = in_turn(partial(cost, True), partial(cost, False))
    measure = "node's CPU a message at full load, page open"
    show(measure, f"{ours:.0f} µs", f"no page {alone:.0f} µs", ours / alone, "about 1x")


def main():
    with sites() as new_site, chromium(new_site().folder) as browser:
        page = browser.new_page()
        opening(new_site, page)
        watching(new_site, page)


if __name__ == "__main__":
    main()
