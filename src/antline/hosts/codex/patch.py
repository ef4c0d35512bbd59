"""The files that a call of Codex's apply_patch would change."""

import os
import re

# Codex trims a header's line. It takes only a line feed for the end of one.
_HEADER = re.compile(r"^[^\S\n]*\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.*)", re.MULTILINE)


def paths_in(patch: str, cwd: str) -> list[str]:
    """A move gives both of its ends."""
    return [os.path.join(cwd, path.strip()) for path in _HEADER.findall(patch)]
