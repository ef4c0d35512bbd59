"""What the check for claims adds to a real Claude Code step that writes a file."""

import json
import os
from functools import partial

from antline.hosts.claude_code.plugin import PRE_EDIT
from benchmarks.common import in_turn, show, sites
from benchmarks.hosts import STEPS, step_ms
from tests.rigs.claude import ClaudeRig

ROUNDS = 6
EMPTY_HOOK = {"type": "command", "command": "true"}


def start(site, in_place_of_the_check=None):
    site.agent("lily").start().tool("stigmergy_leave", "lily", key="src", title="Mine", claim=True)
    host = ClaudeRig(site, arguments=ClaudeRig.may_write)
    if in_place_of_the_check is not None:
        file = host.folder / "skills" / "antline" / "hooks" / "hooks.json"
        plugin = json.loads(file.read_bytes())
        (group,) = (each for each in plugin["hooks"]["PreToolUse"] if PRE_EDIT in str(each))
        group["hooks"] = in_place_of_the_check
        file.write_text(json.dumps(plugin))
    return host.start()


def turn_ms(host):
    return step_ms(host.turn(*(host.write(os.urandom(4).hex()) for _ in range(STEPS))))


def main():
    with sites() as new_site:
        hosts = [start(new_site(), hooks) for hooks in (None, [EMPTY_HOOK], [])]
        step, empty, bare = in_turn(*(partial(turn_ms, host) for host in hosts), rounds=ROUNDS)
    name, took = "a Claude Code edit step", f"{step:.1f} ms"
    show(name, took, f"an empty hook: {empty:.1f} ms", step / empty, "at most 1x")
    show(name, took, f"no check: {bare:.1f} ms", step / bare)


if __name__ == "__main__":
    main()
