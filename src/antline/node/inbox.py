"""Accepting a message for our agents: recipient, duplicate, room, live session, commit, answer."""

import hashlib
import time
from collections import Counter

from msgspec.structs import replace

from antline.core import delivery
from antline.core.agent import Agent
from antline.core.message import Direction, Message
from antline.core.policy import Decision, classify
from antline.errors import StoreFailed
from antline.mesh.envelope import EVERYONE, Envelope
from antline.mesh.gate import Answer, Letter, Refusal
from antline.mesh.outcome import STORED_HEADER
from antline.node.agents import Agents
from antline.node.changes import Changes
from antline.node.runner import Runner
from antline.store import ledger as history
from antline.store.database import Statement
from antline.store.ledger import Ledger


class Inbox:
    def __init__(self, agents: Agents, ledger: Ledger, runner: Runner, changes: Changes) -> None:
        self.durable_route: str | None = None
        self.accepted: Counter[str] = Counter()  # Since the start, by mode or "stored".
        self._agents = agents
        self._ledger = ledger
        self._runner = runner
        self._changes = changes
        self._committing: Counter[tuple[str, str]] = Counter()  # By recipient and sender.

    async def accept(
        self, letter: Letter, direction: Direction = "in", origin: str | None = None
    ) -> Answer:
        """Raises a Refusal, and then nothing is remembered. `origin` is the sending session."""
        try:
            return await self._accept(letter, direction, origin)
        except StoreFailed as error:
            raise Refusal(503, "error", str(error)) from None

    async def _accept(self, letter: Letter, direction: Direction, origin: str | None) -> Answer:
        envelope = letter.envelope
        recipients = self._recipients(envelope)
        # A refusal is final, and a host may be a moment from coming back.
        await self._changes.until(lambda: all(x.takes_mail or not x.away for x in recipients))
        # From here to the write there is no await, so a concurrent copy cannot slip past.
        digest = int.from_bytes(hashlib.sha256(letter.text.encode()).digest()[:8], signed=True)
        same_id = self._ledger.with_id(envelope.id)
        if copies := [earlier for earlier in same_id if earlier.digest == digest]:
            await self._ledger.committed(envelope.id)
            return self._duplicate(envelope, copies)
        if not envelope.ref and any(x.was_sent(envelope.to, envelope.sender) for x in same_id):
            envelope = replace(envelope, ref=envelope.id)  # It answers under our own id.
        parents = self._ledger.with_id(envelope.ref)

        accepted: list[tuple[Agent, Message]] = []
        refusals: dict[str, Refusal] = {}
        updates: list[Statement] = []
        for agent in recipients:
            seq = self._ledger.next_seq()
            message = envelope.as_row(seq, time.time(), direction, agent.name, "pending")
            message.origin, message.digest, message.timeless = origin, digest, letter.timeless
            question = self._place(message, agent, letter, parents)
            if refusal := self._refusal(agent, message, question):
                refusals[agent.name] = refusal
                continue
            accepted.append((agent, message))
            if question and not letter.notice:
                updates.append(history.answered(question))
            elif question and question.direction == "out":
                updates.append(history.bounced(question))
        if not accepted:
            raise next(iter(refusals.values()))

        await self._commit([message for _, message in accepted], updates)
        handle = self._runner.handle
        decisions = {agent.name: handle(agent, delivery.arrived, row) for agent, row in accepted}
        for decision in decisions.values():
            self.accepted[decision.mode if decision else "stored"] += 1
        return _answer(envelope, decisions, refusals)

    def _recipients(self, envelope: Envelope) -> list[Agent]:
        if agent := self._agents.get(envelope.to):
            return [agent]
        everyone = self._agents.values() if envelope.to == EVERYONE else ()
        if others := [agent for agent in everyone if agent.name != envelope.sender]:
            return others
        raise Refusal(404, "not-found", f"the recipient's node has no agent {envelope.to}")

    def _duplicate(self, envelope: Envelope, rows: list[Message]) -> Answer:
        """The sender may have missed the first answer, so this one tells it as much."""
        body = {"status": "ok", "delivered": False, "code": "duplicate", "delivery_id": envelope.id}
        shares = {}
        for row in rows:
            agent = self._agents.get(row.recipient)
            stored = row.state == "pending" and not (agent and agent.roots)
            shares[row.recipient] = "stored" if stored else "delivered"
        if envelope.to == EVERYONE:
            body["recipients"] = shares
        return Answer(200, body, None if "delivered" in shares.values() else {STORED_HEADER: "1"})

    @staticmethod
    def _place(
        message: Message, agent: Agent, letter: Letter, parents: list[Message]
    ) -> Message | None:
        """Set the message's thread, kind and route. Returns our own message that it answers."""
        question = parent = None
        if message.ref:
            message.thread = history.thread_of(parents, message.ref)
            question = next((p for p in parents if p.was_sent(agent.name, message.sender)), None)
            ours = history.exchanged(parents, agent.name, message.sender)
            parent = question or next(iter(ours), None)
        if letter.envelope.to == EVERYONE:
            message.kind = "broadcast"
        else:
            message.kind = "failure-notice" if letter.notice else classify(message, parent)
        asker = question.origin if question else None
        asker_lives = asker and any(session.id == asker for session in agent.roots)
        message.route = asker if asker_lives else message.session or asker
        return question

    def _refusal(self, agent: Agent, message: Message, question: Message | None) -> Refusal | None:
        limit, sender = agent.settings.max_pending, message.sender
        if agent.mailbox.unread[sender] + self._committing[agent.name, sender] >= limit:
            reason = f"{agent.name} has {limit} unread messages from {sender} already"
            return Refusal(429, "inbox-full", reason)
        wanted = (question and question.reply == "yes") or (sender, message.ref) in agent.waits
        if agent.takes_mail or wanted:
            return None
        reason = f"{agent.name} has no live session"
        return Refusal(503, "unreachable", reason, durable=self.durable_route)

    async def _commit(self, messages: list[Message], also: list[Statement]) -> None:
        for message in messages:
            self._committing[message.recipient, message.sender] += 1
        try:
            await self._ledger.add(messages, *also)
        finally:
            for message in messages:
                self._committing[message.recipient, message.sender] -= 1


def _answer(
    envelope: Envelope, decisions: dict[str, Decision | None], refusals: dict[str, Refusal]
) -> Answer:
    body: dict[str, object]
    if live := next(filter(None, decisions.values()), None):
        body = {"status": "ok", "delivered": True, "mode": live.mode, "reason": live.reason}
        body["to"] = envelope.to
    else:
        body = {"status": "ok", "delivered": False, "code": "stored"}
    body["delivery_id"] = envelope.id
    if envelope.to == EVERYONE:
        taken = {name: "delivered" if each else "stored" for name, each in decisions.items()}
        refused = {name: each.answer.body["status"] for name, each in refusals.items()}
        body["recipients"] = taken | refused
    return Answer(200 if live else 202, body)
