"""The history of messages, in and out."""

import asyncio
import time
from collections.abc import Iterator, Sequence

from msgspec.structs import astuple, replace

from antline.core.message import Lane, Message, State
from antline.core.policy import Decision
from antline.store import sql
from antline.store.database import Statement, Store


class Ledger:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._seq: int = store.read(sql.LAST_SEQ)[0][0]
        # By id: the rows that are on their way to the disk, and the commit that takes each.
        self._uncommitted: dict[str, dict[asyncio.Future[None], Sequence[Message]]] = {}
        self._last_prune: list[tuple[float, float]] = store.read(sql.LAST_PRUNE)
        self.cut_off = self._select(sql.CUT_OFF)  # The sends that the last node did not finish.
        store.write((sql.GIVE_UP_SENDS, ()))

    def next_seq(self) -> int:
        # Hosts keep these numbers as receipts. Taking them from the clock means that a new or
        # restored store never reuses one, so an old receipt cannot swallow new mail.
        self._seq = max(self._seq + 1, time.time_ns() // 1000)
        return self._seq

    def add(
        self, messages: Sequence[Message], *also: Statement, urgent: bool = True
    ) -> asyncio.Future[None]:
        """Write the rows of one message. `with_id` finds them at once."""
        rows = [(sql.ADD_MESSAGE, astuple(message)) for message in messages]
        done, key = self._store.write(*rows, *also, urgent=urgent), messages[0].id
        commits = self._uncommitted.setdefault(key, {})
        commits[done] = messages

        def forget(_: object) -> None:
            del commits[done]
            if not commits:
                del self._uncommitted[key]

        done.add_done_callback(forget)
        return done

    async def committed(self, message_id: str) -> None:
        """Return once the messages with this id are on disk. Raises StoreFailed if one is not."""
        await asyncio.shield(asyncio.gather(*self._uncommitted.get(message_id, ())))

    def mark_seen(self, seq: int, decision: Decision) -> asyncio.Future[None]:
        return self._store.write((sql.LEAVE_MAILBOX, ("seen", *decision, seq)))

    def set_progress(self, row: Message, *, urgent: bool = False) -> asyncio.Future[None]:
        """Record how far an outgoing message has got."""
        values = row.state, row.mode, row.reason, row.failure, row.seq
        return self._store.write((sql.SET_PROGRESS, values), urgent=urgent)

    def update(self, statement: Statement) -> None:
        self._store.write(statement, urgent=False)

    def get(self, seq: int) -> Message | None:
        if found := self._select(sql.BY_SEQ, seq):
            return found[0]
        commits = (rows for each in self._uncommitted.values() for rows in each.values())
        return next((row for rows in commits for row in rows if row.seq == seq), None)

    def unsent(self, state: State, limit: int = -1) -> list[Message]:
        """The latest outgoing messages that are queued, or unconfirmed."""
        return self._select(sql.UNSENT, state, limit)[::-1]

    def unanswered(self, limit: int, chars: int) -> list[Message]:
        """The latest questions that are open or stalled."""
        return self._previews(chars, sql.UNANSWERED, self._seq + 1, limit)[::-1]

    def with_id(self, message_id: str | None) -> list[Message]:
        """Senders choose ids, so several messages may share one."""
        if not message_id:
            return []
        # Most ids are new, and a query costs more for each column that it could return.
        is_known = self._store.read(sql.HAS_ID, message_id)
        found = self._select(sql.BY_ID, message_id) if is_known else []
        if commits := self._uncommitted.get(message_id):
            stored = {message.seq for message in found}
            found += [row for rows in commits.values() for row in rows if row.seq not in stored]
        return found

    def thread(
        self, message_id: str, limit: int = 10_000, chars: int | None = None
    ) -> list[Message]:
        """The last messages of the thread that a message is in."""
        thread = thread_of(self.with_id(message_id), message_id)
        first = [each for each in self.with_id(thread) if each.state != "pruned"]
        last = self._previews(chars, sql.THREAD_END, thread, limit)
        found = {each.seq: each for each in (*first, *last)}
        return [found[seq] for seq in sorted(found)[-limit:]]

    def before(self, seq: int | None, limit: int, chars: int | None = None) -> list[Message]:
        return self._previews(chars, sql.BEFORE, seq or self._seq + 1, limit)[::-1]

    def after(self, seq: int, limit: int, chars: int | None = None) -> list[Message]:
        return self._previews(chars, sql.AFTER, seq, limit)

    def pending(self) -> Iterator[tuple[str, Lane, int]]:
        """The recipient, lane and number of all mail that has not been seen."""
        for recipient, seq, *lane in self._store.scan(sql.PENDING):
            yield recipient, Lane(*lane), seq

    def safe_window(self, window_s: float) -> float:
        """A replay window that is widened must not reach back to what a prune has forgotten."""
        return min([window_s, *(w + max(time.time() - at, 0) for at, w in self._last_prune)])

    async def prune(self, before: float, window_s: float) -> int:
        """Forget old messages, but not that we accepted one whose signature could still pass.

        It goes in steps, so that mail keeps flowing. Returns how many were forgotten.
        """
        now, store = time.time(), self._store
        self._last_prune = [(now, self.safe_window(window_s))]
        await store.write(
            (sql.SET_LAST_PRUNE, self._last_prune[0]),
            (sql.DELETE_OLD_TURNS, (before,)),
            (sql.DELETE_OLD_USAGE, (before,)),
        )
        # A timestamp may run one window ahead of our clock, and stays valid for another.
        replayable_from = now - 2 * window_s
        start = pruned = 0
        last = self._seq
        while start < last and (end := store.read(sql.NEXT_STEP, start)[0][0]):
            step = start, end, before
            pruned += store.read(sql.COUNT_OLD, *step)[0][0]
            await store.write((sql.DELETE_OLD, (*step, replayable_from)), (sql.BLANK_OLD, step))
            start = end
        await store.erase_deleted()
        return pruned

    def _select(self, query: str, *values: object) -> list[Message]:
        return [Message(*row) for row in self._store.read(query, *values)]

    def _previews(self, chars: int | None, query: str, *values: object) -> list[Message]:
        return [preview(Message(*row), chars) for row in self._store.scan(query, *values)]


def preview(message: Message, chars: int | None) -> Message:
    """The message with no more of its body than shows that it is longer than `chars`.

    A list that is cut row by row never holds all its bodies.
    """
    return replace(message, body=message.body[: chars + 1]) if chars else message


def thread_of(parents: Sequence[Message], ref: str) -> str:
    """The thread of a message that refers to `ref`, given the messages with that id."""
    return (parents[0].thread if parents else None) or ref


def exchanged(messages: Sequence[Message], agent: str, peer: str) -> list[Message]:
    """Of messages with one id, those that a ref between these two means. Peers choose ids, so
    the agent's messages with others count only if there is none with this peer."""
    ours = [each for each in messages if agent in (each.sender, each.recipient)]
    return [each for each in ours if {each.sender, each.recipient} == {agent, peer}] or ours


def answered(parent: Message) -> Statement:
    return sql.SET_ANSWERED, (parent.seq,)


def bounced(parent: Message) -> Statement:
    return sql.SET_STATE, ("failed", None, "failure-notice", parent.seq)
