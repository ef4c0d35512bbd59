"""Pi loads adapter.mjs as an extension."""

import os
from pathlib import Path

from antline.home import Home, write_atomically
from antline.hosts import Change, loader
from antline.hosts.launch import agent_environment, become

ADAPTER = Path(__file__).with_name("adapter.mjs")


def run(home: Home, agent: str, argv: list[str]) -> int:
    extension = home.path / "pi" / "antline.js"
    write_atomically(extension, loader.source(home, ADAPTER))
    argv = [argv[0], "--extension", str(extension), *argv[1:]]
    return become(argv, agent_environment(home, agent))


def connect(home: Home) -> list[Change]:
    return loader.install(_extension(), loader.source(home, ADAPTER))


def disconnect(home: Home) -> list[Change]:
    return loader.remove(_extension())


def _extension() -> Path:
    folder = Path(os.environ.get("PI_CODING_AGENT_DIR") or "~/.pi/agent").expanduser()
    return folder / "extensions" / "antline.js"
