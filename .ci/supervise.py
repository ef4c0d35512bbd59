"""Run one job of CI. A hang ends as a failure, and no process of the job outlives it."""

import argparse
import ctypes
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

PR_SET_CHILD_SUBREAPER = 36


def supervise(command: list[str], minutes: float) -> int:
    # Nodes and hosts leave their process group. With this, each orphan becomes our child.
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    for number in (signal.SIGALRM, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, minutes * 60)
    started = time.monotonic()
    job = subprocess.Popen(command, stdin=subprocess.DEVNULL)
    try:
        while (ended := os.wait())[0] != job.pid:
            pass
        verdict = "FAILED" if ended[1] else "passed"
    except KeyboardInterrupt:
        verdict = "WAS STOPPED"
    signal.alarm(0)
    end_children()
    used = os.times()
    seconds, cpu = time.monotonic() - started, used.children_user + used.children_system
    print(f"== {command[0]} {verdict} after {seconds:.0f} s ({cpu:.0f} s of CPU)")
    return 0 if verdict == "passed" else 1


def end_children() -> None:
    """Each one that ends leaves its own children to us, so go on until there is none."""
    while children := Path(f"/proc/self/task/{os.getpid()}/children").read_text().split():
        for pid in children:
            with suppress(ProcessLookupError):
                if words := Path(f"/proc/{pid}/cmdline").read_text(errors="replace").strip("\0"):
                    print("Ending", pid, *words.split("\0")[:6])
            os.kill(int(pid), signal.SIGKILL)
            os.waitpid(int(pid), 0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, required=True)
    parser.add_argument("command", nargs=argparse.REMAINDER)
    sys.exit(supervise(**vars(parser.parse_args())))
