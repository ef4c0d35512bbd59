"""antline beside hcom, both around the real Claude Code: delay, steps, memory and context."""

import json
import os
import queue
import re
import time
from functools import partial
from pathlib import Path

import psutil

from antline.hosts.hub.address import published
from benchmarks.common import in_turn, show, sites
from benchmarks.hosts import in_turn_for, turn_ms, without_antline
from tests.rigs import hcom, script
from tests.rigs.claude import ClaudeRig

SENDS, STEPPING_S = 31, 50
TEAM = ("ada", "bob", "eve", "ivy")
THINKING_S = 0.3  # Before a send. No real model is quicker, and the terminals come to rest.


class Pair:
    """One model sends again and again in one turn, and each message wakes the other."""

    def __init__(self, sender, recipient, send):
        self.recipient, self.send = recipient, send
        self.calls, self.heard = queue.SimpleQueue(), queue.SimpleQueue()
        recipient.plans.default = lambda request: self.heard.put(request) or "Done."
        sender.plans.default = lambda request: self.calls.get()
        sender.begin()

    def delay_ms(self):
        """From the sender's answer leaving its model to the recipient's model being asked."""
        call = self.send(text := f"Job {os.urandom(4).hex()}.")
        self.recipient.rest()
        time.sleep(THINKING_S)
        sent = time.perf_counter()
        self.calls.put(call)
        request = self.heard.get(timeout=30)
        assert text in request.news, request.news
        return 1000 * (request.at - sent)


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

        pairs = (
            Pair(*ours[-2:], lambda text: script.send(TEAM[-1], text, "do")),
            Pair(*theirs[-2:], partial(theirs[-2].send, theirs[-1])),
        )
        delays = in_turn(*(pair.delay_ms for pair in pairs), rounds=SENDS)
        compare("from one model's send to the other's request", *delays, "ms", "at most 0.5x")


if __name__ == "__main__":
    main()
