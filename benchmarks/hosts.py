"""What antline costs in each real host: the delay of a wake, the time of a step, and memory.

Each host runs twice, with antline and without, against a model that answers at once. A step is
the time from one model request to the next, with the host's shell tool running `true` between.
"""

import asyncio
import json
import multiprocessing
import os
import re
import signal
import statistics
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import pairwise

from antline.demo.model import ScriptedModel
from antline.hosts.hub.address import published
from benchmarks.common import in_turn, megabytes, show, sites
from tests.rigs import script
from tests.rigs.hosts import HOSTS
from tests.rigs.terminal import TerminalRig

STEPS = 8  # In a turn.
TURNS = 25
WAKES = 20
HOOKED = {"claude": "skills/antline/.mcp.json", "codex": "config.toml"}  # What names our server.
RELAYED = (*HOOKED, "qwen")


def exit_on_sigterm():
    """So that the hosts, nodes and tmux servers are ended, as they are after Ctrl-C."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))


def step_ms(requests):
    return statistics.median(1000 * (b.at - a.at) for a, b in pairwise(requests))


def turn_ms(host):
    shell = getattr(host, "shell", script.shell)
    # Each command differs, as hosts take a model that repeats itself to be stuck.
    return step_ms(host.turn(*(shell(f"true {os.urandom(4).hex()}") for _ in range(STEPS))))


def wake_ms(site, host, text):
    site.settled("ada")
    sent = time.perf_counter()
    site.send("lily", "ada", text, "do")
    return 1000 * (host.sees(text).at - sent)


def host_megabytes(host):
    if isinstance(host, TerminalRig):
        return sum(megabytes(process.pid) for process in host.processes())
    return megabytes(host.rig.host.process.pid)


def relay_megabytes(host):
    relays = (x for x in host.processes() if any("antline.hosts." in y for y in x.cmdline()[:4]))
    return sum(megabytes(relay.pid) for relay in relays)


def without_antline(name, site):
    host = HOSTS[name](site, None)
    site.cli("disconnect", name, env=getattr(host, "rig", host).env)
    return host


def with_silent_hooks(name, site):
    host = HOSTS[name](site, None)
    servers = host.folder / HOOKED[name]
    silent = json.dumps(os.path.join(os.path.dirname(__file__), "silent_server.py"))
    servers.write_text(re.sub(r'"-m",\s*"antline[\w.]+"', silent, servers.read_text()))
    return host.start()


def pydantic_turn(model_url, home):
    """Runs in a process of its own, and returns its size. Without a home, it has no antline."""
    from anthropic import AsyncAnthropic
    from pydantic_ai import Agent
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.providers.anthropic import AnthropicProvider

    def bash(command: str, description: str) -> int:
        return subprocess.run(command, shell=True).returncode

    async def run(*capabilities):
        client = AsyncAnthropic(base_url=model_url, api_key="dummy")
        model = AnthropicModel("scripted", provider=AnthropicProvider(anthropic_client=client))
        agent = Agent(model, tools=[bash], capabilities=capabilities)
        async with client, agent.run_stream_events("Go on.") as events:
            async for _ in events:
                pass
        return megabytes(os.getpid())

    async def run_as_ada():
        from antline import AsyncClient
        from antline.hosts.pydantic_ai import Antline

        async with AsyncClient("ada", home=home) as client:
            return await run(Antline(client))

    return asyncio.run(run_as_ada() if home else run())


def measure_pydantic(site):
    def turn(process, home):
        answers = iter([script.shell("true")] * STEPS + ["Done."])
        with ScriptedModel(lambda request: next(answers)) as model:
            sizes[home] = process.submit(pydantic_turn, model.url, home).result()
        return step_ms(model.requests)

    sizes, home = {}, site.home.path
    fresh = partial(ProcessPoolExecutor, 1, multiprocessing.get_context("spawn"))
    with fresh() as ours, fresh() as bare:
        steps = in_turn(partial(turn, ours, home), partial(turn, bare, None), rounds=TURNS)
    return steps, (sizes[home], sizes[None])


def measure(name, new_site):
    site = new_site().agent("ada", wake=["lily"], runaway_limit=1000).agent("lily").start()
    host = HOSTS[name](site, "ada").start()
    host.turn()
    wake = statistics.median(wake_ms(site, host, f"Wake {n}.") for n in range(WAKES))
    site.settled("ada")
    host.kill()
    if name == "pydantic-ai":
        (step, bare_step), (size, bare_size) = measure_pydantic(site)
    else:  # Anew, so that the two conversations are equally long.
        hosts = [HOSTS[name](site, "lily").start(), without_antline(name, new_site()).start()]
        if name in HOOKED:
            hosts.append(with_silent_hooks(name, new_site()))
        step, bare_step, *floor = in_turn(*(partial(turn_ms, x) for x in hosts), rounds=TURNS)
        size, bare_size = map(host_megabytes, hosts[:2])
    bare = f"a bare step: {bare_step:.1f} ms"
    show(f"{name}: send to model request", f"{wake:.1f} ms", bare, wake / bare_step)
    show(f"{name}: a step", f"{step:.1f} ms", bare, step / bare_step, "at most 1.05x")
    if name in HOOKED:
        show(
            f"{name}: a step",
            f"{step:.1f} ms",
            f"an empty hook: {floor[0]:.1f} ms",
            step / floor[0],
        )
    if name in RELAYED:
        relay, hub = relay_megabytes(hosts[0]), megabytes(published(site.home).pid)
        shared = f"the shared hub: {hub:.0f} MB"
        show(f"{name}: its relay", f"{relay:.1f} MB", shared, relay / hub, "at most 30 MB")
    show(f"{name}: memory", f"{size:.0f} MB", f"bare: {bare_size:.0f} MB", size / bare_size)


def main():
    for name in HOSTS:
        with sites() as new_site:
            measure(name, new_site)


if __name__ == "__main__":
    main()
