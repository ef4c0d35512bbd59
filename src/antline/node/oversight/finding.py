"""What a check found, in the words that `doctor`, `status` and the dashboard all use."""

from collections.abc import Mapping
from pathlib import Path

from antline.protocol.reports import Finding as Finding
from antline.protocol.reports import Level as Level

# In the order in which they are shown.
CHECKS = (
    *("settings", "node", "port", "store", "keys", "agents", "adapters", "mail", "alerts"),
    *("proxy", "peers", "clock", "registry", "field", "nats"),
)


def ok(check: str, text: str) -> Finding:
    return Finding("ok", check, "ok", text)


def key_conflict(conflict: Mapping[str, str]) -> Finding:
    name = conflict["name"]
    if conflict.get("from") == "fleet":
        text = (
            f"A machine in the fleet has another key for {name}: {conflict['offered']}. "
            f"The first key still holds: {conflict['pinned']}."
        )
        fix = (
            f"If two agents have that name, rename one. If its owner confirms the new key, run "
            f"`antline peer trust {name}`. `antline fleet status --json` shows who has it."
        )
        return Finding("fail", "peers", "key-changed", text, fix)
    return Finding(
        "fail",
        "peers",
        "key-changed",
        f"{name}'s key has changed in the registry, to {conflict['offered']}. "
        f"The pinned key still holds: {conflict['pinned']}.",
        f"If its owner confirms the new one, run `antline peer trust {name}`.",
    )


def name_taken(name: str, vault: Path) -> Finding:
    text = (
        f"{name} is an agent here, but {vault} has another key under that name. Mail to {name} "
        f"stays on this node, and peers that know the other key refuse {name}'s."
    )
    fix = f"If the two are one agent, set agents.{name}.key_path to its key. If not, rename one."
    return Finding("warn", "agents", "name-taken", text, fix, name)
