"""pane.py FILE: become the program that the file describes. tmux runs this as a script.

A pane would otherwise have the environment of whoever started the tmux server, and keys that were
passed to tmux would show on its command line.
"""

import json
import os
import sys
from pathlib import Path

FROM_TMUX = ("TERM", "TERM_PROGRAM", "TERM_PROGRAM_VERSION")

if __name__ == "__main__":
    path = Path(sys.argv[1])
    argv, folder, environment = json.loads(path.read_bytes())
    path.unlink()
    os.chdir(folder)
    terminal = {name: os.environ[name] for name in FROM_TMUX if name in os.environ}
    os.execve(argv[0], argv, environment | terminal)
