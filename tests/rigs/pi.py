"""The real Pi."""

import json

from antline.demo.model import Call
from tests.rigs.terminal import TerminalModel, TerminalRequest, TerminalRig


class PiModel(TerminalModel):
    def respond(self, request):
        return super().respond(TerminalRequest(**vars(request)))


class PiRig(TerminalRig):
    name = "pi"
    Model = PiModel
    ready = "(auto)"
    working = "Working"
    new_session = "/new"
    counts_titles = True
    one_shot = ("--print",)
    history = "sessions/*/*.jsonl"

    def configure(self):
        provider = {"baseUrl": self.model.url, "api": "anthropic-messages", "apiKey": "dummy"}
        models = {"providers": {"scripted": provider | {"models": [{"id": "scripted"}]}}}
        (self.folder / "models.json").write_text(json.dumps(models))
        self.settings = self.folder / "settings.json"
        usual = {"enableInstallTelemetry": False, "compaction": {"keepRecentTokens": 1}}
        usual |= {"defaultProvider": "scripted", "defaultModel": "scripted"}
        usual["retry"] = {"maxRetries": 1, "baseDelayMs": 1}
        self.settings.write_text(json.dumps(usual))
        return {
            "PI_CODING_AGENT_DIR": str(self.folder),
            "PI_OFFLINE": "1",
            "PI_SKIP_VERSION_CHECK": "1",
            "PI_TELEMETRY": "0",
        }

    @staticmethod
    def shell(command):
        return Call("bash", command=command)

    @staticmethod
    def write(path):
        return Call("write", path=str(path), content="changed")

    @staticmethod
    def edit(path, old, new):
        return Call("edit", path=str(path), edits=[{"oldText": old, "newText": new}])

    def compact(self):
        self.enter("/compact")
        self.shows("Compacted")
