"""What the check for claims adds to a real DSH step that writes a file."""

import statistics
from itertools import pairwise

from antline.demo.model import Call
from benchmarks.common import show, sites
from tests.rigs.dsh import DshRig

STEPS, WARM_UP, ROUNDS = 20, 3, 10


def main():
    with sites() as new_site:
        site = new_site().agent("lily").start()
        site.tool("stigmergy_leave", "lily", key="src", title="Mine", claim=True)
        host = DshRig(site, "ada").start()
        host.press("time", event="fs/write-intent")  # DSH's own hooks count as ours.
        steps, checks = [], []
        for number in range(WARM_UP + ROUNDS):
            calls = [Call("write", file_path=f"{number}-{n}", content="x") for n in range(STEPS)]
            requests = host.turn(f"s{number}", *calls)
            times = host.press("times")
            assert len(times) == STEPS
            if number >= WARM_UP:
                steps += [(b.at - a.at) * 1000 for a, b in pairwise(requests)]
                checks += times
    step, check = statistics.median(steps), statistics.median(checks)
    baseline = f"less the check {step - check:.2f} ms"
    show("a scripted DSH edit step", f"{step:.2f} ms", baseline, step / (step - check), "1.05x")


if __name__ == "__main__":
    main()
