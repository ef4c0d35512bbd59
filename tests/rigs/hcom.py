"""The real hcom, the nearest rival, around the real Claude Code. Only a benchmark needs it."""

import re
import subprocess
import sys
from functools import cached_property

from tests.rigs.claude import ClaudeRig
from tests.rigs.install import HOSTS
from tests.rigs.mock_peer import MockPeer

VERSION = "0.7.31"
FOLDER = HOSTS / f"hcom-{VERSION}"
PROGRAM = FOLDER / "bin" / "hcom"


def install():
    if not PROGRAM.exists():
        uv = sys.executable, "-m", "uv", "--quiet"
        subprocess.run([*uv, "pip", "install", "--prefix", FOLDER, f"hcom=={VERSION}"], check=True)


class HcomRig(ClaudeRig):
    """`hcom claude`. Those on one site can write to each other."""

    def __init__(self, site):
        super().__init__(site, "unused")  # With no name, it would run `antline connect`.
        self.agent = None
        (flags := site.folder / "hcom" / ".tmp" / "flags").mkdir(parents=True, exist_ok=True)
        (flags / "update_check").touch()  # It takes today's check for done.
        dead_end = MockPeer(site, (403, {})).origin
        self.env |= {
            "http_proxy": dead_end,
            "https_proxy": dead_end,
            "no_proxy": "127.0.0.1",
            "HCOM_DIR": str(site.folder / "hcom"),
            "HCOM_RELAY_ENABLED": "0",
            "PATH": f"{PROGRAM.parent}:{self.env['PATH']}",
        }

    def command(self, *arguments):
        return [str(PROGRAM), "claude", *self.usual, *arguments]

    def send(self, other, text):
        """The call with which this model writes to the other, which has had a turn."""
        return self.shell(f"hcom send @{other.own_name} --name {self.own_name} -- '{text}'")

    @cached_property
    def own_name(self):
        return re.search(r"Your name: (\w+)", self.requests()[0].history)[1]
