"""Starting a node in the background. Any number of clients may try at once; its lock picks one."""

import os
import subprocess
import sys
import tempfile
import time
from typing import IO

from antline.door.call import address, call_running
from antline.errors import AlreadyRunning, NodeUnavailable
from antline.home import Home
from antline.shell import MARK

START_S = 30
STOPPED = "It was stopped. `antline serve` starts it again."
# -P keeps a project's own antline.py, or any other module of its, off the node's path.
COMMAND = [sys.executable, "-P", "-m", "antline"]


def is_running(home: Home) -> bool:
    try:
        call_running(home, "ping", timeout=5)
    except NodeUnavailable:
        return False
    return True


def start_node(home: Home, *, unless_stopped: bool = False) -> None:
    """Return once a node answers. An adapter that only reconnects passes `unless_stopped`."""
    home.create()
    if not unless_stopped:
        home.stopped.unlink(missing_ok=True)
    deadline = time.monotonic() + START_S
    with tempfile.TemporaryFile() as complaints:
        child = None
        while time.monotonic() < deadline:
            if is_running(home):
                # Leave no loser behind. Should the winner die meanwhile, ours takes over.
                if not child or child.poll() is not None or _is_the_node(home, child):
                    return
            elif home.stopped.exists():
                raise NodeUnavailable(STOPPED)
            # Whoever holds the lock may be on its way out, so losing the race means try again.
            elif not child or child.poll() == AlreadyRunning.exit_code:
                complaints.truncate(0)
                complaints.seek(0)
                child = _spawn(home, complaints)
            elif child.returncode is not None:
                raise NodeUnavailable(f"The node could not start. {_cause(child, complaints)}")
            time.sleep(0.02)
    raise NodeUnavailable(f"The node did not answer in {START_S} s. See {home.log}.")


def _is_the_node(home: Home, child: subprocess.Popen[bytes]) -> bool:
    # On Windows a virtual environment's python.exe starts the real one as its child.
    return sys.platform == "win32" or address(home).pid == child.pid


def _cause(child: subprocess.Popen[bytes], complaints: IO[bytes]) -> str:
    complaints.seek(0)
    said = complaints.read().decode(errors="replace").strip().splitlines()
    return said[-1].removeprefix("antline: ") if said else f"It ended with code {child.returncode}."


def _spawn(home: Home, complaints: IO[bytes]) -> subprocess.Popen[bytes]:
    environment = {key: value for key, value in os.environ.items() if key != MARK}
    return subprocess.Popen(
        [*COMMAND, "serve", "--on-demand"],
        cwd=home.path,
        env=environment | {"ANTLINE_HOME": str(home.path)},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=complaints,
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
    )
