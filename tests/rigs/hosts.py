"""Every host behind one interface: an agent with a single conversation."""

from collections import deque
from functools import partial

import pytest

from tests.rigs.claude import ClaudeRig
from tests.rigs.codex import CodexRig
from tests.rigs.dsh import DshRig
from tests.rigs.opencode import OpenCodeRig
from tests.rigs.pi import PiRig
from tests.rigs.pydantic_ai import PydanticRig
from tests.rigs.qwen import QwenRig
from tests.rigs.terminal import MAIN
from tests.rigs.waiting import until


class OneSession:
    """Drives a rig that has many sessions as a terminal is driven."""

    may_write = ()
    shows_notices_when_idle = False

    def __init__(self, rig, site, agent):
        self.rig, self.site, self.agent = rig(site, agent), site, agent
        self.plans, self.model, self.kill = self.rig.plans, self.rig.model, self.rig.kill
        self.session = f"{agent}-desk"
        for name in ("begin", "turn", "requests", "interrupt", "compact"):
            setattr(self, name, partial(getattr(self.rig, name), self.session))
        self.write, self.delegate = self.rig.write, self.rig.delegate

    def plan(self, *answers, session=MAIN):
        if session == MAIN:
            self.rig.plan(self.session, *answers)
        else:  # A subagent's id is not known until it asks.
            self.plans.steps.setdefault(self.session, deque())
            unclaimed = [deque(answers)]
            self.plans.steps.default_factory = lambda: unclaimed.pop() if unclaimed else deque()

    def sees(self, text, session=MAIN):
        def found():
            told = (each for each in self.model.requests if text in each.news)
            return next((x for x in told if (x.session == self.session) == (session == MAIN)), None)

        return self.rig.wait(found)

    def start(self):
        self.rig.start()
        return self

    def restart(self):
        self.kill()
        self.rig.start().resume(self.session)
        return self

    def counted(self):
        return [each for each in self.model.requests if each.usage]

    def rest(self):
        until(lambda: self.site.status(self.agent)["state"] == "idle")


HOSTS = {
    "dsh": partial(OneSession, DshRig),
    "claude": ClaudeRig,
    "codex": CodexRig,
    "pi": PiRig,
    "opencode": OpenCodeRig,
    "qwen": QwenRig,
    "pydantic-ai": partial(OneSession, PydanticRig),
}

# Each ability, and its column in docs/hosts.md.
COLUMNS = {
    "stop": "Stopped",
    "prompt": "Blocked",
    "subagent": "Subagents",
    "compaction": "Compaction",
    "edit": "Refused edits",
    "tokens": "Tokens",
}
ABILITIES = {name: set(COLUMNS) for name in HOSTS}
ABILITIES["pi"] -= {"prompt", "subagent"}
ABILITIES["pydantic-ai"] -= {"prompt", "subagent", "compaction"}

TERMINALS = [name for name, rig in HOSTS.items() if not isinstance(rig, partial)]
ON_JAVASCRIPT = ("pi", "opencode")  # The terminals whose adapter runs inside them.


def hosts_with(*abilities, among=HOSTS):
    assert COLUMNS.keys() >= set(abilities)
    return [name for name in among if ABILITIES[name].issuperset(abilities)]


def on_hosts_with(*abilities, among=HOSTS):
    return pytest.mark.parametrize("host", hosts_with(*abilities, among=among))
