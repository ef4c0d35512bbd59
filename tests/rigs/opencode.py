"""The real OpenCode."""

import json
import re
import time
from contextlib import suppress

import psutil

from antline.demo.model import Call
from tests.rigs.terminal import MAIN, SUBAGENT, TerminalModel, TerminalRequest, TerminalRig
from tests.rigs.waiting import free_port, until

# It takes a summary only in the form that it asks for.
TEMPLATE = re.compile(r"<template>\n(.*)</template>", re.DOTALL)
# No setting shortens its minutes of retries.
ONE_RETRY = """
function retry(event) {
  event.decision = { retry: event.decision.retry && event.attempt < 3, delay: 1 }
}
const setup = async (ctx) => void (await ctx.session.hook('retry', retry))
export default { id: 'impatient', setup }
"""


class OpenCodeRequest(TerminalRequest):
    @property
    def news(self):
        """With a tool's error as its text. OpenCode sends that as JSON."""
        lines = super().news.split("\n")
        return "\n".join(
            json.loads(x)["error"]["message"] if x.startswith('{"error":{') else x for x in lines
        )


class OpenCodeModel(TerminalModel):
    def __init__(self, script):
        super().__init__(script)
        self._errand = lambda request: "".join(TEMPLATE.findall(request.news)) or "A title"

    def respond(self, request):
        session = SUBAGENT if "x-parent-session-id" in request.headers else MAIN
        if "<template>" in request.news:
            session = "compaction"
        return super().respond(OpenCodeRequest(**vars(request), session=session))


class OpenCodeRig(TerminalRig):
    name = "opencode"
    Model = OpenCodeModel
    ready = "Build · scripted"
    working = "esc "  # Begins each hint on how to interrupt.
    prompt = "Permission required"
    new_session = "/new"
    counts_titles = True
    one_shot = ("run",)

    def configure(self):
        self.settings = self.folder / "config" / "opencode" / "opencode.json"
        self.settings.parent.mkdir(parents=True)
        self.set()
        self.settings.with_name("service.json").write_text(json.dumps({"port": free_port()}))
        (plugins := self.settings.with_name("plugins")).mkdir()
        (plugins / "impatient.js").write_text(ONE_RETRY)
        kinds = ("config", "data", "state", "cache")
        folders = {f"XDG_{kind.upper()}_HOME": str(self.folder / kind) for kind in kinds}
        off = ("AUTOUPDATE", "MODELS_FETCH", "FREE_MODELS")
        return folders | {f"OPENCODE_DISABLE_{each}": "1" for each in off}

    def start(self, *arguments):
        """A session is open a moment before the server knows that a terminal shows it."""
        super().start(*arguments)
        if self.agent:
            until(lambda: not any(x["cannot_wake"] for x in self.sessions()))
        return self

    def roots(self):
        """The shared server outlives the terminal that started it."""
        roots, record = super().roots(), self.folder / "state" / "opencode" / "service.json"
        with suppress(OSError, ValueError, psutil.Error):
            server = psutil.Process(json.loads(record.read_bytes())["pid"])
            if server.environ().get("XDG_STATE_HOME") == self.env["XDG_STATE_HOME"]:
                roots.append(server)
        return roots

    def set(self, **settings):
        options = {"baseURL": f"{self.model.url}/v1", "apiKey": "dummy"}
        provider = {"npm": "@ai-sdk/anthropic", "options": options, "models": {"scripted": {}}}
        usual = {"model": "scripted/scripted", "provider": {"scripted": provider}}
        usual["permission"] = {"bash": {"touch allowed*": "ask"}}
        self.settings.write_text(json.dumps(usual | settings))
        return self

    @staticmethod
    def shell(command):
        return Call("shell", command=command)

    @staticmethod
    def write(path):
        return Call("write", path=str(path), content="changed")

    @staticmethod
    def edit(path, old, new):
        return Call("edit", path=str(path), oldString=old, newString=new)

    @staticmethod
    def delegate(task):
        return Call("subagent", agent="general", description="Help", prompt=task)

    def interrupt(self):
        """It takes two presses, and a timer from an earlier one may forget the first."""

        def press_on():
            self.press("Escape")
            time.sleep(0.2)  # Two that come together are read as one key.
            return self.working not in self.screen()

        self.shows(self.working)
        until(press_on)

    def compact(self):
        before = len(self.requests("compaction"))
        self.enter("/compact")
        until(lambda: len(self.requests("compaction")) > before)
        self.shows("Compaction ·")
        self.rest()
