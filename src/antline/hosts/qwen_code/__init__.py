"""Qwen Code finds the adapter in its settings: one MCP server, hooks, and a file that wakes it."""

import json
import os
import sys
from pathlib import Path

from antline.home import Home, write_atomically
from antline.hosts import Change
from antline.hosts.hooked import require_mcp
from antline.hosts.launch import agent_environment, become
from antline.hosts.qwen_code import settings
from antline.shell import MARK

_DEFAULTS = "QWEN_CODE_SYSTEM_DEFAULTS_PATH"
_WAITS_FOR_TOOLS = "QWEN_CODE_LEGACY_MCP_BLOCKING"
_SYSTEM_FOLDERS = {
    "darwin": "/Library/Application Support/QwenCode",
    "win32": r"C:\ProgramData\qwen-code",
}


def run(home: Home, agent: str, argv: list[str]) -> int:
    """Our settings take the place of the system's defaults, and so include those."""
    require_mcp("Qwen Code")
    system = Path(_SYSTEM_FOLDERS.get(sys.platform, "/etc/qwen-code"), "system-defaults.json")
    defaults = settings.folder(home) / f"{agent}.settings.json"
    write_atomically(defaults, settings.added(Path(os.environ.get(_DEFAULTS) or system), home))
    # A server on the command line comes before the one that `connect` has left.
    servers = json.dumps({"mcpServers": {"antline": settings.server(home, settings.OWN_MARK)}})
    environment = agent_environment(home, agent) | {MARK: agent, _DEFAULTS: str(defaults)}
    environment[_WAITS_FOR_TOOLS] = "1"  # Or mail that is waiting may wake a model that has none.
    return become([argv[0], f"--mcp-config={servers}", *argv[1:]], environment)


def connect(home: Home) -> list[Change]:
    require_mcp("Qwen Code")
    path = config_folder() / "settings.json"
    return [Change(path, path.read_bytes() if path.exists() else None, settings.added(path, home))]


def disconnect(home: Home) -> list[Change]:
    path = config_folder() / "settings.json"
    if not path.exists() or __name__.encode() not in (before := path.read_bytes()):
        return []
    return [Change(path, before, settings.removed(path))]


def config_folder() -> Path:
    return Path(os.environ.get("QWEN_HOME") or "~/.qwen").expanduser()
