"""Sends that may have arrived. One that is made again keeps its id, so it is shown once."""

from antline.core.message import Message
from antline.store.ledger import Ledger

REMEMBERED = 1000
Content = tuple[str | None, ...]


class Repeats:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._unconfirmed: dict[Content, Message] = {}  # The oldest first.
        for row in (*ledger.unsent("unconfirmed", REMEMBERED), *ledger.cut_off):
            self.add(row)

    def add(self, row: Message) -> None:
        self._unconfirmed.pop(_content(row), None)
        self._unconfirmed[_content(row)] = row
        if len(self._unconfirmed) > REMEMBERED:
            del self._unconfirmed[next(iter(self._unconfirmed))]

    def take(self, draft: Message, window_s: float) -> Message | None:
        """The earlier send that the draft repeats, if that is still unconfirmed.

        It stays known, as a model may repeat it again before this repeat has ended.
        """
        while (oldest := next(iter(self._unconfirmed.values()), None)) and (
            draft.at - oldest.at >= window_s
        ):
            del self._unconfirmed[_content(oldest)]
        if not (row := self._unconfirmed.get(_content(draft))) or draft.at - row.at >= window_s:
            return None
        # A repeat's success shows in the row before the disk, and an answer only on the disk.
        copies = row, self._ledger.get(row.seq)
        return row if all(x and _is_in_doubt(x) for x in copies) else None


def _is_in_doubt(row: Message) -> bool:
    return row.state in ("unconfirmed", "sending") and row.question != "cancelled"


def _content(row: Message) -> Content:
    return row.sender, row.recipient, row.body, row.action, row.reply, row.ref
