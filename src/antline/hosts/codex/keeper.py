"""keeper.py PARENT FOLDER COMMAND...: run a server while PARENT lives, then remove the folder.

The parent becomes the terminal, so the server ends with that, even after `kill -9`. We watch its
process id, as a pipe would not survive Codex's npm launcher. This runs as a script, to stay small.
"""

import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress

GRACE_S = 2  # Asked to stop, the server would first finish its turns, with nobody watching.
WATCH_S = 0.25


def keep(parent: str, folder: str, *command: str) -> None:
    server = subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True)

    def end_with_the_terminal() -> None:
        while os.getppid() == int(parent):
            time.sleep(WATCH_S)
        with suppress(ProcessLookupError):
            server.terminate()
            time.sleep(GRACE_S)
            os.killpg(server.pid, signal.SIGKILL)

    threading.Thread(target=end_with_the_terminal, daemon=True).start()
    server.wait()
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    keep(*sys.argv[1:])
