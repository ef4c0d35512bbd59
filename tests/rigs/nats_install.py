"""Unpack a nats-server that is new enough for a cluster into .hosts/, from Debian's next release.

apt keeps its lists in a temporary folder, so the machine's own packages and sources stay as they
are. Single servers are tested on the machine's own, older, nats-server.
"""

import subprocess
import tempfile
from pathlib import Path

RELEASE, VERSION = "forky", "2.15.*"
FOLDER = Path(__file__).parents[2] / ".hosts" / "nats"
NEW_SERVER = FOLDER / "usr" / "sbin" / "nats-server"


def install():
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        (scratch / "lists" / "partial").mkdir(parents=True)
        mirror = _run("apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian")
        keys = "/usr/share/keyrings/debian-archive-keyring.gpg"
        source = f"deb [signed-by={keys}] {mirror.split()[0]} {RELEASE} main\n"
        (scratch / "sources.list").write_text(source)
        options = [
            f"-oDir::Etc::sourcelist={scratch / 'sources.list'}",
            "-oDir::Etc::sourceparts=/dev/null",
            f"-oDir::State::lists={scratch / 'lists'}",
            f"-oDir::Cache={scratch}",
        ]
        _run("apt-get", *options, "update")
        _run("apt-get", *options, "download", f"nats-server={VERSION}", cwd=scratch)
        FOLDER.mkdir(parents=True, exist_ok=True)
        _run("dpkg", "--extract", next(scratch.glob("*.deb")), FOLDER)


def _run(*command, cwd=None):
    return subprocess.check_output(command, cwd=cwd, text=True)


if __name__ == "__main__":
    install()
