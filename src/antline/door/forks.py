"""Sockets that a forked child does not keep open.

The node learns that a program has died when its socket closes. A child that held a copy would
keep the program's sessions live, with their mail and claims.
"""

import os
import socket
import sys
from typing import Any
from weakref import WeakSet

_sockets: WeakSet[socket.socket] = WeakSet()


def unshared_socket(address_info: tuple[Any, ...]) -> socket.socket:
    """Make a socket for one result of `getaddrinfo`."""
    _sockets.add(made := socket.socket(*address_info[:3]))
    return made


def _drop_copies() -> None:
    """Each number stays taken, as objects in the child still own it and may close it."""
    with socket.socket() as unconnected:
        for each in _sockets:
            if each.fileno() >= 0:
                os.dup2(unconnected.fileno(), each.fileno(), inheritable=False)


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_drop_copies)
