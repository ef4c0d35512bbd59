"""Whether the mesh port is this home's, with or without a node."""

import os
import socket

from antline.door.call import NotRunning, call_running
from antline.home import Home
from antline.settings import MeshSettings


def port_problem(home: Home, mesh: MeshSettings) -> str | None:
    """Why peers would not find this home at its port. It starts no node."""
    try:
        problem: str | None = call_running(home, "ping")["port_problem"]
    except NotRunning:
        if cause := bind_fault(mesh):
            return (
                f"Cannot listen on {mesh.host}:{mesh.port}: {cause}. "
                f"Change mesh.port or mesh.host in {home.settings}."
            )
        return None
    return problem


def bind_fault(mesh: MeshSettings) -> str | None:
    """Why a node that started now could not open the port."""
    try:
        family = socket.AF_INET6 if ":" in mesh.host else socket.AF_INET
        socket.create_server((mesh.host, mesh.port), family=family).close()
    except (OSError, UnicodeError, TypeError) as error:
        number = getattr(error, "errno", None) or 0
        return os.strerror(number) if number > 0 else str(error)
    return None
