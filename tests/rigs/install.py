"""Install the pinned hosts into .hosts/, with JavaScript runtimes and a real model server."""

import os
import shutil
import subprocess
from pathlib import Path

MANIFEST = Path(__file__).with_name("package.json")
HOSTS = Path(__file__).parents[2] / ".hosts"
PROGRAMS = HOSTS / "node_modules" / ".bin"
TOOLS = HOSTS / "programs" / "bin"
BUN = HOSTS / "bun" / "bin" / "bun"
# By where they go. Bun and Node need different releases of ICU.
FROM_CONDA_FORGE = {TOOLS: ["nodejs=24.16.0", "llama.cpp=9222=cpu*"], BUN.parent: ["bun=1.3.11"]}


def install():
    HOSTS.mkdir(exist_ok=True)
    for folder, packages in FROM_CONDA_FORGE.items():
        action = "install" if folder.exists() else "create"
        place = ["--prefix", folder.parent, "--override-channels", "--channel", "conda-forge"]
        _run("micromamba", action, "--yes", "--quiet", *place, *packages)
    shutil.copy(MANIFEST, HOSTS)
    _run("npm", "install", "--no-audit", "--no-fund", "--no-package-lock", "--ignore-scripts")
    # The one install script that is needed: it puts the native program in its place.
    _run("node", HOSTS / "node_modules" / "@anthropic-ai" / "claude-code" / "install.cjs")


def _run(*command):
    environment = os.environ | {"PATH": f"{TOOLS}{os.pathsep}{os.environ['PATH']}"}
    subprocess.run(command, cwd=HOSTS, env=environment, check=True)


if __name__ == "__main__":
    install()
