"""Sending: to one of our own agents, to a peer, or to everyone; and waiting for the reply."""

import asyncio
import secrets
import time
from collections import Counter, defaultdict
from collections.abc import Awaitable, Sequence
from contextlib import suppress

from msgspec.structs import replace

from antline.core.effects import Wait
from antline.core.message import Message
from antline.errors import InvalidInput, NotAllowed
from antline.mesh import outcome, sender
from antline.mesh.client import Client, Response
from antline.mesh.envelope import EVERYONE, Envelope, wrap
from antline.mesh.gate import Letter, Refusal
from antline.mesh.identity import Peer
from antline.mesh.line import Line
from antline.mesh.outcome import Outcome
from antline.mesh.peers import Peers
from antline.node import wording
from antline.node.agents import Agents
from antline.node.caller import Caller
from antline.node.inbox import Inbox
from antline.node.runner import Runner
from antline.settings import WIRE_NAME, MeshSettings
from antline.store import ledger as history
from antline.store.ledger import Ledger
from antline.tasks import spawn
from antline.text import one_line
from antline.tools import MeshSend

Result = dict[str, object]
# The others misread the rest of a header that has session tokens in it.
KNOWS_SESSIONS = ("antline", "diploid")


class Outbox:
    def __init__(
        self,
        agents: Agents,
        peers: Peers,
        ledger: Ledger,
        inbox: Inbox,
        runner: Runner,
        client: Client,
    ) -> None:
        self.settings = MeshSettings()
        self.sent: Counter[str] = Counter()  # Since the start, by state.
        self._peers = peers
        self._ledger = ledger
        self._inbox = inbox
        self._agents = agents
        self._runner = runner
        self._client = client
        self._lines: dict[tuple[str, str], Line] = defaultdict(Line)  # By sender and URL.

    async def send(self, caller: Caller, call: MeshSend) -> tuple[Result, Message | None]:
        """The result, and the reply if the call waited for one and it came."""
        agent, to, ref = caller.require_agent(), call.agent.strip().lower(), call.ref or None
        _check(call, to)
        parents = self._ledger.with_id(ref)
        ours = history.exchanged(parents, agent.name, to)
        if any(parent.reply == "end" and parent.state != "failed" for parent in ours):
            cause = f"{ref} closed its thread. Leave out ref to start a new one"
            return wording.result(outcome.failure("thread-closed", cause), None, to), None
        message_id = secrets.token_hex(8)
        origin = caller.session.root_id if caller.session else None
        envelope = Envelope(agent.name, to, message_id, call.action, call.reply, call.message, ref)
        if to == EVERYONE:
            shares = await asyncio.shield(spawn(self._broadcast(envelope, origin, parents)))
            return wording.broadcast_result(shares, message_id), None

        peer = self._peers.find(to)
        if not isinstance(peer, Peer) or not (peer.url or peer.source == "local"):
            return wording.result(self._no_route(to, peer), None, to), None
        question = next(
            (p for p in reversed(ours) if p.sender == to and p.direction != "out"), None
        )
        session, from_session = _session_tokens(peer, question, call.session)
        envelope = replace(envelope, session=session, from_session=from_session)
        # Shielded, so that a caller who gives up cannot leave a message half accepted.
        sending = asyncio.shield(spawn(self._post(envelope, peer, origin, parents, question)))
        notes = _caveats(call, envelope, parents)
        try:
            if call.wait and (reply := await self._wait(caller, envelope, sending, call.wait)):
                return wording.answered_result(await sending, message_id, reply), reply
            if call.wait:
                unasked = "" if call.reply == "yes" else f" With reply:{call.reply}, none is owed."
                notes.append(f"No reply came within {call.wait:g} s.{unasked}")
        except NotAllowed as refusal:
            notes.append(f"Did not wait. {refusal}")
        sent = await sending
        if call.reply == "yes":
            notes.append(wording.how_reply_arrives(agent, caller.state, to))
        return wording.result(sent, message_id, to, notes), None

    async def _wait(
        self, caller: Caller, envelope: Envelope, sending: Awaitable[Outcome], wait_s: float
    ) -> Message | None:
        """The reply may come before the send ends, and even though the send seems to fail."""
        agent = caller.require_agent()
        if agent.guards.paused and not caller.person:
            raise NotAllowed("You are paused. Finish the turn.")
        wait = Wait(envelope.to, envelope.id, caller.state, caller.hosted)
        with self._runner.waiting(agent, wait) as answer:
            if (await sending).state != "error" or answer.done():
                with suppress(TimeoutError):
                    return await asyncio.wait_for(answer, wait_s)
        return None

    def _no_route(self, name: str, found: Peer | str | None) -> Outcome:
        if isinstance(found, Peer):
            return outcome.failure("unreachable", f"this node knows no usable URL for {name}")
        if found:
            return outcome.failure("unknown-peer", f"its identity cannot be used: {found}")
        near = self._peers.near(name[:128])
        hint = f"Near names: {', '.join(near)}" if near else "mesh_list shows who is known"
        return outcome.failure("unknown-peer", f"no peer is named {one_line(name, 40)}. {hint}")

    async def _post(
        self,
        envelope: Envelope,
        peer: Peer,
        origin: str | None,
        parents: list[Message],
        question: Message | None,
    ) -> Outcome:
        shares = await self._carry(envelope, [peer], origin, parents)
        if question and peer.source != "local" and shares[peer.name].state != "error":
            self._ledger.mark_answered(question)
        return shares[peer.name]

    async def _broadcast(
        self, envelope: Envelope, origin: str | None, parents: list[Message]
    ) -> dict[str, Outcome]:
        """Once to each URL. Anyone can write a registry row, so those peers are left out."""
        by_url: dict[str | None, list[Peer]] = defaultdict(list)
        for peer in (await self._peers.listing()).peers:
            vouched_for = peer.source == "local" or (peer.url and peer.source != "registry")
            if vouched_for and peer.name != envelope.sender:
                by_url[peer.url].append(peer)
        posts = (self._carry(envelope, each, origin, parents) for each in by_url.values())
        return {name: x for shares in await asyncio.gather(*posts) for name, x in shares.items()}

    async def _carry(
        self,
        envelope: Envelope,
        peers: Sequence[Peer],
        origin: str | None,
        parents: list[Message],
    ) -> dict[str, Outcome]:
        """Take one message to peers that share a node, and keep a record for each of them."""
        rows = {
            peer.name: envelope.as_row(
                self._ledger.next_seq(), time.time(), "out", peer.name, "sending"
            )
            for peer in peers
        }
        for row in rows.values():
            row.origin = origin
            row.thread = envelope.ref and history.thread_of(parents, envelope.ref)
        if url := peers[0].url:
            # Recorded first, as a reply may come before the answer does. How that reply is taken
            # depends on a record that asks for one or closes the thread, so those cannot wait.
            self._ledger.add(list(rows.values()), urgent=envelope.reply != "no")
            sent, response = await self._post_in_order(envelope, url)
        else:
            sent, response = await self._hand_over(envelope, origin)
        shares = dict.fromkeys(rows, sent)
        if envelope.to == EVERYONE:
            shares = outcome.share(sent, response, list(rows))
        for name, share in shares.items():
            self.sent[share.state] += 1
            row = rows[name]
            row.state = "failed" if share.state == "error" else share.state
            row.mode, row.reason = (
                share.mode,
                share.status if row.state == "failed" else share.reason,
            )
            if url:
                self._ledger.finish_sending(row)
            elif row.state == "failed":  # Local mail that was accepted has its row already.
                row.seq = self._ledger.next_seq()
                self._ledger.add([row])
        return shares

    async def _post_in_order(self, envelope: Envelope, url: str) -> tuple[Outcome, Response | None]:
        line, key = self._lines[envelope.sender, url], self._agents.signing_keys[envelope.sender]
        async with line.turn() as budget_s:
            if budget_s < sender.LEAST_S:
                return outcome.failure("unreachable", "earlier sends to it used up the time"), None
            sent, response = await sender.post(self._client, key, envelope, url, budget_s)
            if response:
                line.last_answer = time.monotonic()
            return sent, response

    async def _hand_over(self, envelope: Envelope, origin: str | None) -> tuple[Outcome, Response]:
        """Local mail takes the same path as a peer's, without the HTTP hop."""
        try:
            if len(wrap(envelope)) > (limit := self.settings.max_body_bytes):
                raise Refusal(413, "too-large", f"the message is larger than {limit} bytes")
            answer = await self._inbox.accept(Letter(envelope, envelope.text()), "local", origin)
        except Refusal as refusal:
            answer = refusal.answer
        response = Response(answer.status, answer.body)
        return outcome.read(response), response


def _check(call: MeshSend, to: str) -> None:
    if not call.message.strip():
        raise InvalidInput("message is empty.")
    for name, value in (("ref", call.ref), ("session", call.session)):
        if value and not WIRE_NAME.fullmatch(value):
            raise InvalidInput(f"{name} must be 1 to 128 letters, digits or any of _ . : -")
    if to == EVERYONE and (call.wait or call.session):
        raise InvalidInput("A broadcast takes neither wait nor session. Name one agent.")


def _caveats(call: MeshSend, envelope: Envelope, parents: Sequence[Message]) -> list[str]:
    notes = []
    if call.session and not envelope.session:
        notes.append("The session was left out: this peer may misread it.")
    if envelope.ref and not parents:  # Whoever waits for the real answer would wait in vain.
        notes.append(f"This node has no message {envelope.ref}. If you meant to answer, check ref.")
    return notes


def _session_tokens(
    peer: Peer, question: Message | None, session: str | None
) -> tuple[str | None, str | None]:
    """A reply swaps the tokens of the message it answers."""
    if question and (question.session or question.from_session):
        return session or question.from_session, question.session
    return (session or None) if peer.platform in KNOWS_SESSIONS else None, None
