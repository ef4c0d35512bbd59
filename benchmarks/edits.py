"""What the check for claims adds to a step that writes a file, in real Claude Code and Codex."""

import json
import os
from functools import partial

import tomlkit

from antline.hosts.claude_code.plugin import PRE_EDIT
from benchmarks.common import show, sites
from benchmarks.hosts import STEPS, in_turn_for, step_ms
from tests.rigs.claude import ClaudeRig
from tests.rigs.codex import CodexRig

STEPPING_S = 15
EMPTY_HOOK = {"type": "command", "command": "true"}


def connected(rig, site):
    site.agent("lily").start().tool("stigmergy_leave", "lily", key="src", title="Mine", claim=True)
    return rig(site, arguments=rig.may_write)


def claude_with(hooks, site):
    """These hooks stand in for the check."""
    host = connected(ClaudeRig, site)
    file = host.folder / "skills" / "antline" / "hooks" / "hooks.json"
    plugin = json.loads(file.read_bytes())
    (group,) = (each for each in plugin["hooks"]["PreToolUse"] if PRE_EDIT in str(each))
    group["hooks"] = hooks
    file.write_text(json.dumps(plugin))
    return host


def codex_without_the_check(site):
    host = connected(CodexRig, site)
    config = tomlkit.parse(host.settings.read_text()).unwrap()
    del config["hooks"]["PreToolUse"]
    host.settings.write_text(tomlkit.dumps(config))
    return host


def turn_ms(host):
    names = [os.urandom(4).hex() for _ in range(STEPS)]
    took = step_ms(host.turn, map(host.write, names))
    assert all((host.cwd / name).exists() for name in names)
    return took


def compare(name, rig, baselines):
    with sites() as new_site:
        hosts = [
            make(new_site()).start() for make in (partial(connected, rig), *baselines.values())
        ]
        step, *others = in_turn_for(STEPPING_S, *(partial(turn_ms, host) for host in hosts))
    for baseline, took in zip(baselines, others, strict=True):
        show(f"a {name} edit step", f"{step:.1f} ms", f"{baseline}: {took:.1f} ms", step / took)


def main():
    empty, unchecked = partial(claude_with, [EMPTY_HOOK]), partial(claude_with, [])
    compare("Claude Code", ClaudeRig, {"an empty hook": empty, "no check": unchecked})
    compare("Codex", CodexRig, {"no check": codex_without_the_check})


if __name__ == "__main__":
    main()
