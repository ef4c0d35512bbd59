"""A real pydantic-ai agent with a scripted model, in a process of its own."""

import json
import subprocess
import sys
import threading
import uuid
from collections import Counter
from pathlib import Path

from antline.demo.model import Call, ScriptedModel
from antline.door.start import COMMAND
from tests.rigs.dsh import DshRig
from tests.rigs.script import Plans
from tests.rigs.waiting import until

APP = Path(__file__).with_name("pydantic_app.py")


class PydanticRig(DshRig):
    """Driven as DSH is. With `agent`, it runs under `antline run`."""

    def __init__(self, site, agent=None, *, env=None, cwd=None):
        self.site = site
        self.cwd = cwd or site.work
        self.plans = Plans()
        self.model = ScriptedModel(self.plans).__enter__()
        self.folder = site.folder / f"pydantic-{uuid.uuid4().hex[:6]}"
        self.folder.mkdir()
        self.env = site.env | (env or {})
        # -P, or this file would pass for the pydantic_ai package.
        self.argv = [sys.executable, "-P", str(APP), self.model.url, str(self.folder)]
        if agent:
            self.argv = [*COMMAND, "run", agent, "--", *self.argv]
        self.host = None
        site.cleanups += [self.model.__exit__, self.kill]

    def start(self):
        self.host = App(self.argv, self.cwd, self.env)
        return self

    @staticmethod
    def write(path):
        return Call("write", path=str(path), text="changed")

    def interrupt(self, session):
        self.host.tell(session=session, interrupt=True)

    def turns(self, session):
        until(lambda: session not in self.host.running)  # The node may hear of the end before us.
        return self.host.turns_ended[session]

    def resume(self, session):
        """Open the session, with the history that it has saved if it has any."""
        self.host.tell(session=session)
        until(lambda: session in self.host.opened)


class App:
    def __init__(self, argv, cwd, env):
        self.opened, self.running, self.turns_ended = set(), set(), Counter()
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = subprocess.Popen(argv, cwd=cwd, env=env, encoding="utf-8", **pipes)
        threading.Thread(target=self._follow, daemon=True).start()

    def prompt(self, session, text):
        self.tell(session=session, prompt=text)

    def tell(self, **order):
        print(json.dumps(order), file=self.process.stdin, flush=True)

    def _follow(self):
        for event, session in map(str.split, self.process.stdout):
            if event == "open":
                self.opened.add(session)
            elif event == "began":
                self.running.add(session)
            else:
                self.turns_ended[session] += 1
                self.running.remove(session)
