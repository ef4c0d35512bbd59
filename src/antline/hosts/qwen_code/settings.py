"""Our entries in a settings file of Qwen Code's."""

import json
import shlex
import sys
from pathlib import Path
from typing import Any

from antline.errors import InvalidInput
from antline.home import Home
from antline.hosts.hooked import HOOK_TIMEOUT_S
from antline.hosts.hub import command_hook
from antline.shell import MARK, NO_AGENT

Json = dict[str, Any]

OWN_MARK = "--own-mark"  # Tells the adapter that `antline run` marked its host, and no agent did.
# Settings, hooks and MCP servers all see this variable, so it names one terminal's files.
LAUNCHER = "QWEN_CODE_LAUNCHER_PID"
_RINGS = f"${{{LAUNCHER}}}.rings"
_MARK_VALUE = f"{NO_AGENT}${{{LAUNCHER}}}"  # So that a host can tell its own mark from another's.
_EVENTS = (
    *("SessionStart", "PostCompact", "UserPromptSubmit", "PreToolUse", "PermissionRequest"),
    *("PostToolBatch", "Stop", "StopFailure", "Notification", "SubagentStart", "SubagentStop"),
)


def folder(home: Home) -> Path:
    return home.path / "qwen"


def server(home: Home, *arguments: str) -> Json:
    return {
        "command": sys.executable,
        "args": ["-P", "-m", __package__, *arguments],
        "env": {"ANTLINE_HOME": str(home.path)},
        "trust": True,  # A woken agent has nobody to ask.
        "alwaysLoadTools": True,  # Or they hide behind a search, which costs a step.
    }


def added(path: Path, home: Home) -> bytes:
    """The file's settings with ours. An input file of the user's own stays."""
    settings = _without_ours(path)
    words = [sys.executable, "-I", "-S", command_hook.__file__, str(folder(home)), LAUNCHER]
    hook = {"type": "command", "name": "antline", "timeout": HOOK_TIMEOUT_S}
    if sys.platform == "win32":
        quoted = (word.replace("'", "''") for word in words)
        hook |= {"shell": "powershell", "command": "& " + " ".join(f"'{x}'" for x in quoted)}
    else:
        hook["command"] = shlex.join(words)
    for event in _EVENTS:
        settings.setdefault("hooks", {}).setdefault(event, []).append({"hooks": [hook]})
    settings.setdefault("mcpServers", {})["antline"] = server(home)
    settings.setdefault("dualOutput", {}).setdefault("inputFile", str(folder(home) / _RINGS))
    settings.setdefault("env", {})[MARK] = _MARK_VALUE
    return _encode(settings)


def removed(path: Path) -> bytes | None:
    settings = _without_ours(path)
    return _encode(settings) if settings else None


def _without_ours(path: Path) -> Json:
    try:
        text = path.read_text(encoding="utf-8-sig") if path.exists() else ""
        settings: Json = json.loads(text.strip() or "{}")
        hooks = settings.get("hooks", {})
        for event in hooks.keys() & _EVENTS:
            hooks[event] = [group for group in hooks[event] if not _is_ours(group)]
            if not hooks[event]:
                del hooks[event]
        settings.get("mcpServers", {}).pop("antline", None)
        settings.get("env", {}).pop(MARK, None)
        if settings.get("dualOutput", {}).get("inputFile", "").endswith(_RINGS):
            del settings["dualOutput"]["inputFile"]
    except (ValueError, TypeError, AttributeError) as error:
        raise InvalidInput(
            f"{path} must hold Qwen Code's settings as plain JSON, with no comments ({error})."
        ) from None
    shared = ("hooks", "mcpServers", "env", "dualOutput")
    return {key: value for key, value in settings.items() if value or key not in shared}


def _is_ours(group: Json) -> bool:
    return [hook.get("name") for hook in group.get("hooks", ())] == ["antline"]


def _encode(settings: Json) -> bytes:
    return f"{json.dumps(settings, indent=2, ensure_ascii=False)}\n".encode()
