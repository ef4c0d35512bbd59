"""What it costs a host to ask before an edit, as the claims grow from 10 to 10,000.

python -m benchmarks claims
"""

import asyncio
import json
import random
import time
from collections import defaultdict
from contextlib import AsyncExitStack
from itertools import product
from statistics import median

from antline.door.link import Link
from antline.field.workspace import repository_id
from antline.fleet.records import trace_key
from benchmarks.common import show, sites
from tests.rigs.field import put_line, record, repository
from tests.rigs.nats import Nats, join

FEW, MANY, ROUNDS = 10, 10_000, 500


async def fill(site, scope, size, closing):
    """Start a node whose project has `size` claims by 50 holders, and open a session there."""
    project = repository(site.work)
    claims = {
        f"src/m{n % 100}/f{n}.py": {"claim": {"holder": f"as:a{n % 50}", "node": "other"}}
        for n in range(size)
    }
    if scope == "fleet":
        server = closing.enter_context(Nats(site.folder / "nats"))
        where = {"node": "other", "repository": repository_id(project)}
        async with server.jetstream() as jetstream:
            bucket = await jetstream.create_key_value(bucket="antline", history=1)
            for key, fields in claims.items():
                value = json.dumps(record(key, **fields, **where)).encode()
                await bucket.put(trace_key(key), value)
        join(site, server.url, "east")
    else:
        (folder := project / ".git" / "antline").mkdir()
        lines = (put_line(key, **fields) for key, fields in claims.items())
        (folder / "claims.jsonl").write_bytes(b"".join(lines))
        site.start()
    link = await closing.enter_async_context(Link("bench", site.home))
    await link.call("open", session="editor", cwd=str(project))
    return link


async def allowed(link, scope):
    answer = await link.call("may_edit", session="editor", paths=["src/m1/free.py"])
    assert not answer["refusal"]


async def refused(link, scope):
    assert (await link.call("may_edit", session="editor", paths=["src/m1/f1.py"]))["refusal"]


async def claim_and_clear(link, scope):
    call = {"key": "src/m1/mine.py", "scope": scope}
    claim = call | {"title": "Mine", "claim": True}
    await link.call("tool", session="editor", name="stigmergy_leave", arguments=claim)
    await link.call("tool", session="editor", name="stigmergy_clear", arguments=call)


WORK = {
    "an edit that may go on": allowed,
    "an edit that is refused": refused,
    "a claim and its release": claim_and_clear,
}


async def measure(new_site, scope):
    async with AsyncExitStack() as closing:
        links = {size: await fill(new_site(), scope, size, closing) for size in (FEW, MANY)}
        times = defaultdict(list)
        for (what, work), _ in product(WORK.items(), range(ROUNDS)):
            for size in random.sample(list(links), 2):  # So that neither always goes first.
                began = time.perf_counter()
                await work(links[size], scope)
                times[what, size].append(time.perf_counter() - began)
    for what in WORK:
        few, many = (median(times[what, size]) for size in (FEW, MANY))
        baseline = f"{few * 1e6:.0f} µs with {FEW}"
        show(f"{scope}, {MANY:,}: {what}", f"{many * 1e6:.0f} µs", baseline, many / few)


def main():
    random.seed(0)
    for scope in ("workspace", "fleet"):
        with sites() as new_site:
            asyncio.run(measure(new_site, scope))
