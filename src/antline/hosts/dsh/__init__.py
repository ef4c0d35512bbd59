"""DeepSeek Harness loads adapter.mjs through a row in a patch file."""

import json
import os
import re
from pathlib import Path

import yaml

from antline.door.start import COMMAND
from antline.errors import InvalidInput
from antline.home import Home, write_atomically
from antline.hosts import Change
from antline.hosts.launch import agent_environment, become
from antline.text import one_line

ADAPTER = Path(__file__).with_name("adapter.mjs")
_BEGIN, _END = "# antline: begin (`antline disconnect dsh` removes this)", "# antline: end"
_OURS = re.compile(rf"(\r?\n)?{re.escape(_BEGIN)}.*?{_END}", re.DOTALL)
# A new patch file holds an empty list, after which no row can follow.
_EMPTY, _EMPTY_HIDDEN = (
    re.compile(r"(?:^|(?<=\A\ufeff))\[\](?=\s*(#.*)?$)", re.MULTILINE),
    "# antline: was []",
)


def run(home: Home, agent: str, argv: list[str]) -> int:
    patch = home.path / "dsh.patch.yml"
    write_atomically(patch, _row(home, "antline-run").encode())
    # The launcher reads a profile's name only as the first word, and its options before the app's.
    after = 2 if argv[1:2] and not argv[1].startswith("-") else 1
    argv = [*argv[:after], "--patch", str(patch), *argv[after:]]
    # The dsh command from PyPI has no default home of its own.
    return become(argv, agent_environment(home, agent) | {"DSH_HOME": str(patch_file().parent)})


def connect(home: Home) -> list[Change]:
    path = patch_file()
    before = path.read_bytes() if path.exists() else None
    text = _without_ours(_decode(path, before))
    rows = _rows(path, text)
    newline = "\r\n" if "\r\n" in text else "\n"
    indent = " " * (rows.start_mark.column if rows and rows.value else 0)
    block = newline.join([_BEGIN, indent + _row(home, "antline"), _END])
    kept = _EMPTY.sub(_EMPTY_HIDDEN, text)
    # Whatever ends the user's text follows our block, so that removing it restores every byte.
    body = kept.rstrip("\r\n")
    text = (f"{body}{newline}{block}" if body else block) + kept.removeprefix(body)
    if rows and rows.value and rows.flow_style:
        raise InvalidInput(f"{path} is one [...] list. Write it with a `- ` for each row.")
    _rows(path, text)
    return [Change(path, before, text.encode())]


def disconnect(home: Home) -> list[Change]:
    path = patch_file()
    if not path.exists():
        return []
    before = path.read_bytes()
    return [Change(path, before, _without_ours(_decode(path, before)).encode() or None)]


def patch_file() -> Path:
    return Path(os.environ.get("DSH_HOME") or "~/.dsh").expanduser() / "cordis.patch.yml"


def _row(home: Home, row_id: str) -> str:
    config = {"home": str(home.path), "command": COMMAND}
    row = {"id": row_id, "name": ADAPTER.as_uri(), "config": config}
    return f"- insert: [{json.dumps(row, ensure_ascii=False)}]"


def _without_ours(text: str) -> str:
    return _OURS.sub("", text).replace(_EMPTY_HIDDEN, "[]")


def _decode(path: Path, data: bytes | None) -> str:
    try:
        return (data or b"").decode()
    except UnicodeDecodeError:
        raise InvalidInput(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def _rows(path: Path, text: str) -> yaml.SequenceNode | None:
    try:
        rows = yaml.compose(text)
    except yaml.YAMLError as error:
        raise InvalidInput(f"Cannot add a row to {path}: {one_line(str(error), 200)}") from None
    if rows is not None and not isinstance(rows, yaml.SequenceNode):
        raise InvalidInput(f"{path} is not a list of patch rows.")
    return rows
