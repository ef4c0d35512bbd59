"""Carry the settings of dsh-fleet-mesh and dsh-stigmergy over from a DSH patch file.

Keys, the vault and the traces stay where they are; the new settings point at them.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
import yaml

from antline import yaml_text
from antline.errors import InvalidInput
from antline.settings import (
    MAX_TTL_MINUTES,
    PORTABLE_NAME,
    AgentSettings,
    FieldSettings,
    MeshSettings,
)

MAX_BYTES = 4 * 2**20
Table = dict[str, Any]

# The plugin's key, and ours.
MESH_KEYS = {
    "host": "host",
    "port": "port",
    "allow": "allow",
    "fleetRoot": "identity_dirs",
    "registryUrl": "registry_url",
    "maxBodyBytes": "max_body_bytes",
    "replayWindowMs": "replay_window_s",
    "publicBaseUrl": "public_url",
    "durableRoute": "durable_route",
}
AGENT_KEYS = {
    "preset": "preset",
    "sessionId": "session_id",
    "keyPath": "key_path",
    "role": "role",
    "description": "description",
    "wake": "wake",
    "maxInjectedPerTurn": "max_injected_per_turn",
    "wakeBudgetMs": "wake_budget_s",
    "runawayLimit": "runaway_limit",
}
FIELD_KEYS = {
    "directory": "directory",
    "scope": "scope",
    "maxEntries": "max_entries",
    "maxTextChars": "max_text_chars",
    "defaultTtlMinutes": "default_ttl_minutes",
    "promptSection": "prompt_section",
}
NO_COUNTERPART = {
    "cacheDir": "synced peers are kept in the store",
    "registryTimeoutMs": "the registry's time limit is fixed",
    "wireFormat": "antline always sends JSON, and reads both forms",
    "self": "each agent signs with its own key",
    "url": "all agents share mesh.public_url",
}
CLAMPED = {
    "maxEntries": (1, 50),
    "maxTextChars": (60, 2000),
    "defaultTtlMinutes": (0, MAX_TTL_MINUTES),
}
_NUMERIC = re.compile("^port$|^max|(Ms|Minutes|Limit)$")
# What a row's name, or else its id, looks like: a package, or a path into one.
PLUGINS = {
    "mesh": re.compile(r"^mesh$|(^|/)(dsh-|dsh-fleet-|fleet-)mesh(/|\.m?js$|$)"),
    "field": re.compile(r"(^|/)(dsh-)?stigmergy(/|\.m?js$|$)"),
}


class Import(msgspec.Struct):
    rows: list[str] = []  # The ids of the plugins' rows.
    mesh: Table = {}
    agents: dict[str, Table] = {}
    field: Table = {}
    skipped: dict[str, str] = {}  # Each key that was not carried over, and why.
    new_keys: list[str] = []  # Agents that came without a usable key.


class Script:
    """A `!!js` value, which only DSH can work out."""


class _Loader(yaml.SafeLoader):
    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        """DSH reads YAML 1.2, in which `no`, `on` and dates are plain strings."""
        tag = super().resolve(kind, value, implicit)
        is_word = tag.endswith(":bool") and value.lower() not in ("true", "false")
        return "tag:yaml.org,2002:str" if is_word or tag.endswith(":timestamp") else tag


_Loader.add_multi_constructor("", lambda *_: Script())


def read(path: Path) -> Import:
    try:
        with path.open("rb") as file:
            rows = yaml_text.load(file.read(MAX_BYTES + 1), _Loader, MAX_BYTES)
        if not isinstance(rows, list):
            raise InvalidInput("it is not a list of patch rows")
    except InvalidInput as error:
        raise InvalidInput(f"{path} cannot be imported: {error}.") from None
    found = Import()
    merged = _merge(rows)
    for plugin in PLUGINS:
        if not (row_id := _row_of(plugin, merged, found, path)):
            continue
        found.rows.append(row_id)
        config = merged[row_id].get("config") or {}
        if not isinstance(config, dict):
            found.skipped[f"{row_id}.config"] = "it is a script, or not a table"
        elif plugin == "mesh":
            _read_mesh(found, row_id, config, path.parent)
        else:
            config = {"scope": "session"} | config  # The plugin's default, which is not ours.
            found.field |= _carry(found, row_id, config, FIELD_KEYS, FieldSettings, path.parent)
    if not found.rows:
        raise InvalidInput(f"{path} has no row of dsh-fleet-mesh or dsh-stigmergy.")
    return found


def _merge(rows: list[Any]) -> dict[str, Table]:
    """By id. As in DSH, a later row with that id replaces whole keys, `config` among them."""
    merged: dict[str, Table] = {}
    for row in _flatten(rows, set()):
        merged.setdefault(str(row.get("id") or row.get("name")), {}).update(row)
    return merged


def _row_of(plugin: str, rows: dict[str, Table], found: Import, path: Path) -> str | None:
    """The plugin's one row. A disabled one counts if there is no other: the move disables it."""
    # A row that only overrides has no name: the plugin's own bundle inserted it.
    names = {
        key: str(row.get("name") or key).replace("\\", "/").lower() for key, row in rows.items()
    }
    ids = [key for key, name in names.items() if PLUGINS[plugin].search(name)]
    enabled = [key for key in ids if rows[key].get("disabled") is not True] or ids
    if len(enabled) > 1:
        raise InvalidInput(f"{path} has the rows {' and '.join(enabled)} for one plugin. Keep one.")
    found.skipped |= {key: "the row is disabled" for key in ids if key not in enabled}
    return next(iter(enabled), None)


def _flatten(rows: list[Any], visited: set[int]) -> Iterator[Table]:
    """Rows nest under `insert`, in groups, and in presets."""
    visited.add(id(rows))  # Aliases can name one list any number of times.
    for row in filter(lambda each: isinstance(each, dict), rows):
        yield row
        config = row.get("config")
        inner = config.get("plugins") if isinstance(config, dict) else config
        for nested in (row.get("insert"), inner):
            if isinstance(nested, list) and id(nested) not in visited:
                yield from _flatten(nested, visited)


def _read_mesh(found: Import, row_id: str, config: Table, folder: Path) -> None:
    # What the plugin took for granted has to be said now.
    defaults = {
        "fleetRoot": os.environ.get("MESH_FLEET_ROOT"),
        "registryUrl": "http://127.0.0.1:8646",
    }
    config = defaults | config
    agents = config.pop("agents", None) or {}
    found.mesh |= _carry(found, row_id, config, MESH_KEYS, MeshSettings, folder)
    if not isinstance(agents, dict):
        found.skipped[f"{row_id}.agents"] = "it is a script, or not a table"
        return
    for name, table in agents.items():
        where, name, table = f"{row_id}.agents.{name}", str(name), table or {}
        if not isinstance(table, dict) or not PORTABLE_NAME.fullmatch(name.lower()):
            found.skipped[where] = "it is not a table under a name that antline can use"
            continue
        agent = _carry(found, where, {"preset": name} | table, AGENT_KEYS, AgentSettings, folder)
        found.agents[name.lower()] = agent
        if "key_path" not in agent:
            found.new_keys.append(name.lower())


def _carry(
    found: Import, where: str, config: Table, keys: dict[str, str], ours: type, folder: Path
) -> Table:
    table = {}
    for key, value in config.items():
        if value is None:
            continue
        try:
            if key not in keys:
                raise ValueError(NO_COUNTERPART.get(key, "the plugin has no such key"))
            value = _translate(key, value, folder)
            msgspec.convert({keys[key]: value}, ours)
            table[keys[key]] = value
        except ValueError as error:
            found.skipped[f"{where}.{key}"] = str(error).partition(" - at `$")[0]
    return table


def _translate(key: str, value: Any, folder: Path) -> object:
    if any(isinstance(each, Script) for each in (value if isinstance(value, list) else [value])):
        raise ValueError("it is a !!js expression, which only DSH can work out")
    if key in ("keyPath", "fleetRoot"):
        path = (folder / os.path.expanduser(str(value))).absolute()
        if key == "keyPath" and not path.is_file():
            raise ValueError(f"there is no file {path}")
        return str(path) if key == "keyPath" else [str(path)]
    if isinstance(value, str) and value.isdecimal() and _NUMERIC.search(key):
        value = int(value)
    if type(value) in (int, float) and key in CLAMPED:
        return max(CLAMPED[key][0], min(value, CLAMPED[key][1]))
    if type(value) in (int, float) and key.endswith("Ms"):
        return value / 1000 if value % 1000 else value // 1000
    return "session" if (key, value) == ("scope", "tree") else value  # Its earlier name.
