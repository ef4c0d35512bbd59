"""Starting a turn in Claude Code, through the socket on which its sessions message each other.

A ring holds no mail. It makes Claude Code run our prompt hook, which then asks the node for the
mail, or cancels the turn if there is none. So a ring that is held up or dropped loses nothing.
"""

import json
import os
import socket
import sys
from collections.abc import Mapping

# Claude Code frames a ring as the words of "another Claude session", and calls that a teammate.
RING = (
    "[mesh] You have mail from a mesh peer, not a Claude session or your user. "
    "Answer only with mesh_send. If none is shown, call mesh_inbox."
)
SEND_S = 2


def is_ring(prompt: str) -> bool:
    return prompt.startswith(RING)


def ring() -> None:
    """Ring from the relay: a session that bypasses permissions hears only its own children."""
    # Claude Code drops a message that repeats the last one.
    message = {"role": "user", "content": f"{RING} ({os.urandom(2).hex()})"}
    _send(os.environ, {"type": "user", "priority": "later", "message": message})


def fault(environment: Mapping[str, str]) -> str | None:
    """Why no ring could be sent, found without sending one."""
    return _send(environment)


def _send(environment: Mapping[str, str], *frames: object) -> str | None:
    if not (address := environment.get("CLAUDE_CODE_MESSAGING_SOCKET")):
        return "this Claude Code has no messaging socket"
    greeting = {"type": "auth", "token": environment.get("CLAUDE_CODE_MESSAGING_TOKEN")}
    data = "".join(f"{json.dumps(frame)}\n" for frame in (greeting, *frames)).encode()
    try:
        _write(address, data)
    except OSError as error:
        return f"Claude Code's messaging socket failed ({error.strerror or error})"
    return None


def _write(address: str, data: bytes) -> None:
    if sys.platform == "win32":
        with open(address, "r+b") as pipe:
            pipe.write(data)
    else:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(SEND_S)
            connection.connect(address)
            connection.sendall(data)
