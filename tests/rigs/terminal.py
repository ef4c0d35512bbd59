"""A host's real terminal UI under tmux, with a scripted model, started as users start it."""

import os
import shutil
import subprocess
import tempfile
import uuid
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from antline.demo.model import Call, Refusal, Request, ScriptedModel
from antline.door.start import COMMAND
from tests.rigs.install import PROGRAMS, TOOLS
from tests.rigs.script import Gate, Plans
from tests.rigs.site import has_ended
from tests.rigs.waiting import missing, program, until

MAIN, SUBAGENT = "main", "subagent"


@dataclass
class TerminalRequest(Request):
    session: str = MAIN
    last_words: str | None = None  # The model's answer, if it called no tool.


class TerminalModel(ScriptedModel):
    """Keeps the host's own errands, such as titles and summaries, from the script."""

    prefix = ""  # Of our tools' names.

    def __init__(self, script):
        super().__init__(self._answer)
        self._script = script
        self._errand = lambda request: "A summary."
        self.final_answers = 0

    def hold_errands(self):
        self._errand = Gate("A summary.")
        return self._errand

    @staticmethod
    def refusal(request):
        raise Refusal("No credit is left.")

    def _answer(self, request):
        if not request.tools or request.session not in (MAIN, SUBAGENT):
            return self._errand(request)
        answer = self._script(request)
        if isinstance(answer, str):
            self.final_answers += request.session == MAIN
            request.last_words = answer
            return answer
        calls = [answer] if isinstance(answer, Call) else answer
        return [Call(self.spell(call.name), **call.arguments) for call in calls]

    def spell(self, tool):
        return self.prefix + tool if tool.startswith(("mesh_", "stigmergy_")) else tool


class TerminalRig:
    """With `agent`, it runs under `antline run`. Without, under `antline connect`."""

    usual = ()  # The arguments of every start.
    resume = ("--continue",)
    unconfined = ()  # Those with which a command can reach the node.
    may_write = ()  # Those with which `write` needs no permission.
    new_session = "/clear"
    working = "esc to interrupt"  # On screen during a turn.
    shows_notices_when_idle = True
    counts_titles = False

    def __init__(self, site, agent=None, *, arguments=(), env=None, cwd=None):
        self.program = PROGRAMS / self.name
        for needed in (self.program, TOOLS / "node"):
            if not needed.exists():
                missing(needed.name)
        self.site, self.agent, self.arguments = site, agent, list(arguments)
        self.cwd = cwd or site.work
        self.folder = site.folder / f"{self.name}-{uuid.uuid4().hex[:6]}"
        self.folder.mkdir()
        self.plans = Plans()
        self.model = self.Model(self.plans).__enter__()
        self.sockets = Path(tempfile.mkdtemp())  # A socket's path must be short.
        temporary = dict.fromkeys(("TMPDIR", "XDG_RUNTIME_DIR"), str(self.sockets))
        path = os.pathsep.join(map(str, (PROGRAMS, TOOLS, site.env["PATH"])))
        usual = {"LANG": "C.UTF-8", "PATH": path}
        self.env = site.env | temporary | usual | self.configure() | (env or {})
        self.process = None
        self._started = set()
        site.cleanups += [self.tidy, self.model.__exit__, self.kill]
        if agent is None:
            site.cli("connect", self.name, env=self.env)

    def command(self, *arguments):
        host = [str(self.program), *self.usual, *self.arguments, *arguments]
        return [*COMMAND, "run", self.agent, "--", *host] if self.agent else host

    def tidy(self):
        shutil.rmtree(self.sockets)

    # The terminal.

    def start(self, *arguments):
        self.open_terminal(*arguments).shows(self.ready)
        if self.agent:
            until(self.session_ids)
        return self

    def open_terminal(self, *arguments):
        self._terminal = self.sockets / uuid.uuid4().hex[:6]
        size = ["-x", "200", "-y", "60"]
        pid = self._tmux("new-session", "-dPF#{pane_pid}", *size, "env", *self.command(*arguments))
        self.process = psutil.Process(int(pid))
        self._started.add(self.process.parent())
        return self

    def kill(self):
        """As `kill -9` of the host and all that it started, except a node."""
        victims = set()
        # Freeze them first, so that none starts another or tidies up on seeing the others go.
        while more := (self.processes() | self._started) - victims:
            victims |= more
            for process in more:
                with suppress(psutil.NoSuchProcess):
                    process.suspend()
        for process in victims:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        until(lambda: all(map(has_ended, victims)))

    def restart(self):
        self.kill()
        until(lambda: not (self.agent and self.session_ids()))  # Or it would pass for the new one.
        return self.start(*self.resume)

    def processes(self):
        family, found = [], set()
        for root in self.roots():
            with suppress(psutil.NoSuchProcess):
                family += [root, *root.children(recursive=True)]
        for process in family:
            with suppress(psutil.NoSuchProcess):
                if "--on-demand" not in process.cmdline():
                    found.add(process)
        return found

    def roots(self):
        """The processes from which all of the host's others descend."""
        return [self.process] if self.process else []

    def screen(self):
        lines = self._tmux("capture-pane", "-pJ").splitlines()
        return "\n".join(line.rstrip() for line in lines if line.strip())

    def shows(self, text, below=None):
        """Text that has scrolled away counts as above all that is left."""
        self._until(lambda screen: text in (screen.split(below, 1)[-1] if below else screen), text)

    def hides(self, text):
        self._until(lambda screen: text not in screen, f"no {text}")

    def _until(self, holds, wanted):
        try:
            until(lambda: holds(self.screen()))
        except AssertionError:
            raise AssertionError(f"Waited for {wanted!r} on:\n{self.screen()}") from None

    def press(self, key):
        self._tmux("send-keys", key)

    def interrupt(self):
        self.press("Escape")

    def type(self, text):
        before = self.screen().count(text)
        self._tmux("send-keys", "-l", text)
        self._until(lambda screen: screen.count(text) > before, text)

    def enter(self, text):
        self.type(text)
        self.press("Enter")

    def allow(self):
        self.answer("Enter")

    def refuse(self):
        self.answer("Escape")

    def answer(self, key):
        """A prompt is drawn before it takes keys, and nothing shows when it does."""
        self.shows(self.prompt)
        for _ in range(20):
            self.press(key)
            with suppress(AssertionError):
                return until(lambda: self.prompt not in self.screen(), timeout=1.5)
        raise AssertionError(f"the prompt ignores {key}")

    def _tmux(self, *arguments):
        command = [program("tmux"), "-u", "-f", "/dev/null", "-S", self._terminal, *arguments]
        done = subprocess.run(
            command, env=self.env, cwd=self.cwd, capture_output=True, encoding="utf-8", check=True
        )
        return done.stdout

    # The conversation.

    def sessions(self):
        """This agent's live root sessions, as the node knows them."""
        return self.site.status(self.agent)["sessions"] if self.site.home.door.exists() else []

    def session_ids(self):
        return [each["id"] for each in self.sessions()]

    def sessions_after(self, session_id):
        """The ids of the others, at the first look at which this one has gone."""
        looks = []
        until(lambda: looks.append(self.session_ids()) or session_id not in looks[-1])
        return looks[-1]

    def plan(self, *answers, session=MAIN):
        self.plans.steps[session].extend(answers)

    def begin(self, *answers, text=None):
        """Speak as a person, and return the words at once."""
        self.plan(*answers)
        self.enter(text := text or f"Go on {uuid.uuid4().hex[:4]}.")
        return text

    def turn(self, *answers, text=None):
        """Speak as a person, and return the model's requests once the turn has ended."""
        before = len(self.requests())
        text = self.begin(*answers, text=text)
        words = until(lambda: [r.last_words for r in self.requests()[before:] if r.last_words])
        # A terminal that has yet to draw the turn looks just like one that has finished it.
        self._until(lambda x: text not in x or words[0][:5] in x.partition(text)[2], words[0])
        self.rest()
        return self.requests()[before:]

    def guarded(self, then="true"):
        """A call for which the host asks the person's permission."""
        return self.shell(f"touch allowed && {then}")

    def counted(self):
        """The requests whose tokens the host records. Those for titles have no tools."""
        return [x for x in self.model.requests if x.usage and (x.tools or self.counts_titles)]

    def rest(self):
        self.hides(self.working)
        if self.agent:
            until(lambda: self.site.status(self.agent)["state"] == "idle")

    def requests(self, session=MAIN):
        return [each for each in self.model.requests if each.session == session and each.tools]

    def sees(self, text, session=MAIN):
        """Wait for the request in which the model is first told `text`."""
        return until(lambda: next((r for r in self.requests(session) if text in r.news), None))
