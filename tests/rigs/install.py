"""Install the pinned hosts into .hosts/, with the Node that runs them and a real model server."""

import os
import shutil
import subprocess
from pathlib import Path

MANIFEST = Path(__file__).with_name("package.json")
HOSTS = Path(__file__).parents[2] / ".hosts"
PROGRAMS = HOSTS / "node_modules" / ".bin"
TOOLS = HOSTS / "programs" / "bin"
FROM_CONDA_FORGE = ("nodejs=24.16.0", "llama.cpp=9222=cpu*")


def install():
    HOSTS.mkdir(exist_ok=True)
    action = "install" if TOOLS.exists() else "create"
    place = ["--prefix", TOOLS.parent, "--override-channels", "--channel", "conda-forge"]
    _run("micromamba", action, "--yes", "--quiet", *place, *FROM_CONDA_FORGE)
    shutil.copy(MANIFEST, HOSTS)
    _run("npm", "install", "--no-audit", "--no-fund", "--no-package-lock", "--ignore-scripts")
    # The one install script that is needed: it puts the native program in its place.
    _run("node", HOSTS / "node_modules" / "@anthropic-ai" / "claude-code" / "install.cjs")


def _run(*command):
    environment = os.environ | {"PATH": f"{TOOLS}{os.pathsep}{os.environ['PATH']}"}
    subprocess.run(command, cwd=HOSTS, env=environment, check=True)


if __name__ == "__main__":
    install()
