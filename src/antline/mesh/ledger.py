"""The history of messages, in and out. All SQL about them is here."""

import asyncio
import time
from collections.abc import Iterator, Sequence
from typing import Literal

import msgspec
from msgspec.structs import astuple

from antline.mesh.envelope import Action, Envelope, Reply
from antline.mesh.mailbox import Lane
from antline.mesh.policy import Decision, Kind
from antline.store import Statement, Store

State = Literal[
    # For one of our agents.
    "pending",
    "seen",
    "pruned",  # Only enough is left to know a replay.
    # For another node, or refused by one of our agents.
    "sending",
    "delivered",
    "stored",
    "failed",
    "unknown",  # The node died before the answer came.
]


class Message(msgspec.Struct, gc=False):
    """A row of the messages table."""

    seq: int
    at: float
    id: str
    sender: str
    recipient: str
    action: Action
    reply: Reply
    state: State
    ref: str | None = None
    thread: str | None = None  # The id that the chain of refs starts from. None on that message.
    session: str | None = None
    from_session: str | None = None
    origin: str | None = None  # Our root session that sent it; "" if we sent it without one.
    route: str | None = None
    kind: Kind | None = None
    mode: str | None = None
    reason: str | None = None
    digest: int | None = None  # Of the envelope's text. Only accepted mail has one.
    timeless: bool = False  # Its signature leaves out the time, so a replay never goes stale.
    answered: bool = False
    body: str = ""
    direction: Literal["in", "out", "local"] = "in"

    @property
    def lane(self) -> Lane:
        assert self.kind
        return Lane(self.sender, self.kind, self.route)

    def public(self) -> dict[str, object]:
        """The message as a tool, a command or a script is given it."""
        return {
            "id": self.id,
            "from": self.sender,
            "action": self.action,
            "reply": self.reply,
            "ref": self.ref,
            "body": self.body,
        }


_OPEN = "state IN ('pending', 'sending')"  # Spelled as in the index, so that SQLite uses it.
_SELECT = "SELECT * FROM messages WHERE"
INSERT = f"INSERT INTO messages VALUES ({', '.join('?' * len(Message.__struct_fields__))})"
SET_STATE = "UPDATE messages SET state = ?, mode = ?, reason = ? WHERE seq = ?"
FINISH_SENDING = f"{SET_STATE} AND state = 'sending'"  # A failure notice may have come first.
SET_SEEN = f"{SET_STATE} AND state = 'pending'"
SET_ANSWERED = "UPDATE messages SET answered = 1 WHERE seq = ?"
GIVE_UP_SENDS = f"UPDATE messages SET state = 'unknown' WHERE {_OPEN} AND state = 'sending'"
LAST_SEQ = "SELECT coalesce(max(seq), 0) FROM messages"
BY_SEQ = f"{_SELECT} seq = ?"
BY_ID = f"{_SELECT} id = ? ORDER BY seq"
THREAD_END = f"{_SELECT} thread = ? AND state != 'pruned' ORDER BY seq DESC LIMIT ?"
BEFORE = f"{_SELECT} seq < ? AND state != 'pruned' ORDER BY seq DESC LIMIT ?"
AFTER = f"{_SELECT} seq > ? AND state != 'pruned' ORDER BY seq LIMIT ?"
# A step of pruning covers the rows after ?1 up to ?2. It leaves what is open or newer than ?3.
NEXT_STEP = "SELECT max(seq) FROM (SELECT seq FROM messages WHERE seq > ? ORDER BY seq LIMIT 5000)"
_OLD = f"seq > ?1 AND seq <= ?2 AND at < ?3 AND NOT {_OPEN}"
COUNT_OLD = f"SELECT count(*) FROM messages WHERE {_OLD} AND state != 'pruned'"
DELETE_OLD = f"DELETE FROM messages WHERE {_OLD} AND NOT timeless AND (digest IS NULL OR at < ?4)"
BLANK_OLD = f"UPDATE messages SET state = 'pruned', body = '' WHERE {_OLD} AND state != 'pruned'"
LAST_PRUNE = "SELECT at, window_s FROM last_prune"
SET_LAST_PRUNE = "REPLACE INTO last_prune VALUES (1, ?, ?)"
PENDING = (
    f"SELECT seq, recipient, sender, kind, route FROM messages WHERE {_OPEN} "
    "AND state = 'pending' ORDER BY seq"
)


class Ledger:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._seq: int = store.read(LAST_SEQ)[0][0]
        self._unsettled: dict[str, asyncio.Future[None]] = {}
        self._last_prune: list[tuple[float, float]] = store.read(LAST_PRUNE)
        store.write((GIVE_UP_SENDS, ()))

    def next_seq(self) -> int:
        # Hosts keep these numbers as receipts. Taking them from the clock means that a new or
        # restored store never reuses one, so an old receipt cannot swallow new mail.
        self._seq = max(self._seq + 1, time.time_ns() // 1000)
        return self._seq

    def draft(self, envelope: Envelope, recipient: str, state: State) -> Message:
        return Message(
            self.next_seq(),
            time.time(),
            envelope.id,
            envelope.sender,
            recipient,
            envelope.action,
            envelope.reply,
            state,
            envelope.ref,
            session=envelope.session,
            from_session=envelope.from_session,
            body=envelope.body,
        )

    def add(
        self, messages: Sequence[Message], *also: Statement, urgent: bool = True
    ) -> asyncio.Future[None]:
        """Write the rows of one message."""
        key = messages[0].id
        for message in messages:
            if message.origin is not None:
                message.direction = "out" if message.digest is None else "local"
        done = self._store.write(
            *[(INSERT, astuple(message)) for message in messages], *also, urgent=urgent
        )
        self._unsettled[key] = done
        done.add_done_callback(lambda _: self._settle(key, done))
        return done

    def _settle(self, key: str, done: asyncio.Future[None]) -> None:
        if self._unsettled.get(key) is done:
            del self._unsettled[key]

    async def settled(self, *ids: str | None) -> None:
        """Return once reading sees every message with these ids, even one that is mid-commit."""
        while writing := [self._unsettled[key] for key in ids if key in self._unsettled]:
            self._store.hurry()
            await asyncio.wait(writing)

    def mark_seen(self, seq: int, decision: Decision) -> asyncio.Future[None]:
        return self._store.write((SET_SEEN, ("seen", decision.mode, decision.reason, seq)))

    def mark_answered(self, question: Message) -> None:
        self._store.write(answered(question), urgent=False)

    def finish_sending(self, row: Message) -> None:
        values = row.state, row.mode, row.reason, row.seq
        self._store.write((FINISH_SENDING, values), urgent=False)

    def get(self, seq: int) -> Message | None:
        return next(iter(self._select(BY_SEQ, seq)), None)

    def with_id(self, message_id: str) -> list[Message]:
        """Senders choose ids, so several messages may share one."""
        return self._select(BY_ID, message_id)

    def thread(self, message_id: str, limit: int = 10_000) -> list[Message]:
        """The last messages of the thread that a message is in."""
        thread = thread_of(self.with_id(message_id), message_id)
        first = [each for each in self.with_id(thread) if each.state != "pruned"]
        found = {each.seq: each for each in (*first, *self._select(THREAD_END, thread, limit))}
        return [found[seq] for seq in sorted(found)[-limit:]]

    def before(self, seq: int | None, limit: int) -> list[Message]:
        return self._select(BEFORE, seq or self._seq + 1, limit)[::-1]

    def after(self, seq: int, limit: int) -> list[Message]:
        return self._select(AFTER, seq, limit)

    def pending(self) -> Iterator[tuple[int, str, Lane]]:
        """The number, recipient and lane of all mail that has not been seen."""
        for seq, recipient, *lane in self._store.scan(PENDING):
            yield seq, recipient, Lane(*lane)

    def safe_window(self, window_s: float) -> float:
        """A replay window that is widened must not reach back to what a prune has forgotten."""
        return min([window_s, *(w + max(time.time() - at, 0) for at, w in self._last_prune)])

    async def prune(self, before: float, window_s: float) -> int:
        """Forget old messages, but not that we accepted one whose signature could still pass.

        It goes in steps, so that mail keeps flowing. Returns how many were forgotten.
        """
        now = time.time()
        self._last_prune = [(now, self.safe_window(window_s))]
        await self._store.write((SET_LAST_PRUNE, self._last_prune[0]))
        # A timestamp may run one window ahead of our clock, and stays valid for another.
        replayable_from = now - 2 * window_s
        start = pruned = 0
        last = self._seq
        while start < last and (end := self._store.read(NEXT_STEP, start)[0][0]):
            step = start, end, before
            pruned += self._store.read(COUNT_OLD, *step)[0][0]
            await self._store.write((DELETE_OLD, (*step, replayable_from)), (BLANK_OLD, step))
            start = end
        return pruned

    def _select(self, sql: str, *values: object) -> list[Message]:
        return [Message(*row) for row in self._store.read(sql, *values)]


def thread_of(parents: Sequence[Message], ref: str) -> str:
    """The thread of a message that refers to `ref`, given the messages with that id."""
    return (parents[0].thread if parents else None) or ref


def exchanged(messages: Sequence[Message], agent: str, peer: str) -> list[Message]:
    """Of messages with one id, those that a ref between these two means. Peers choose ids, so
    the agent's messages with others count only if there is none with this peer."""
    ours = [each for each in messages if agent in (each.sender, each.recipient)]
    return [each for each in ours if {each.sender, each.recipient} == {agent, peer}] or ours


def answered(parent: Message) -> Statement:
    return SET_ANSWERED, (parent.seq,)


def bounced(parent: Message) -> Statement:
    return SET_STATE, ("failed", None, "failure-notice", parent.seq)
