"""`antline connect codex`: an edit of config.toml that can be undone to the byte."""

import re
import tomllib
from collections.abc import Callable
from functools import partial
from pathlib import Path

from antline.errors import InvalidInput
from antline.home import Home
from antline.hosts import Change
from antline.hosts.codex import codex_home, config
from antline.hosts.codex.config import EVENTS, SERVER, Json
from antline.shell import MARK, NO_AGENT
from antline.toml_text import rewrite

_TAG = "  # antline"
_UNLESS_SET = {
    # Or a thread that no terminal shows any more would take mail for another minute.
    "thread_unload_delay_secs": 0,
    # Or a first turn goes without our tools if the adapter takes over a second to start.
    "mcp_optional_startup_grace_ms": 10_000,
}
_MADE = "# antline made this file, and removes it if nothing else is added.\n"
_BOM = "\ufeff"


def connect(home: Home) -> list[Change]:
    def connected(text: str, path: Path) -> str:
        config.merge(wanted := tomllib.loads(text), config.adapter_settings(home, NO_AGENT))
        if wanted == tomllib.loads(text) and config.has_our_hooks(wanted, str(path)):
            return text
        return _with_ours(_without_ours(text, path), path, home)

    return [_edit(connected)]


def disconnect(home: Home) -> list[Change]:
    return [_edit(_without_ours)]


def _edit(change: Callable[[str, Path], str]) -> Change:
    path = codex_home().resolve() / "config.toml"
    config.read(path)  # It names the fault, if there is one.
    before = path.read_bytes() if path.exists() else None
    text = _MADE if before is None else before.decode()
    lead = next((each for each in (_BOM, _MADE) if text.startswith(each)), "")
    after = change(text.removeprefix(lead), path)
    if lead == _MADE and not config.is_connected(tomllib.loads(after)):
        return Change(path, before, after.encode() or None)
    return Change(path, before, (lead + after).encode())


def _with_ours(text: str, path: Path, home: Home) -> str:
    settings = tomllib.loads(text)
    if SERVER in settings.get("mcp_servers", {}):
        raise InvalidInput(f"{path} already has an MCP server named {SERVER}. Remove it first.")
    config.merge(settings, config.adapter_settings(home, NO_AGENT))
    config.merge(settings, config.hook_settings(settings, str(path)))
    for key, value in _UNLESS_SET.items():
        settings.setdefault(key, value)
    return rewrite(text, settings, _TAG)


def _without_ours(text: str, path: Path) -> str:
    if not config.is_connected(settings := tomllib.loads(text)) and _TAG not in text:
        return text
    for key, value in _UNLESS_SET.items():
        if re.search(f"(?m)^{key} = {value}{_TAG}", text):
            del settings[key]
    settings.get("mcp_servers", {}).pop(SERVER, None)
    settings.get("shell_environment_policy", {}).get("set", {}).pop(MARK, None)
    for event in EVENTS:
        _remove_hooks(settings.get("hooks", {}), event, path)
    return re.sub(rf"(?m){_TAG}(?=\r?$)", "", rewrite(text, settings, _TAG))


def _remove_hooks(hooks: Json, event: str, path: Path) -> None:
    """Take ours out. The user's later hooks move up, and so must their approvals."""
    groups, approvals = hooks.get(event, []), hooks.get("state", {})
    key = partial(config.approval_key, str(path), event)
    for place in reversed([n for n, group in enumerate(groups) if config.is_ours(group)]):
        del groups[place]
        if not groups:
            del hooks[event]
        approvals.pop(key(place), None)
        for new, group in enumerate(groups[place:], place):
            for hook in range(len(group.get("hooks", ()))):
                if approval := approvals.pop(key(new + 1, hook), None):
                    approvals[key(new, hook)] = approval
