"""What more agents, more ended sessions and more unread mail cost: large against small.

python -m benchmarks growth
"""

import subprocess
import time
from contextlib import ExitStack
from functools import partial

import psutil

from antline import Client
from antline.door.start import COMMAND
from antline.field.folder import MirrorFolder
from antline.settings import FieldSettings
from benchmarks.common import in_turn, show, sites
from benchmarks.scale import add_mail, cpu_s, milliseconds
from tests.rigs.field import put_line


def clients(new_site):
    def cost(number, together):
        """The CPU time of this process and the node. Each client adds its agent."""
        site = new_site().agent("first").start()
        began = time.process_time() + cpu_s(site)
        with ExitStack() as connected:
            for each in range(number):
                connected.enter_context(Client(f"a{each}", home=site.home.path, cwd=site.work))
                if not together:
                    connected.close()
        used = time.process_time() + cpu_s(site) - began
        site.kill()
        return used

    for name, together in (("in turn", False), ("all connected", True)):
        many, few = in_turn(*(partial(cost, n, together) for n in (200, 20)))
        show(f"200 new clients, {name}", f"{many:.2f} s", f"20: {few:.2f} s", many / few, "10x")


def mirrors(new_site):
    def filled(number, expires_in_s):
        site, expires = new_site().start(), (time.time() + expires_in_s) * 1000
        folder = MirrorFolder(site.work, FieldSettings().directory)
        folder.path.mkdir()
        for each in range(number):
            folder.session_file(f"s{each}").write_bytes(put_line(f"k{each}", expiresAt=expires))
        return site

    def compare(name, pair, goal, rounds=5):
        reads = (partial(milliseconds, site.cli, "trace", "read") for site in pair)
        many, few = in_turn(*reads, rounds=rounds)
        label = f"trace read, 5,000 sessions, {name}"
        show(label, f"{many:.0f} ms", f"500: {few:.0f} ms", many / few, goal)

    expired, live = ([filled(number, life) for number in (5000, 500)] for life in (-1, 3600))
    compare("expired, first", expired, "10x", rounds=1)
    compare("expired", expired, "1x")
    compare("live traces", live, "10x")
    for site in live:
        site.cli("prune", "--days", 0)
    compare("pruned", live, "1x")


def peak_megabytes(site, *command):
    """Of the command and of a node that has just started, sampled as the command runs."""
    node = psutil.Process(site.start().pid)
    peaks = [0, 0]
    options = {"env": site.env, "cwd": site.work, "stdout": subprocess.DEVNULL}
    with psutil.Popen([*COMMAND, *command], **options) as process:
        while process.status() != psutil.STATUS_ZOMBIE:
            peaks = [
                max(n, x.memory_info().rss) for n, x in zip(peaks, (process, node), strict=True)
            ]
            time.sleep(0.002)
    assert process.returncode == 0
    site.kill()
    return sum(peaks) / 1e6


def unread(new_site):
    pair = []
    for number in (1000, 100):
        pair.append(site := new_site().agent("lead").agent("ada", offline="keep").start())
        site.kill()
        add_mail(site, [("lead", "ada", "word " * 40_000)] * number, "pending", questions=True)
    for command in ("inbox ada", "inbox ada --json", "log -n 1000", "status", "report"):
        many, few = (peak_megabytes(site, *command.split()) for site in pair)
        label = f"{command}, 1,000 unread of 200 kB"
        show(label, f"{many:.0f} MB", f"100: {few:.0f} MB", many / few, "1x")


def main():
    for part in (clients, mirrors, unread):
        with sites() as new_site:
            part(new_site)


if __name__ == "__main__":
    main()
