"""What antline costs a real DSH agent in bytes and time, and the machine while nothing happens."""

import json
import statistics
import time
from itertools import pairwise

import psutil

from antline import tools
from antline.demo.model import Call
from benchmarks.common import in_turn, megabytes, show, sites
from tests.rigs.dsh import DshRig
from tests.rigs.script import Gate

STEPS = 20


def title(number):
    return f"Fact {number}: ".ljust(40, "x")


def context_bytes():
    with sites() as new_site:
        site = new_site().start()
        for number in range(12):
            site.tool("stigmergy_leave", key=f"task-{number}", title=title(number))
        host = DshRig(site, "ada").start()
        # DSH adds a reminder to a call that is repeated, so each has a key of its own.
        first, second, third = (Call("stigmergy_clear", key=key) for key in "abc")
        host.begin("desk", first, second, changing := Gate(third))
        changing.wait()
        site.tool("stigmergy_leave", key="task-3", title=title(99))
        changing.open()
        host.wait_for_turns("desk", 1)
        requests = host.requests()
        growth = [after.size - before.size for before, after in pairwise(requests)]
        assert requests[2].news == requests[2].results[0]
        snapshot = len(json.dumps(requests[0].news[requests[0].news.index("[field]") :]))
        show("bytes added to a step, nothing changed", f"{growth[1] - growth[0]} B", goal="0")
        added = growth[2] - growth[1]
        baseline = f"all 12 again {snapshot} B"
        show(
            "bytes added to a step, one trace changed",
            f"{added} B",
            baseline,
            added / snapshot,
            "175 B",
        )
    usual, with_registry = standing_bytes(registry=False), standing_bytes(registry=True)
    show("tools and the standing prompt", f"{usual} B", f"with a registry {with_registry} B")


def standing_bytes(*, registry):
    offered = tools.definitions(registry=registry)
    standing = [{k: v for k, v in tool.items() if k != "group"} for tool in offered]
    prompt = tools.FIELD_PROMPT + tools.mesh_prompt("ada")
    return len((json.dumps(standing, separators=(",", ":")) + prompt).encode())


def step_time(pairs=5):
    """Two processes of one program differ by a few percent, so several pairs are measured."""
    ours, bare = sorted((one_pair() for _ in range(pairs)), key=lambda x: x[0] / x[1])[pairs // 2]
    baseline = f"without antline {bare:.2f} ms"
    show("a scripted DSH step", f"{ours:.2f} ms", baseline, ours / bare, "1.05x")


def one_pair():
    with sites() as new_site:
        site = new_site().start()
        for number in range(12):
            site.tool("stigmergy_leave", key=f"task-{number}", title=title(number))
        (site.work / "note.txt").write_text("A note.")
        plain = DshRig(site)
        site.cli("disconnect", "dsh", env=plain.env)
        hosts = DshRig(site, "ada").start(), plain.start()

        def steps(host):
            def measure():
                session = f"s{len(host.requests())}"
                calls = [Call("read", file_path="note.txt", limit=n + 1) for n in range(STEPS)]
                requests = host.turn(session, *calls)
                assert "A note." in requests[-1].results[0]
                return statistics.median(b.at - a.at for a, b in pairwise(requests)) * 1000

            return measure

        in_turn(*map(steps, hosts), rounds=5)  # Until the JavaScript is compiled.
        return in_turn(*map(steps, hosts), rounds=21)


def idle_node(seconds=20):
    with sites() as new_site:
        site = new_site().agent("ada").start()
        DshRig(site, "ada").start().turn("desk")
        node = psutil.Process(site.pid)
        time.sleep(20)  # Until the timers of its start have run.
        before = node.num_ctx_switches().voluntary, sum(node.cpu_times()[:2])
        time.sleep(seconds)
        woke = node.num_ctx_switches().voluntary - before[0]
        used = sum(node.cpu_times()[:2]) - before[1]
        show(
            f"idle node over {seconds} s, a session open",
            f"{used:.2f} s CPU",
            f"woke {woke} times",
            goal="0",
        )
        show("idle node, memory", f"{megabytes(site.pid):.0f} MB", goal="70 MB")


def main():
    context_bytes()
    step_time()
    idle_node()


if __name__ == "__main__":
    main()
