"""Sends that may have arrived. One that is made again keeps its id, so it is shown once."""

from antline.core.message import Message
from antline.store.ledger import Ledger

REMEMBERED = 1000


class Repeats:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._unconfirmed: dict[int, int] = {}  # The row's number, by the hash of what it says.
        for row in (*ledger.unsent("unconfirmed", REMEMBERED), *ledger.cut_off):
            self.add(row)

    def add(self, row: Message) -> None:
        self._unconfirmed[hash(_content(row))] = row.seq
        if len(self._unconfirmed) > REMEMBERED:
            del self._unconfirmed[next(iter(self._unconfirmed))]

    def take(self, draft: Message, window_s: float) -> Message | None:
        """The earlier send that the draft repeats, if that is still unconfirmed."""
        seq = self._unconfirmed and self._unconfirmed.pop(hash(_content(draft)), 0)
        row = self._ledger.get(seq) if seq else None
        # Its last state may be a moment from the disk.
        if row and row.state in ("unconfirmed", "sending") and _content(row) == _content(draft):
            return row if draft.at - row.at < window_s else None
        return None


def _content(row: Message) -> tuple[str | None, ...]:
    return row.sender, row.recipient, row.body, row.action, row.reply, row.ref
