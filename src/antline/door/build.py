"""Which antline the running node is, so that an upgraded install knows to take over.

This has a file of its own because adapters of 0.1.0 refuse a door.json with any more keys.
"""

import json
import os
from contextlib import suppress
from typing import NamedTuple

from antline import version
from antline.home import Home


class Build(NamedTuple):
    pid: int
    parent: int  # On Windows, a virtual environment's python.exe starts the real one as its child.
    version: str
    path: str  # A file of the install, and when that was written.
    installed_ns: int
    proxies: dict[str, str]  # From the node's environment, without passwords.


def this_build(proxies: dict[str, str]) -> Build:
    path = os.path.realpath(version.__file__)
    return Build(
        os.getpid(), os.getppid(), version.VERSION, path, os.stat(path).st_mtime_ns, proxies
    )


def node_build(home: Home) -> Build | None:
    """The build of the node that door.json names. None if it has left no record, as 0.1.0 does."""
    with suppress(OSError, ValueError, TypeError, KeyError):
        record = json.loads(home.build.read_bytes())
        if record["pid"] == json.loads(home.door.read_bytes())["pid"]:
            return Build(*(record[field] for field in Build._fields))
    return None


def node_is_older(home: Home) -> bool:
    """Whether the node has a lower version, or ours from an install that was since replaced.

    Two installs of one version are equals, so neither ever displaces the other.
    """
    if not (theirs := node_build(home)):
        return home.door.exists()
    if theirs.version != version.VERSION:
        return _numbers(theirs.version) < _numbers(version.VERSION)
    try:
        return os.stat(theirs.path).st_mtime_ns != theirs.installed_ns
    except OSError:  # Uninstalled, or only out of our sight, as in another container.
        return False


def _numbers(text: str) -> list[int]:
    return [int(part) for part in text.split(".") if part.isdecimal()]
