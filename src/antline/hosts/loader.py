"""The small file through which a JavaScript host loads its adapter from antline's own folder."""

import json
from pathlib import Path

from antline.door.start import COMMAND
from antline.errors import InvalidInput
from antline.home import Home
from antline.hosts import Change

_MARK = b"// Written by antline."


def source(home: Home, adapter: Path) -> bytes:
    """A module whose default export is what the adapter's `plugin` makes for this home."""
    config = json.dumps({"home": str(home.path), "command": COMMAND})
    lines = [
        f"{_MARK.decode()} `antline disconnect` removes it from a host's folder.",
        f"import {{ plugin }} from {json.dumps(adapter.as_uri())}",
        f"export default plugin({config})",
    ]
    return "".join(f"{line}\n" for line in lines).encode()


def install(path: Path, content: bytes) -> list[Change]:
    before = path.read_bytes() if path.exists() else None
    if before is not None and _MARK not in before:
        raise InvalidInput(f"antline did not write {path}. Rename it first.")
    return [Change(path, before, content)]


def remove(path: Path) -> list[Change]:
    before = path.read_bytes() if path.exists() else b""
    return [Change(path, before, None)] if _MARK in before else []
