"""The real Claude Code."""

import json

from antline.demo.model import Call
from tests.rigs.terminal import MAIN, SUBAGENT, TerminalModel, TerminalRequest, TerminalRig


class ClaudeModel(TerminalModel):
    prefix = "mcp__plugin_antline_antline__"

    def respond(self, request):
        session = SUBAGENT if "x-claude-code-agent-id" in request.headers else MAIN
        if "summarization instructions" in request.news:
            session = "compaction"
        return super().respond(TerminalRequest(**vars(request), session=session))


class ClaudeRig(TerminalRig):
    name = "claude"
    usual = ("--permission-mode", "manual")
    Model = ClaudeModel
    ready = "? for shortcuts"
    one_shot = ("--print",)
    may_write = ("--allowedTools=Write,Edit,NotebookEdit",)
    prompt = "Do you want to proceed?"
    history = "projects/*/*.jsonl"

    def configure(self):
        trusted = {str(self.cwd): {"hasTrustDialogAccepted": True}}
        state = {"hasCompletedOnboarding": True, "projects": trusted}
        state["customApiKeyResponses"] = {"approved": ["dummy"], "rejected": []}
        (self.folder / ".claude.json").write_text(json.dumps(state))
        self.settings = self.folder / "settings.json"
        self.set()
        return {
            "CLAUDE_CONFIG_DIR": str(self.folder),
            "CLAUDE_CODE_TMPDIR": str(self.sockets),
            "ANTHROPIC_BASE_URL": self.model.url,
            "ANTHROPIC_API_KEY": "dummy",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL": "1",
            "CLAUDE_CODE_MAX_RETRIES": "1",
            "DISABLE_AUTOUPDATER": "1",
        }

    def set(self, **settings):
        usual = {"permissions": {"allow": ["Bash"], "ask": ["Bash(touch *)"]}}
        usual["promptSuggestionEnabled"] = False
        self.settings.write_text(json.dumps(usual | settings))
        return self

    @staticmethod
    def shell(command):
        return Call("Bash", command=command)

    @staticmethod
    def write(path):
        return Call("Write", file_path=path, content="changed")

    @staticmethod
    def delegate(task):
        return Call("Agent", description="Help", prompt=task)

    def compact(self):
        self.enter("/compact")
        self.shows("Compacted")
