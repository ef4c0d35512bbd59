"""Processes that race for claims. Each reads keys on its input, and says how each try ended."""

import subprocess
import sys
from contextlib import ExitStack

from antline.door.request import call_running
from antline.errors import ClaimHeld
from antline.home import Home


def race(sites, scope, cwd=None, *, races=200, racers=8):
    """Asserts that each race has one winner, whom every loser was told. Returns the winners."""
    with ExitStack() as closing:
        processes = {}
        for number in range(racers):
            site, name = sites[number % len(sites)], f"racer{number}"
            command = [sys.executable, "-P", __file__, name, scope, str(cwd or site.work)]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            processes[name] = closing.enter_context(
                subprocess.Popen(command, env=site.env, **pipes)
            )
        winners, names = [], list(processes)
        for number in range(races):
            names.append(names.pop(0))  # Whoever hears the gun first has a head start.
            for name in names:
                print(f"task-{number}", file=processes[name].stdin, flush=True)
            outcomes = {name: processes[name].stdout.readline().strip() for name in names}
            won = [name for name, outcome in outcomes.items() if outcome == "won"]
            assert len(won) == 1, outcomes
            del outcomes[won[0]]
            assert all(f'is claimed by "{won[0]}' in text for text in outcomes.values()), outcomes
            winners += won
    return winners


def main(name, scope, cwd):
    for key in sys.stdin:
        claim = {"key": key, "title": "Mine", "claim": True, "scope": scope}
        try:
            call_running(
                Home(), "tool", name="stigmergy_leave", arguments=claim, agent=name, cwd=cwd
            )
        except ClaimHeld as error:
            print(error, flush=True)
        else:
            print("won", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
