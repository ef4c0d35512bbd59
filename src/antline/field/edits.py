"""Which sessions have lately edited which unclaimed files, each known by its holder. No I/O."""

from collections import OrderedDict
from dataclasses import dataclass, field

from antline.field.trace import Claim

WINDOW_S = 300


@dataclass
class _Edits:
    last: dict[Claim, float] = field(default_factory=dict)
    told: set[frozenset[Claim]] = field(default_factory=set)


class RecentEdits:
    def __init__(self) -> None:
        self._files: OrderedDict[str, _Edits] = OrderedDict()  # Longest untouched first.

    def note(self, editor: Claim, file: str, now: float) -> list[Claim]:
        """Record an edit, and return the other editors with whom it newly collides.

        Two that keep editing one file are told once, not at each edit.
        """
        since = now - WINDOW_S
        while self._files and max(next(iter(self._files.values())).last.values()) < since:
            self._files.popitem(last=False)
        edits = self._files.setdefault(file, _Edits())
        self._files.move_to_end(file)
        edits.last = {each: at for each, at in edits.last.items() if at >= since}
        edits.told = {pair for pair in edits.told if pair <= edits.last.keys()}
        edits.last[editor] = now
        pairs = {frozenset((editor, other)): other for other in edits.last if other != editor}
        new = [other for pair, other in pairs.items() if pair not in edits.told]
        edits.told.update(pairs)
        return new
