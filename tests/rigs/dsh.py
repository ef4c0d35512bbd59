"""The real DeepSeek Harness with a scripted model, started as users start it."""

import http.client
import json
import subprocess
import tempfile
import uuid
from contextlib import closing, suppress
from pathlib import Path

from antline.demo.dsh import Dsh, offline_dsh
from antline.demo.model import Call, ScriptedModel
from antline.door.start import COMMAND
from antline.errors import AntlineError
from antline.hosts.launch import find_program
from tests.rigs.install import HOSTS
from tests.rigs.script import Plans
from tests.rigs.waiting import free_port, is_listening, until

BUTTONS = Path(__file__).with_name("buttons.mjs")
# Or DSH unpacks 80 MB into each new home. It checks the files, and writes each in one step.
UNPACKED = {"PKG_NATIVE_CACHE_PATH": str(HOSTS / ".cache")}


class WebHost:
    """A `dsh web` that has finished starting, which it shows by printing its page's address."""

    def __init__(self, site, command, env):
        command = [*command, "--no-open", "--port", "0"]
        self._stderr = Path(tempfile.mkdtemp(dir=site.folder), "stderr")
        with self._stderr.open("wb") as stderr:
            self.process = subprocess.Popen(
                command, env=env, cwd=site.work, stdout=subprocess.PIPE, stderr=stderr, text=True
            )
        site.cleanups.append(lambda: (self.process.kill(), self.process.wait()))
        announced = self.process.stdout.readline()
        assert announced.startswith("dsh web: http"), self.complaints
        self.url = announced.split()[-1]

    @property
    def complaints(self):
        return self._stderr.read_text(encoding="utf-8")

    def stop(self):
        self.process.terminate()
        self.process.wait()


class DshRig:
    """With `agent`, it runs under `antline run`. Without, under `antline connect`."""

    def __init__(self, site, agent=None, *, profile="sdk", rows=(), env=None, cwd=None):
        self.site = site
        self.cwd = cwd or site.work
        self.plans = Plans()
        self.model = ScriptedModel(self.plans).__enter__()
        self.folder = site.folder / f"dsh-{uuid.uuid4().hex[:6]}"
        self.buttons = free_port()
        buttons = {"id": "buttons", "name": BUTTONS.as_uri(), "config": {"port": self.buttons}}
        rows = [*rows, {"insert": [buttons]}]
        self.patch, offline = offline_dsh(self.folder, self.model.url, rows)
        unconfined = {"DSH_PERMISSION_MODE": "danger-full-access"}
        self.env = site.env | offline | unconfined | UNPACKED | (env or {})
        self.argv = [find_program("dsh"), "--profile", profile, "--patch", str(self.patch)]
        if agent:
            self.argv = [*COMMAND, "run", agent, "--", *self.argv]
        else:
            site.cli("connect", "dsh", env=self.env)
        self.host = None
        site.cleanups += [self.model.__exit__, self.kill]

    def start(self):
        self.host = Dsh(self.argv, self.cwd, self.env)
        self._wait_for_node()
        return self

    def start_web(self):
        web = WebHost(self.site, self.argv, self.env)
        self._wait_for_node()
        return web

    def _wait_for_node(self):
        """DSH starts without a node that is slow to come up, as one is on a busy machine."""
        until(lambda: is_listening(self.buttons) and not self.press("connecting"))

    def press(self, button, **arguments):
        with closing(http.client.HTTPConnection("127.0.0.1", self.buttons)) as connection:
            connection.request("POST", f"/{button}", json.dumps(arguments))
            response = connection.getresponse()
            answer = json.loads(response.read())
        assert response.status == 200, answer
        return answer

    def kill(self):
        if self.host:
            self.host.process.kill()
            self.host.process.wait()

    def resume(self, session):
        self.host.call("session/resume", sessionId=session)

    def interrupt(self, session):
        self.press("cancel", sessionId=session)

    def compact(self, session):
        """DSH keeps the latest turn, and refuses a summary that saves nothing."""
        for _ in range(3):
            self.turn(session, text="A long story. " * 500)
        assert self.press("compact", sessionId=session)

    @staticmethod
    def write(path):
        return Call("write", file_path=path, content="changed")

    @staticmethod
    def delegate(task):
        return Call("subagent", description="Help", prompt=task)

    def plan(self, session, *answers):
        self.plans.steps[session].extend(answers)

    def begin(self, session, *answers, text="Go on."):
        """Speak as a person, and return at once."""
        self.plan(session, *answers)
        self.host.prompt(session, text)

    def turn(self, session, *answers, text="Go on."):
        """Speak as a person, and return the model's requests once the turn has ended."""
        before, ended = len(self.requests(session)), self.turns(session)
        self.begin(session, *answers, text=text)
        self.wait_for_turns(session, ended + 1)
        return self.requests(session)[before:]

    def turns(self, session):
        # The node may hear of a turn's end before we do. Any answer comes after DSH's word of it.
        with suppress(AntlineError):
            self.host.call("no-such-method")
        return self.host.turns_ended.get(session, 0)

    def wait_for_turns(self, session, number):
        ended, running = self.host.turns_ended, self.host.running
        self.wait(lambda: ended.get(session, 0) >= number and session not in running)

    def wait(self, condition):
        """Like `until`, but the time allowed starts anew with each request to the model."""
        while not (value := condition()):
            asked = len(self.model.requests)
            until(lambda asked=asked: condition() or len(self.model.requests) > asked)
        return value

    def requests(self, session=None):
        return [each for each in self.model.requests if session in (None, each.session)]

    def sees(self, text, session=None):
        """Wait for the request in which the model is first told `text`."""
        return self.wait(lambda: next((r for r in self.requests(session) if text in r.news), None))
