"""Finding and ending what a team has started."""

import time
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from pathlib import Path

import psutil

TEAM_MARK = "ANTLINE_TEAM"  # The team's own folder, in the environment of all that it starts.


def started_by(team: Path, hosts: Iterable[psutil.Process]) -> set[psutil.Process]:
    """The hosts, their descendants, and whatever has left them but still has the team's mark."""
    found = set()
    for host in hosts:
        with suppress(psutil.Error):
            found |= {host, *host.children(recursive=True)}
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if process.environ().get(TEAM_MARK) == str(team):
                found.add(process)
    return found


def by_id(pids: Iterable[int]) -> set[psutil.Process]:
    found = set()
    for pid in pids:
        with suppress(psutil.Error):
            found.add(psutil.Process(pid))
    return found


def signal(processes: Iterable[psutil.Process], how: Callable[[psutil.Process], None]) -> None:
    for process in processes:
        with suppress(psutil.Error):
            how(process)


def wait(processes: Collection[psutil.Process], timeout: float) -> set[psutil.Process]:
    """Return those that are still running after `timeout`."""
    deadline = time.monotonic() + timeout
    while (left := set(filter(_is_running, processes))) and time.monotonic() < deadline:
        time.sleep(0.02)
    return left


def _is_running(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
