"""The real Gemini CLI as a plain MCP client, with the settings that docs/mcp.md gives."""

import json
import os
import re
import subprocess
import sysconfig
from pathlib import Path

from antline.demo.model import ScriptedModel
from tests.rigs.install import PROGRAMS, TOOLS
from tests.rigs.waiting import missing, until

PAGE = Path(__file__).parents[2] / "docs" / "mcp.md"
OFFLINE = {
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
    "privacy": {"usageStatisticsEnabled": False},
}


class GeminiModel(ScriptedModel):
    """Speaks Gemini's streaming protocol, and checks nothing. Its script gives one part."""

    check = staticmethod(lambda body: None)

    def respond(self, request):
        self.requests.append(request)
        content = {"role": "model", "parts": [self.script(request)]}
        yield {"candidates": [{"content": content, "finishReason": "STOP"}]}


def test_gemini_cli_sends_mail_and_gets_its_own_with_the_result(site):
    if not (PROGRAMS / "gemini").exists():
        missing("gemini")
    site.agent("ada", offline="keep").agent("lily", offline="keep").start()
    site.send("lily", "ada", "Kept for you.")
    documented = re.search(r"## Gemini CLI.*?```json(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)
    (folder := site.folder / "gemini" / ".gemini").mkdir(parents=True)
    (folder / "settings.json").write_text(json.dumps(json.loads(documented[1]) | OFFLINE))

    mail = {"agent": "lily", "message": "From Gemini.", "action": "info", "reply": "no"}
    parts = [{"functionCall": {"name": "mcp_antline_mesh_send", "args": mail}}, {"text": "Done."}]
    with GeminiModel(lambda request: parts.pop(0)) as model:
        path = PROGRAMS, TOOLS, sysconfig.get_path("scripts"), site.env["PATH"]
        env = site.env | {
            "PATH": os.pathsep.join(map(str, path)),
            "GEMINI_CLI_HOME": str(folder.parent),
            "GEMINI_CLI_TRUST_WORKSPACE": "true",
            "GEMINI_API_KEY": "dummy",
            "GOOGLE_GEMINI_BASE_URL": model.url,
        }
        command = [PROGRAMS / "gemini", "--model", "scripted", "--prompt", "Go on."]
        subprocess.run(command, env=env, cwd=site.work, input=b"", check=True, timeout=120)

    first, second = (json.dumps(each.body) for each in model.requests)
    assert "You are ada" in first
    assert "> Kept for you." in second
    assert site.inbox("lily") == ["From Gemini."]
    until(lambda: not site.inbox("ada"))
