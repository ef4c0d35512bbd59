"""Every hook: it passes the event to the adapter. It is run as a script, to start quickly.

With no adapter it says nothing, and Qwen Code carries on.
"""

import os
import socket
import sys


def ask(folder: str) -> bytes:
    event = sys.stdin.buffer.read()
    with open(os.path.join(folder, f"{os.environ['QWEN_CODE_LAUNCHER_PID']}.hooks"), "rb") as file:
        port, token, proof = file.read().split()
    with socket.socket() as adapter, adapter.makefile("rb") as answer:
        adapter.connect(("127.0.0.1", int(port)))
        adapter.sendall(token)
        if answer.read(len(proof)) != proof:  # The port may be another user's by now.
            return b""
        adapter.sendall(event)
        adapter.shutdown(socket.SHUT_WR)
        return answer.read()


if __name__ == "__main__":
    try:
        sys.stdout.buffer.write(ask(sys.argv[1]))
    except (OSError, KeyError):
        sys.exit()
