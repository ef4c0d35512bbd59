"""Sending: to one of our own agents, to a peer, or to everyone."""

import asyncio
import secrets
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from antline.core import asking, delivery, guards, owing
from antline.core.agent import Agent
from antline.core.message import Message
from antline.core.questions import Question
from antline.core.session import SessionState
from antline.errors import InvalidInput
from antline.mesh import outcome
from antline.mesh.client import Response
from antline.mesh.envelope import EVERYONE, Envelope, wrap
from antline.mesh.gate import Letter, Refusal
from antline.mesh.identity import Peer
from antline.mesh.outcome import Outcome
from antline.mesh.peers import PERSON, Peers
from antline.node import wording
from antline.node.carrier import Carrier, Parcel
from antline.node.follow_up import FollowUp
from antline.node.inbox import Inbox, Local
from antline.node.repeats import Repeats
from antline.node.runner import Runner
from antline.settings import WIRE_NAME, MeshSettings
from antline.store import ledger as history
from antline.store import sql
from antline.store.ledger import Ledger
from antline.tasks import spawn
from antline.text import one_line
from antline.tools import MeshSend

# The others misread the rest of a header that has session tokens in it.
KNOWS_SESSIONS = ("antline", "diploid")


class Sending(NamedTuple):
    """A message on its way. It gets there even if its caller gives up."""

    envelope: Envelope
    outcome: asyncio.Future[Outcome]
    notes: list[str]  # For its sender.


class Outbox:
    def __init__(
        self,
        peers: Peers,
        ledger: Ledger,
        runner: Runner,
        inbox: Inbox,
        carrier: Carrier,
        follow_up: FollowUp,
    ) -> None:
        self.settings = MeshSettings()
        self.sent: Counter[str] = Counter()  # Since the start, by state.
        self._peers = peers
        self._ledger = ledger
        self._handle = runner.handle
        self._inbox = inbox
        self._carrier = carrier
        self._follow_up = follow_up
        self._repeats = Repeats(ledger)

    def send(self, agent: Agent, session: SessionState | None, call: MeshSend) -> Sending | Outcome:
        """Begin a send to one peer, or return why there can be none."""
        envelope, notes = _envelope(agent, call), list[str]()
        to, peer = envelope.to, self._peers.find(envelope.to)
        if not isinstance(peer, Peer) or not (peer.url or peer.source == "local"):
            return self._no_route(to, peer)
        if call.reply != "yes" and (call.ref or call.action == "info") and agent.debts.seen:
            owed = self._handle(agent, owing.sending, session, to, envelope.ref)
            envelope = replace(envelope, ref=owed[0]) if len(owed) == 1 else envelope
            notes.append(wording.implied_ref(to, owed))
        parents = self._ledger.with_id(envelope.ref)
        ours = history.exchanged(parents, agent.name, to)
        if any(parent.reply == "end" and parent.state != "failed" for parent in ours):
            cause = f"{envelope.ref} closed its thread. Leave out ref to start a new one"
            return outcome.failure("thread-closed", cause)
        if envelope.ref and not parents:  # Whoever waits for the real answer would wait in vain.
            notes.append(f"This node has no message {call.ref}. If you meant to answer, check ref.")
        parent = next((x for x in reversed(ours) if x.was_received(agent.name, to)), None)
        envelope = _with_sessions(envelope, peer, parent, call.session)
        if call.session and not envelope.session:
            notes.append("The session was left out: this peer may misread it.")
        row = self._draft(envelope, to, session, parents)
        if repeat := self._repeats.take(row, self.settings.replay_window_s):
            row, envelope = repeat, Envelope.of_row(repeat)
            notes.append("It repeats an unconfirmed send under the same id, so it is shown once.")
        if not peer.url:
            work = self._hand_over(agent, row, parent, self._vouch(agent, session, row))
        else:
            if not repeat:
                self._record(agent, row, peer, awaited=_is_awaited(row, parent))
            work = self._post(agent, Parcel(row, bool(repeat)), peer.url, parent)
        return Sending(envelope, asyncio.shield(spawn(work)), [*filter(None, notes)])

    async def broadcast(
        self, agent: Agent, session: SessionState | None, call: MeshSend
    ) -> tuple[str, dict[str, Outcome]]:
        """Once to each URL. Anyone can write a registry row, so those peers are left out."""
        envelope, by_url = _envelope(agent, call), defaultdict(list)
        for peer in (await self._peers.listing()).peers:
            vouched_for = peer.source == "local" or (peer.url and peer.source != "registry")
            if vouched_for and peer.name != agent.name and not peer.is_person:
                by_url[peer.url].append(peer.name)
        posts = [spawn(self._share(envelope, session, *each)) for each in by_url.items()]
        shares = await asyncio.shield(asyncio.gather(*posts))
        return envelope.id, {name: sent for each in shares for name, sent in each.items()}

    def _vouch(self, agent: Agent, session: SessionState | None, row: Message) -> Local:
        passes_on = False
        if session and row.action == "do":
            passes_on = self._handle(agent, guards.passes_on_release, session, row.recipient)
        return Local(row.origin, agent.is_person, passes_on)

    def _record(self, agent: Agent, row: Message, peer: Peer, *, awaited: bool) -> None:
        """Call it before the post, as a reply may come before the post ends."""
        row.question = "open" if row.reply == "yes" else None
        row.state = "queued" if awaited and peer.is_antline else "sending"
        self._ledger.add([row], urgent=awaited or row.reply != "no")
        if row.question:
            self._handle(agent, asking.asked, Question(row.seq, row.id, row.at, row.recipient))

    async def _post(
        self, agent: Agent, parcel: Parcel, url: str, parent: Message | None
    ) -> Outcome:
        row = parcel.row
        sent = await self._carrier.send(parcel, url, may_queue=_is_awaited(row, parent))
        if row.state == "unconfirmed":
            self._repeats.add(row)
        elif row.state == "queued" and parent:
            self._handle(agent, owing.answering, parent.seq)
        elif row.state == "failed" and row.question:
            self._handle(agent, asking.closed, row.recipient, row.id)
            self._ledger.update((sql.UNASK, (row.seq,)))
        return self._conclude(agent, row, parent, sent)

    async def _hand_over(
        self, agent: Agent, row: Message, parent: Message | None, local: Local
    ) -> Outcome:
        sent = outcome.read(await self._accept(Envelope.of_row(row), local))
        self._record_if_refused(row, sent)
        if sent.state == "stored" and self._peers.find(row.recipient) is PERSON:
            sent = sent._replace(reason="person")
        return self._conclude(agent, row, parent, sent)

    def _conclude(
        self, agent: Agent, row: Message, parent: Message | None, sent: Outcome
    ) -> Outcome:
        self.sent[sent.state] += 1
        if agent.is_person and parent and sent.state != "error":  # So it has been read.
            self._ledger.mark_seen(parent.seq, self._handle(agent, delivery.confirm, parent))
        if sent.state in ("delivered", "stored"):
            if parent and (row.is_answer or not parent.question):
                self._follow_up.answered(parent)
            if row.reply == "yes" and (sent.stalled or sent.reason == "blocked"):
                self._handle(agent, asking.sent, row.recipient, row.id, sent.stalled)
        return sent

    async def _share(
        self, envelope: Envelope, session: SessionState | None, url: str | None, names: list[str]
    ) -> dict[str, Outcome]:
        """Take a broadcast to the peers of one node, and keep a record for each of them."""
        parents = self._ledger.with_id(envelope.ref)
        rows = [self._draft(envelope, name, session, parents) for name in names]
        response: Response | None
        if url:
            self._ledger.add(rows, urgent=False)
            sent, response = await self._carrier.broadcast(envelope, url)
        else:
            response = await self._accept(envelope, Local(rows[0].origin))
            sent = outcome.read(response)
        shares = outcome.share(sent, response, names)
        for row in rows:
            self.sent[(share := shares[row.recipient]).state] += 1
            if url:
                share.record_in(row)
                self._ledger.set_progress(row)
            else:
                self._record_if_refused(row, share)
        return shares

    async def _accept(self, envelope: Envelope, local: Local) -> Response:
        """Local mail takes the same path as a peer's, without the HTTP hop."""
        try:
            if len(wrap(envelope)) > (limit := self.settings.max_body_bytes):
                raise Refusal(413, "too-large", f"the message is larger than {limit} bytes")
            answer = await self._inbox.accept(Letter(envelope, envelope.text()), local)
        except Refusal as refusal:
            answer = refusal.answer
        return Response(answer.status, answer.body)

    def _record_if_refused(self, row: Message, sent: Outcome) -> None:
        """Local mail that was accepted has its row already."""
        if sent.state == "error":
            row.seq = self._ledger.next_seq()
            sent.record_in(row)
            self._ledger.add([row])

    def _draft(
        self, envelope: Envelope, to: str, session: SessionState | None, parents: Sequence[Message]
    ) -> Message:
        row = envelope.as_row(self._ledger.next_seq(), time.time(), "out", to, "sending")
        row.origin = session.root_id if session else None
        row.thread = envelope.ref and history.thread_of(parents, envelope.ref)
        return row

    def _no_route(self, name: str, found: Peer | str | None) -> Outcome:
        if isinstance(found, Peer):
            return outcome.failure("unreachable", f"this node knows no usable URL for {name}")
        if found:
            return outcome.failure("unknown-peer", f"its identity cannot be used: {found}")
        near = self._peers.near(name[:128])
        hint = f"Near names: {', '.join(near)}" if near else "mesh_list shows who is known"
        return outcome.failure("unknown-peer", f"no peer is named {one_line(name, 40)}. {hint}")


def _envelope(agent: Agent, call: MeshSend) -> Envelope:
    to = call.agent.strip().lower()
    if not call.message.strip():
        raise InvalidInput("message is empty.")
    for name, value in (("ref", call.ref), ("session", call.session)):
        if value and not WIRE_NAME.fullmatch(value):
            raise InvalidInput(f"{name} must be 1 to 128 letters, digits or any of _ . : -")
    if to == EVERYONE and (call.wait or call.session):
        raise InvalidInput("A broadcast takes neither wait nor session. Name one agent.")
    tokens = secrets.token_hex(8), call.action, call.reply
    return Envelope(agent.name, to, *tokens, call.message, call.ref or None)


def _is_awaited(row: Message, parent: Message | None) -> bool:
    """Whether the row is an answer that was asked for."""
    return bool(parent and parent.question not in (None, "cancelled") and row.is_answer)


def _with_sessions(
    envelope: Envelope, peer: Peer, parent: Message | None, session: str | None
) -> Envelope:
    """A reply swaps the tokens of the message it answers."""
    if parent and (parent.session or parent.from_session):
        return replace(
            envelope, session=session or parent.from_session, from_session=parent.session
        )
    if session and peer.platform in KNOWS_SESSIONS:
        return replace(envelope, session=session)
    return envelope
