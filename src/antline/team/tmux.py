"""A team's tmux session.

tmux expands `#` in many arguments, and gives a command of one word to a shell. So it is given only
its own ids, names that `portable_name` has passed, and commands of several words.
"""

import hashlib
import itertools
import os
import shlex
import shutil
import subprocess
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from antline.errors import ServiceUnavailable
from antline.hosts.launch import become
from antline.text import one_line

PANES_IN_A_WINDOW = 4
ANSWER_S = 20
_UNATTACHED_SIZE = (200, 60)
# Holds a new pane open until it is set to outlive its program, whose last words we may need.
_PLACEHOLDER = ("sleep", "60")
_PANE = "#{@antline_team} #{@antline_agent} #{pane_id} #{window_id} #{session_id} #{pane_pid} "


class Pane(NamedTuple):
    agent: str  # Empty for one that the person opened.
    id: str
    window: str
    session: str
    pid: int
    dead: bool


def is_installed() -> bool:
    return bool(shutil.which("tmux"))


class TmuxSession:
    """It is known by a tag, so that a session of the person's with the same name is left alone."""

    def __init__(self, name: str, folder: Path, socket: str | None) -> None:
        """`folder` is the team's own. If `socket` has no such session, the usual server is used."""
        self._name = name
        self._tag = hashlib.sha256(os.fsencode(folder.resolve())).hexdigest()[:16]
        self.socket = socket
        if socket and not self._all_panes():
            self.socket = None

    def panes(self) -> dict[str, Pane]:
        """By the name of each one's agent."""
        return {pane.agent: pane for pane in self._all_panes() if pane.agent}

    def run(self, agent: str, argv: list[str], folder: Path) -> None:
        """Run a command in the agent's pane, which is made if there is none."""
        pane = self.panes().get(agent)
        target = pane.id if pane else self._add_pane(folder)
        self._tmux(
            *("set-option", "-p", "-t", target, "remain-on-exit", "on", ";"),
            *("respawn-pane", "-k", "-t", target, *argv, ";"),
            *("set-option", "-p", "-t", target, "@antline_agent", agent, ";"),
            *("set-option", "-w", "-t", target, "pane-border-status", "top", ";"),
            *("set-option", "-w", "-t", target, "pane-border-format", " #{@antline_agent} "),
        )

    def last_lines(self, pane: Pane, count: int) -> list[str]:
        screen = self._tmux("capture-pane", "-pJ", "-S", "-100", "-t", pane.id, check=False)
        return [line.strip() for line in screen.splitlines() if line.strip()][-count:]

    def close_panes(self) -> None:
        """The session ends with them, unless the person has opened others in it."""
        for pane in self.panes().values():
            self._tmux("kill-pane", "-t", pane.id, check=False)

    def attach_command(self) -> str:
        name = self._ask("session_name").strip()
        is_usual = self._tmux("display-message", "-p", "#{socket_path}", usual=True, check=False)
        server = [] if is_usual.strip("\n") == self.socket else ["-S", str(self.socket)]
        return shlex.join(["tmux", *server, "attach", "-t", name])

    def attach(self) -> int:
        """Hand over the terminal. One that shows this server already is switched, not nested."""
        environment, session = dict(os.environ), self._all_panes()[0].session
        is_inside = environment.get("TMUX", "").rsplit(",", 2)[0] == self.socket
        if not is_inside:
            environment.pop("TMUX", None)
        verb = "switch-client" if is_inside else "attach-session"
        return become(["tmux", "-S", str(self.socket), verb, "-t", session], environment)

    def _add_pane(self, folder: Path) -> str:
        panes, made = self._all_panes(), ("-d", "-P", "-F", "#{pane_id}")
        if not panes:
            return self._create(folder, made)
        sizes = Counter(pane.window for pane in panes)
        last = next((x for x in reversed(panes) if x.agent), None)
        if last and sizes[last.window] < PANES_IN_A_WINDOW:
            split = "split-window", *made, "-t", last.id, *_PLACEHOLDER
            tile = "select-layout", "-t", last.window, "tiled"
            if added := self._tmux(*split, ";", *tile, check=False):  # It may be too small.
                return added.strip()
        window = "new-window", *made, "-n", self._name, "-t", f"{panes[0].session}:"
        return self._tmux(*window, *_PLACEHOLDER).strip()

    def _create(self, folder: Path, made: tuple[str, ...]) -> str:
        taken = self._tmux("list-sessions", "-F", "#{session_name}", check=False).splitlines()
        plain = self._name.replace(".", "_")  # As tmux would.
        choices = itertools.chain([plain], (f"{plain}-{n}" for n in itertools.count(2)))
        name = next(each for each in choices if each not in taken)
        columns, lines = map(str, shutil.get_terminal_size(_UNATTACHED_SIZE))
        pane = self._tmux(
            *("new-session", *made, "-s", name, "-n", self._name, "-x", columns, "-y", lines),
            *(*_PLACEHOLDER, ";"),
            *("set-option", "-t", f"={name}:", "destroy-unattached", "off", ";"),
            *("set-option", "-t", f"={name}:", "@antline_team", self._tag),
            cwd=folder,
        )
        self.socket = self._ask("socket_path").removesuffix("\n")
        return pane.strip()

    def _ask(self, variable: str) -> str:
        target = self._all_panes()[0].id
        return self._tmux("display-message", "-p", "-t", target, f"#{{{variable}}}")

    def _all_panes(self) -> list[Pane]:
        listed = self._tmux("list-panes", "-a", "-F", _PANE + "#{pane_dead}", check=False)
        rows = (line.split(" ") for line in listed.splitlines() if line.startswith(self._tag))
        return [
            Pane(agent, pane, window, session, int(pid), dead == "1")
            for _, agent, pane, window, session, pid, dead in rows
        ]

    def _tmux(
        self, *arguments: str, check: bool = True, usual: bool = False, cwd: Path | None = None
    ) -> str:
        server = ["-S", self.socket] if self.socket and not usual else []
        try:
            done = subprocess.run(
                ["tmux", "-u", *server, *arguments],
                cwd=cwd,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=ANSWER_S,
            )
        except subprocess.TimeoutExpired:
            raise ServiceUnavailable(f"tmux did not answer in {ANSWER_S} s.") from None
        if done.returncode and check:
            said = one_line(done.stderr.decode(errors="replace"), 300)
            raise ServiceUnavailable(f"tmux failed: {said}. A team needs tmux 3.0 or later.")
        return os.fsdecode(done.stdout)
