"""Change the settings in a TOML text, and touch no other line of it.

tomlkit cannot be given the whole file: it moves or deletes the comment above a table with the
table before, and loses edits where the parts of a table lie apart. It gets one statement at a time.
"""

import re
import tomllib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import tomlkit

Table = dict[str, Any]
Keys = tuple[str, ...]

_LINE = re.compile(r"\r?\n[^\r\n]*")
_KEY = re.compile(r"""(?:"(?:\\.|[^"\\])*"|'[^']*'|[^=\]#"'])*""")


@dataclass
class _Statement:
    """A header, an assignment, a comment or a blank line."""

    text: str  # It starts with its line break, so adding one and removing it cancel out.
    table: Keys = ()
    path: Keys = ()  # What it defines. A header's is its table.


def rewrite(text: str, settings: Table, mark: str = "") -> str:
    """Return `text`, changed to hold `settings`. Comments between statements always stay.

    A table must stay a table or go. An array of tables can lose entries, and gain them at its
    end. What is added gets the comment `mark`, and a marked table goes once it is empty.
    """
    newline = _newline(text)
    statements = _changed(newline + text, settings, mark)
    present = tomllib.loads("".join(each.text for each in statements))
    for table, is_entry, values in _missing(present, settings):
        _add(statements, table, is_entry, values, newline, mark)
    return _joined(statements)


def append(text: str, table: Keys, values: Table) -> str:
    """Return `text` with one more table at its end, as `rewrite` would, but without parsing it."""
    newline, blank_line = _newline(text), _LINE.search(text, len(text.rstrip()))
    end = blank_line.start() if blank_line else len(text)
    statements = [_Statement(newline + text[:end]), _Statement(text[end:])]
    _add(statements, table, False, values, newline, "")
    return _joined(statements)


def inline(value: object) -> str:
    holder = tomlkit.array()  # What an array holds is written on one line.
    holder.append(value)
    return holder.as_string()[1:-1]


def _newline(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"


def _joined(statements: list[_Statement]) -> str:
    return "".join(each.text for each in statements).partition("\n")[2]


def _statements(text: str) -> Iterator[_Statement]:
    pending, table = "", Keys()
    for line in _LINE.findall(text):
        try:
            tomllib.loads(pending := pending + line)
        except tomllib.TOMLDecodeError:  # The value goes on in the next line.
            continue
        start = pending.lstrip()
        key = _KEY.findall(start.lstrip("["))[0]
        keys = tuple(part.key for part in tomlkit.key_value(f"{key}=0")[0]) if key else ()
        table, path = (keys, keys) if start[:1] == "[" else (table, keys and table + keys)
        yield _Statement(pending, table, path)
        pending = ""


def _changed(text: str, settings: Table, mark: str) -> list[_Statement]:
    """The statements that `settings` still has, each with its new value."""
    before, entries, kept = tomllib.loads(text), Counter[Keys](), list[_Statement]()
    for each in _statements(text):
        is_header = bool(each.path) and each.path == each.table
        path, old = _find(before, each.path)
        new = _find(settings, path)[1]
        if isinstance(old, list) and len(path) <= len(each.table):  # In an array of tables.
            entries[path] += is_header and path == each.table
            stays = old[entries[path] - 1] in (new or ())
        elif is_header:
            stays = bool(new) or (new is not None and not (mark and each.text.endswith(mark)))
        elif (stays := new is not None) and each.path and new != old:
            each.text = _assigned(each.text, path[len(each.table) :], new)
        if stays:
            kept.append(each)
        elif is_header and kept and kept[-1].text.isspace():
            kept.pop()
    return kept


def _find(value: Any, path: Keys) -> tuple[Keys, Any]:
    """Follow `path` as far as tables lead. Return that part of it, and the value or None."""
    for depth, key in enumerate(path):
        if not isinstance(value, dict):
            return path[:depth], value
        value = value.get(key)
    return path, value


def _assigned(assignment: str, keys: Keys, value: Any) -> str:
    document = tomlkit.parse(assignment)
    holder = _find(document, keys[:-1])[1]
    if isinstance(array := holder[keys[-1]], list) and isinstance(value, list | tuple):
        # Item by item, as each may have a comment.
        for place in reversed([n for n, item in enumerate(array) if item not in value]):
            del array[place]
        for place, item in enumerate(value):
            if array[place : place + 1] != [item]:
                array.insert(place, item)
        del array[len(value) :]
    else:
        holder[keys[-1]] = tomlkit.value(inline(value))
    return tomlkit.dumps(document).rstrip("\r\n")


def _missing(present: Table, wanted: Table, table: Keys = ()) -> Iterator[tuple[Keys, bool, Table]]:
    """Each table that lacks values, whether it is a new entry of an array, and those values."""
    values, below = {}, list[tuple[Keys, bool, Table]]()
    for key, value in wanted.items():
        if isinstance(value, dict):
            below += _missing(present.get(key, {}), value, (*table, key))
        elif isinstance(value, list) and value and all(isinstance(each, dict) for each in value):
            below += [((*table, key), True, each) for each in value[len(present.get(key, ())) :]]
        elif key not in present:
            values[key] = value
    if values:
        yield table, False, values
    yield from below


def _add(
    statements: list[_Statement], table: Keys, is_entry: bool, values: Table, end: str, mark: str
) -> None:
    def assignments(section: Keys, comment: str) -> Iterator[_Statement]:
        for key, value in values.items():
            name = tomlkit.key([*table[len(section) :], key]).as_string()
            yield _Statement(f"{end}{name} = {inline(value)}{comment}", section, (*table, key))

    for place, each in reversed(list(enumerate(statements, 1))):
        holds = each.path and each.path[: len(table)] == table and len(each.table) <= len(table)
        if holds and not is_entry:
            statements[place:place] = assignments(each.table, mark)
            return
    if not table:
        statements[:0] = assignments((), mark)
        return
    place = max((n for n, each in enumerate(statements, 1) if each.text.strip()), default=0)
    name = tomlkit.key(table).as_string()
    header = _Statement(f"{end}[{f'[{name}]' if is_entry else name}]{mark}", table, table)
    gap = [_Statement(end)] if place else []
    statements[place:place] = [*gap, header, *assignments(table, "")]
