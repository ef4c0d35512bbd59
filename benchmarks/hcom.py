"""antline beside hcom, both around the real Claude Code: delay, steps, memory and context."""

import json
import queue
import re
from functools import partial
from pathlib import Path

import psutil

from antline.hosts.hub.address import published
from benchmarks.common import in_turn, show, sites
from benchmarks.hosts import in_turn_for, turn_ms, wake_ms, without_antline
from tests.rigs import hcom, script
from tests.rigs.claude import ClaudeRig

SENDS = 29  # Claude Code limits the rate of a longer run of wakes.
STEPPING_S = 45
TEAM = ("ada", "bob", "eve", "ivy")


def sending(sender, call_for):
    """Begin a turn that never ends. Each use of the result has the model answer with a send."""
    calls = queue.SimpleQueue()
    sender.plans.default = lambda request: calls.get()
    sender.begin()
    return lambda text: calls.put(call_for(text))


def megabytes_beside(hosts, *shared):
    """For each host, as RSS and as PSS, which counts a page that processes share only once."""
    beside = [x for host in hosts for x in host.processes() if x.name() != "claude"]
    sizes = [each.memory_full_info() for each in (*beside, *map(psutil.Process, shared))]
    return [sum(getattr(x, kind) for x in sizes) / len(hosts) / 1e6 for kind in ("rss", "pss")]


def compare(measure, ours, theirs, unit, goal=""):
    show(measure, f"{ours:,.1f} {unit}", f"hcom: {theirs:,.1f} {unit}", ours / theirs, goal)


def compare_memory(site, ours, theirs):
    rival = megabytes_beside(theirs)
    shared = published(site.home).pid, site.pid
    for what, pids in ("the relay", ()), ("with hub and node", shared):
        for kind, *sizes in zip(("RSS", "PSS"), megabytes_beside(ours, *pids), rival, strict=True):
            compare(f"beside each of {len(ours)}, {what}, {kind}", *sizes, "MB")


def first_request_bytes(host):
    body = host.requests()[0].body
    return len(json.dumps(body, ensure_ascii=False, separators=(",", ":")).encode())


def with_silent_hooks(site):
    """Our plugin, but a server that does nothing: what Claude Code itself spends on a hook."""
    host = ClaudeRig(site)
    servers = host.folder / "skills" / "antline" / ".mcp.json"
    silent = json.dumps(str(Path(__file__).with_name("silent_server.py")))
    servers.write_text(re.sub(r'"-m",\s*"antline[\w.]+"', silent, servers.read_text()))
    return host


def started(host):
    host.start().turn()
    return host


def main():
    hcom.install()
    with sites() as new_site:
        site, rivals_site = new_site(), new_site()
        for name in TEAM:
            site.agent(name, team="all", runaway_limit=1000)
        site.start()
        ours, theirs = [started(ClaudeRig(site, TEAM[0]))], [started(hcom.HcomRig(rivals_site))]
        bare = started(without_antline("claude", new_site()))
        silent = started(with_silent_hooks(new_site()))

        *sizes, bare_size = map(first_request_bytes, (*ours, *theirs, bare))
        compare("tools and standing prompt", *(x - bare_size for x in sizes), "B", "at most 0.8x")

        measures = (partial(turn_ms, host) for host in (*ours, silent, *theirs, bare))
        *steps, bare_step = in_turn_for(STEPPING_S, *measures)
        added, floor, rival = (step - bare_step for step in steps)
        compare(f"added to a step of {bare_step:.1f} ms", added, rival, "ms", "at most 0.5x")
        compare("added by a hook that does nothing", floor, rival, "ms")
        bare.kill()
        silent.kill()

        compare_memory(site, ours, theirs)
        for name in TEAM[1:]:
            ours.append(started(ClaudeRig(site, name)))
            theirs.append(started(hcom.HcomRig(rivals_site)))
        compare_memory(site, ours, theirs)

        we_send = sending(ours[-2], lambda text: script.send(TEAM[-1], text, "do"))
        they_send = sending(theirs[-2], partial(theirs[-2].send, theirs[-1]))
        wakes = partial(wake_ms, ours[-1], we_send), partial(wake_ms, theirs[-1], they_send)
        delays = in_turn(*wakes, rounds=SENDS)
        compare("from one model's send to the other's request", *delays, "ms", "at most 0.5x")


if __name__ == "__main__":
    main()
