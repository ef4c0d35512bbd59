"""Tests wait on conditions, never on the clock."""

import itertools
import os
import shutil
import socket
import sys
import time

import pytest

# In turn from a random start, so that none is given twice and processes seldom meet.
_start = int.from_bytes(os.urandom(2))
_ports = (10_000 + number % 20_000 for number in itertools.count(_start))


def until(condition, timeout=60):
    """Return the first true value of `condition`."""
    began = time.monotonic()
    while not (value := condition()):
        if (waited := time.monotonic() - began) > timeout:
            raise AssertionError(f"still false after {timeout} s: {condition.__qualname__}")
        time.sleep(min(0.01 + waited / 20, 0.05))  # A look may cost a process.
    return value


def free_port():
    """A port below the ephemeral range, so that no outgoing connection takes it meanwhile."""
    while True:
        port = next(_ports)
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        return port


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def missing(what):
    """In CI everything is installed, so nothing may be skipped."""
    if sys.platform == "win32":
        pytest.skip(f"it needs {what}, which CI does not have for Windows")
    (pytest.fail if os.environ.get("CI") else pytest.skip)(
        f"{what} is missing; .ci/run installs it"
    )


def program(name):
    return shutil.which(name, path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin") or missing(name)
