"""Small pieces of wording, and the quoting that keeps others' text from passing for ours."""

import json
import re

_BREAK = re.compile("\r\n|[\n\r\v\f\x1c-\x1e\x85\u2028\u2029]")
# What steers a terminal or reorders a line: C0 and C1 controls, and the bidi overrides.
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def block_quote(text: str) -> str:
    """Start every line with `> `, whatever kind of line break comes before it."""
    return "> " + _BREAK.sub(r"\g<0>> ", text)


def quote(text: str) -> str:
    """One line between double quotes, which nothing in `text` can close."""
    return printable(json.dumps(text, ensure_ascii=False))


def printable(text: str) -> str:
    """Spell out the characters that a terminal would obey. Tabs and newlines stay."""
    return _CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def clip(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def size(text: str) -> int:
    """In UTF-8 bytes, which no host's own count exceeds."""
    return len(text.encode())


def first_bytes(text: str, limit: int) -> str:
    return text.encode()[:limit].decode(errors="ignore")


def one_line(text: str, limit: int) -> str:
    return clip(" ".join(text.split()), limit)


def without_login(url: str) -> str:
    """The URL without its user and password, even if those hold unescaped punctuation."""
    return re.sub(r"(?s)^((?:\w+://)?+)(?:[^/]*:.*|[^/]*)@", r"\1", url)


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    seconds = max(seconds, 0)
    for unit, size in (("d", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.0f} s"
