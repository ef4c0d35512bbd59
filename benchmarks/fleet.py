"""How fast a trace crosses the fleet, and what a step costs as the field grows.

    python -m benchmarks.fleet [spread] [steps] [idle]

`idle` takes 80 s, so it runs only when it is named. All nodes are real processes on this
machine, on one real nats-server.
"""

import asyncio
import itertools
import json
import os
import random
import runpy
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import AsyncExitStack, ExitStack
from pathlib import Path
from statistics import median, quantiles

import nats
import psutil

from antline.door.link import Link
from antline.door.session import Session
from antline.field.folder import file_name
from antline.fleet.board import FleetBoard
from antline.fleet.records import trace_key
from tests.rigs.field import put_line, record
from tests.rigs.nats import Cable, Nats, join, problems
from tests.rigs.site import Site
from tests.rigs.waiting import until

NODES, SESSIONS, ROUNDS = 20, 1000, 100
STEP_EVERY_S, WRITES_PER_S = 4, 5  # The load: each session's pace, and the whole fleet's.
CHILD = [sys.executable, "-m", "benchmarks.fleet"]


def arrived(key):
    """In a child process. The monotonic clock is the same for all of them."""
    if key.startswith("probe"):
        os.write(int(os.environ["ARRIVALS"]), f"{key} {time.monotonic()}\n".encode())


def timed_node(*_):
    """A node that reports when a trace enters the copy from which its steps are served."""
    set_trace = FleetBoard.set

    def set_and_report(board, key, trace):
        set_trace(board, key, trace)
        arrived(key)

    FleetBoard.set = set_and_report
    sys.argv[1:] = ["serve"]
    runpy.run_module("antline", run_name="__main__")


def bare_watcher(url):
    async def watch():
        bucket = await (await nats.connect(url)).jetstream().key_value("bare")
        async for entry in await bucket.watchall():
            arrived(entry.key if entry else "probe-ready")

    import uvloop

    uvloop.run(watch())


def new_site(closing, folder):
    site = Site(folder)
    closing.callback(site.close)
    return site


async def open_session(link, site, name):
    session = Session(link, name, cwd=str(site.work), label=name)
    await session.open()
    return session


async def step(session):
    context = await session.step()
    await session.shown(context)
    return context.field


async def leave(session, key, scope, title="A fact"):
    await session.tool("stigmergy_leave", {"key": key, "title": title, "scope": scope}, data=False)


async def spread(folder, server, closing):
    reading, writing = os.pipe()
    stream, times = asyncio.StreamReader(), defaultdict(list)
    protocol = asyncio.StreamReaderProtocol(stream)
    await asyncio.get_running_loop().connect_read_pipe(lambda: protocol, os.fdopen(reading))

    async def everywhere(key):
        while len(times[key]) < NODES:
            name, at = (await stream.readline()).decode().split()
            times[name].append(float(at))
        return max(times[key])

    client = await closing.enter_async_context(await nats.connect(server.url))
    bare = await client.jetstream().create_key_value(bucket="bare", history=1)
    env = {"ARRIVALS": str(writing), "PYTHONPATH": str(Path(__file__).parents[1])}
    sites = [new_site(closing, folder / f"node{number}") for number in range(NODES)]
    for site in sites:
        site.env |= env
        site.set("fleet", nats_url=server.url, name=site.folder.name).set("field", scope="fleet")
        site.start(prefix=[*CHILD, "timed_node"], pass_fds=[writing])
        command = [*CHILD, "bare_watcher", server.url]
        watcher = closing.enter_context(subprocess.Popen(command, env=site.env, pass_fds=[writing]))
        closing.callback(watcher.kill)
    await everywhere("probe-ready")
    until(lambda: not any(map(problems, sites)))
    links = [await closing.enter_async_context(Link("bench", site.home)) for site in sites]
    sessions = [
        await open_session(links[number % NODES], sites[number % NODES], f"s{number}")
        for number in range(SESSIONS)
    ]

    async def keep_stepping(session):
        while True:
            await asyncio.sleep(random.uniform(0, 2 * STEP_EVERY_S))
            await step(session)

    async def keep_writing():
        for number in itertools.count():
            await asyncio.sleep(random.uniform(0, 2 / WRITES_PER_S))
            await leave(random.choice(sessions), f"load{number % 100}", "fleet", str(number))

    load = [*map(asyncio.create_task, [keep_writing(), *map(keep_stepping, sessions)])]
    await asyncio.sleep(STEP_EVERY_S)
    value, delays = json.dumps(record()).encode(), defaultdict(list)
    for number in range(ROUNDS):
        for kind in ("bare", "antline"):
            await asyncio.sleep(0.05)
            key, began = f"probe-{kind}-{number}", time.monotonic()
            writer = sessions[number]
            await (bare.put(key, value) if kind == "bare" else leave(writer, key, "fleet"))
            delays[kind].append(await everywhere(key) - began)
    for task in load:
        task.cancel()
    print(f"From the call to the last of {NODES} nodes, with {SESSIONS} sessions stepping")
    for label, pick in (("median", median), ("p90", lambda each: quantiles(each, n=10)[-1])):
        ours, base = pick(delays["antline"]), pick(delays["bare"])
        print(f"  {label}: {ours * 1e3:.1f} ms, bare {base * 1e3:.1f} ms: {ours / base:.2f}x")


async def steps(folder, server, closing):
    for scope in ("workspace", "fleet"):
        fields = {
            size: await filled(folder / f"{scope}{size}", scope, size, closing)
            for size in (10, 10_000)
        }
        times = defaultdict(list)
        for number, size in itertools.product(range(ROUNDS), fields):
            reader, writer = fields[size]
            for what, work in (
                ("leave", leave(writer, str(number % 10), scope, f"Fact {number}")),
                ("step after a change", step(reader)),
                ("step with no change", step(reader)),
                ("snapshot", snapshot(reader)),
            ):
                began = time.perf_counter()
                await work
                times[what, size].append(time.perf_counter() - began)
        print(f"The {scope} scope, through an adapter's link: 10 traces, and 10,000")
        for what in dict.fromkeys(what for what, _ in times):
            few, many = median(times[what, 10]), median(times[what, 10_000])
            print(f"  {what}: {few * 1e6:.0f} µs, {many * 1e6:.0f} µs: {many / few:.2f}x")


async def snapshot(session):
    session.fresh = True
    assert "[field] now" in await step(session)


async def filled(folder, scope, size, closing):
    """A reader and a writer on a node of their own, with `size` traces by up to 50 authors."""
    site = new_site(closing, folder)
    rows = {str(n): {"author": f"a{n % 50}", "detail": "x" * 200} for n in range(size)}
    if scope == "fleet":
        server = closing.enter_context(Nats(folder / "nats"))
        async with server.jetstream() as jetstream:
            bucket = await jetstream.create_key_value(bucket="antline", history=1)
            for key, row in rows.items():
                await bucket.put(trace_key(key), json.dumps(record(key, node="n", **row)).encode())
    else:
        mirror = site.work / ".dsh-stigmergy" / file_name(scope, str(site.work))
        mirror.parent.mkdir()
        mirror.write_bytes(b"".join(put_line(key, **row) for key, row in rows.items()))
    link = await closing.enter_async_context(Link("bench", site.start().home))
    reader, writer = [await open_session(link, site, name) for name in ("reader", "writer")]
    node = psutil.Process(site.pid)
    began, memory = time.perf_counter(), node.memory_info().rss
    if scope == "fleet":
        site.set("fleet", nats_url=server.url)
    await reader.tool("stigmergy_read", {"keys": ["0"]})
    took, grew = time.perf_counter() - began, (node.memory_info().rss - memory) / 2**20
    print(f"Opening a {scope} field of {size} traces: {took * 1e3:.0f} ms, {grew:.0f} MiB")
    return reader, writer


async def idle(folder, server, closing):
    cable = closing.enter_context(Cable(server))
    member = join(new_site(closing, folder / "member"), cable.url, "member")
    join(new_site(closing, folder / "other"), server.url, "other")
    nodes = [psutil.Process(each.pid) for each in (member, new_site(closing, folder / "n").start())]
    await asyncio.sleep(20)
    carried, used = cable.carried, [sum(each.cpu_times()[:2]) for each in nodes]
    await asyncio.sleep(60)
    ours, alone = (sum(each.cpu_times()[:2]) - was for each, was in zip(nodes, used, strict=True))
    print(f"An idle minute in a fleet of two: {cable.carried - carried} bytes on the wire")
    print(f"  CPU: {ours * 1e3:.0f} ms, and {alone * 1e3:.0f} ms with no fleet")


async def measure(part):
    with ExitStack() as outer:
        folder = Path(outer.enter_context(tempfile.TemporaryDirectory())).resolve()
        server = outer.enter_context(Nats(folder / "nats"))
        async with AsyncExitStack() as closing:
            await part(folder, server, closing)


def main():
    random.seed(0)
    for part in (spread, steps, idle):
        if part.__name__ in (sys.argv[1:] or ("spread", "steps")):
            asyncio.run(measure(part))


if __name__ == "__main__":
    children = {each.__name__: each for each in (timed_node, bare_watcher)}
    if sys.argv[1:] and sys.argv[1] in children:
        children[sys.argv[1]](*sys.argv[2:])
    else:
        main()
