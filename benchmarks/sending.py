"""Sending through the Python API and the commands, and waking a real DSH agent."""

import asyncio
import sqlite3
import statistics
import subprocess
import sys
import time
import uuid
from contextlib import closing

from antline import AsyncClient, Client
from antline.hosts.launch import find_program
from benchmarks.common import in_turn, show, sites
from benchmarks.receiving import WARM_UP, receiver
from tests.rigs.dsh import DshRig
from tests.rigs.hermes import Hermes

SENDS = 1500
BODY = "x" * 200


def pair(new_site):
    here, there = new_site().agent("lily").start(), receiver(new_site())
    return here.knows(there.peer("ada")), there.knows(here.peer("lily"))


def python_api():
    with sites() as new_site:
        here, _ = pair(new_site)
        hermes = Hermes(here).listen(record=False)

        def blocking():
            with Client("lily", home=here.home.path, cwd=here.work) as lily:
                began = time.perf_counter()
                for _ in range(SENDS):
                    lily.send("ada", BODY)
                return SENDS / (time.perf_counter() - began)

        async def awaiting():
            async with AsyncClient("lily", home=here.home.path, cwd=here.work) as lily:
                began = time.perf_counter()
                for _ in range(SENDS):
                    await lily.send("ada", BODY)
                return SENDS / (time.perf_counter() - began)

        def mesh_core(times=SENDS):
            message = {"id": uuid.uuid4().hex, "body": BODY, "action": "info", "reply": "no"}
            sent = hermes.core_send(url=hermes.url, to="hermes", times=times, **message)
            assert not sent["error"]
            return times / sent["seconds"]

        # Hermes slows down as its replay cache fills, so it is measured before and after.
        for phase in ("fresh", "sustained"):
            *ours, theirs = in_turn(blocking, lambda: asyncio.run(awaiting()), mesh_core, rounds=5)
            for name, rate in zip(("Client", "AsyncClient"), ours, strict=True):
                measure, baseline = f"sends a second, {name}, {phase}", f"mesh_core {theirs:,.0f}"
                show(measure, f"{rate:,.0f}", baseline, rate / theirs, "1.2x, aim 2x")
            mesh_core(WARM_UP)

        flushed, unflushed = (commit_us(here.folder, mode) for mode in ("FULL", "OFF"))
        baseline = f"with no flush {unflushed:.0f} µs"
        show("the receiver's commit alone", f"{flushed:.0f} µs", baseline, flushed / unflushed)


def commit_us(folder, synchronous):
    """What "on disk before the answer" costs each send, with nothing of antline's."""
    with closing(sqlite3.connect(folder / synchronous, isolation_level=None)) as db:
        db.executescript(f"PRAGMA journal_mode = WAL; PRAGMA synchronous = {synchronous}")
        db.execute("CREATE TABLE messages (id UNIQUE, body)")
        delays = []
        for _ in range(SENDS):
            began = time.perf_counter()
            db.execute("INSERT INTO messages VALUES (?, ?)", (uuid.uuid4().hex, BODY))
            delays.append(time.perf_counter() - began)
    return statistics.median(delays) * 1e6


def commands():
    with sites() as new_site:
        here, _ = pair(new_site)
        antline = find_program("antline")

        def timed(*command):
            def measure():
                began = time.perf_counter()
                subprocess.run(
                    command, env=here.env, cwd=here.work, check=True, capture_output=True
                )
                return (time.perf_counter() - began) * 1000

            return measure

        *ours, floor = in_turn(
            timed(antline, "send", "--as", "lily", "ada", BODY),
            timed(antline, "trace", "leave", "key", "A fact"),
            timed(sys.executable, "-c", "import click"),
            rounds=41,
        )
        for name, ms in zip(("antline send", "antline trace leave"), ours, strict=True):
            baseline = f"import click {floor:.1f} ms"
            show(f"{name}, whole process", f"{ms:.1f} ms", baseline, ms / floor, "2x, aim 1.5x")


def waking(samples=60):
    with sites() as new_site:
        here, there = pair(new_site)
        ada = DshRig(there.agent("ada", wake=["lily"], runaway_limit=10**6), "ada").start()
        ada.turn("desk")

        def until_the_model_is_asked(start):
            asked, turns = len(ada.requests()), ada.turns("desk")
            began = time.perf_counter()
            start()
            ada.wait_for_turns("desk", turns + 1)
            there.settled("ada")
            return (ada.requests()[asked].at - began) * 1000

        with Client("lily", home=here.home.path, cwd=here.work) as lily:
            ours, own = in_turn(
                lambda: until_the_model_is_asked(lambda: lily.send("ada", BODY, action="do")),
                lambda: until_the_model_is_asked(lambda: ada.host.prompt("desk", BODY)),
                rounds=samples,
            )
        measure = "send from another node to DSH's model request"
        show(
            measure, f"{ours:.1f} ms", f"its own prompt {own:.1f} ms", ours / own, "1.5x, aim 1.1x"
        )


def main():
    python_api()
    waking()
    commands()


if __name__ == "__main__":
    main()
