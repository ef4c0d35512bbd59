"""Filling a store, and comparing what a large input costs with what a small one does."""

import itertools
import random
import sqlite3
import time
from contextlib import closing

import psutil

from tests.rigs.waiting import until

_ADD_MAIL = """
INSERT INTO messages (seq, at, id, sender, recipient, body, state, reply, question, stage,
                      direction, action, kind, digest, timeless, answered)
VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 'local', 'do', 'task', 0, 0, 0)
"""


def add_mail(site, mail, state, *, questions=False):
    """Store each (sender, recipient, body), a millisecond apart. The node must not be running."""
    began, asks = time.time() - 600, ("yes", "open", "free") if questions else ("no", None, None)
    with closing(sqlite3.connect(site.home.store)) as store, store:
        (stored,) = store.execute("SELECT count(*) FROM messages").fetchone()
        times = ((n, began + n / 1000, each) for n, each in enumerate(mail, stored))
        rows = ((int(at * 1e6), at, f"{n:016x}", *each, state, *asks) for n, at, each in times)
        store.executemany(_ADD_MAIL, rows)


def prose():
    """Bodies of some 200 bytes, with Latin and Han words as unevenly frequent as in prose."""
    chance = random.Random(1)
    latin = (
        "".join(chance.choices("etaoinshrdlucmfw", k=chance.randint(2, 9))) for _ in range(9000)
    )
    han = ("".join(chr(chance.randint(0x4E00, 0x55FF)) for _ in "ab") for _ in range(1000))
    words = ["the", *chance.sample([*latin, *han], 10_000)]
    weights = list(itertools.accumulate(1 / rank for rank in range(1, len(words) + 1)))
    while True:
        yield " ".join(chance.choices(words, cum_weights=weights, k=32))


def indexed(site):
    """Wait until the node has indexed what was stored."""
    behind = "SELECT 1 FROM messages WHERE seq > (SELECT seq FROM searched) LIMIT 1 OFFSET 256"
    until(lambda: time.sleep(0.2) or not site.sql(behind), timeout=3600)
    return site


def milliseconds(work, *arguments):
    began = time.perf_counter()
    work(*arguments)
    return 1000 * (time.perf_counter() - began)


def cpu_s(site):
    return sum(psutil.Process(site.pid).cpu_times()[:2])
