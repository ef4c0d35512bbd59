"""Scratch sites, interleaved rounds, and the table that every benchmark prints."""

import itertools
import signal
import statistics
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil

from tests.rigs.site import Site

ROUNDS = 3


@contextmanager
def sites():
    """Yields a function that makes sites, which are all removed afterwards."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # So that it cleans up, as after Ctrl-C.
    with ExitStack() as closing:
        folder = Path(closing.enter_context(tempfile.TemporaryDirectory())).resolve()
        numbers = itertools.count()

        def make():
            site = Site(folder / f"site{next(numbers)}")
            closing.callback(site.close)
            return site

        yield make


def in_turn(*measures, rounds=ROUNDS):
    """The median of each measure. They take turns, so a slow moment costs them all alike."""
    results = [[measure() for measure in measures] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*results, strict=True)]


def megabytes(pid):
    return psutil.Process(pid).memory_info().rss / 1e6


def show(measure, ours, baseline="", ratio=None, goal=""):
    ratio = "" if ratio is None else f"{ratio:.2f}x"
    print(f"{measure:<46}{ours:>14}  {baseline:<28}{ratio:>7}  {goal}", flush=True)
