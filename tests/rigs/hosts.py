"""Every host behind one interface: an agent with a single conversation."""

from functools import partial

from tests.rigs.claude import ClaudeRig
from tests.rigs.codex import CodexRig
from tests.rigs.dsh import DshRig
from tests.rigs.opencode import OpenCodeRig
from tests.rigs.pi import PiRig
from tests.rigs.pydantic_ai import PydanticRig
from tests.rigs.qwen import QwenRig
from tests.rigs.waiting import until


class OneSession:
    """Drives a rig that has many sessions as a terminal is driven."""

    may_write = ()

    def __init__(self, rig, site, agent):
        self.rig, self.site, self.agent = rig(site, agent), site, agent
        self.plans, self.model, self.kill = self.rig.plans, self.rig.model, self.rig.kill
        self.session = f"{agent}-desk"
        for name in ("plan", "begin", "turn", "requests"):
            setattr(self, name, partial(getattr(self.rig, name), self.session))
        if hasattr(rig, "interrupt"):
            self.interrupt = partial(self.rig.interrupt, self.session)
        self.write = getattr(self.rig, "write", None)
        self.sees = partial(self.rig.sees, session=self.session)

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


def hosts_with(*abilities, among=HOSTS):
    assert COLUMNS.keys() >= set(abilities)
    return [name for name in among if ABILITIES[name].issuperset(abilities)]
