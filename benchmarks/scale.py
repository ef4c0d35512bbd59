"""Filling a store, and comparing what a large input costs with what a small one does."""

import sqlite3
import time
from contextlib import closing

import psutil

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


def milliseconds(work, *arguments):
    began = time.perf_counter()
    work(*arguments)
    return 1000 * (time.perf_counter() - began)


def cpu_s(site):
    return sum(psutil.Process(site.pid).cpu_times()[:2])
