"""Accepting a message for our agents: recipient, duplicate, room, live session, commit, answer."""

import hashlib
from collections import Counter

from msgspec.structs import replace

from antline.errors import StoreFailed
from antline.mesh import ledger as history
from antline.mesh.envelope import EVERYONE, Envelope
from antline.mesh.gate import Answer, Letter, Refusal
from antline.mesh.ledger import Ledger, Message
from antline.mesh.outcome import STORED_HEADER
from antline.mesh.policy import Decision, classify
from antline.node.agents import Agent, Agents
from antline.node.delivery import Delivery
from antline.store import Statement


class Inbox:
    def __init__(self, agents: Agents, ledger: Ledger, delivery: Delivery) -> None:
        self.durable_route: str | None = None
        self.accepted: Counter[str] = Counter()  # Since the start, by mode or "stored".
        self._agents = agents
        self._ledger = ledger
        self._delivery = delivery

    async def accept(self, letter: Letter, origin: str | None = None) -> Answer:
        """Raises a Refusal, and then nothing is remembered. `origin` is set for local mail."""
        try:
            return await self._accept(letter, origin)
        except StoreFailed as error:
            raise Refusal(503, "error", str(error)) from None

    async def _accept(self, letter: Letter, origin: str | None) -> Answer:
        envelope = letter.envelope
        recipients = self._recipients(envelope)
        for agent in recipients:
            if not agent.takes_mail:  # A refusal is final, and its host may be a moment away.
                await agent.returned()
        # From here to the write there is no await, so a concurrent copy cannot slip past.
        await self._ledger.settled(envelope.id, envelope.ref)
        digest = int.from_bytes(hashlib.sha256(letter.text.encode()).digest()[:8], signed=True)
        namesakes = self._ledger.with_id(envelope.id)
        for earlier in namesakes:
            if earlier.digest == digest:
                return self._duplicate(envelope, [m for m in namesakes if m.digest == digest])
            if not envelope.ref and _asked(earlier, envelope.to, envelope.sender):
                envelope = replace(envelope, ref=envelope.id)  # It answers under our own id.
        parents = self._ledger.with_id(envelope.ref) if envelope.ref else []

        accepted: list[tuple[Agent, Message]] = []
        refusals: dict[str, Refusal] = {}
        updates: list[Statement] = []
        for agent in recipients:
            message = self._ledger.draft(envelope, agent.name, "pending")
            message.origin, message.digest, message.timeless = origin, digest, letter.timeless
            question = self._place(message, agent, envelope, parents, letter.notice)
            if refusal := self._refusal(agent, message, question):
                refusals[agent.name] = refusal
                continue
            accepted.append((agent, message))
            if question and not letter.notice:
                updates.append(history.answered(question))
            elif question and question.digest is None:
                updates.append(history.bounced(question))
        if not accepted:
            raise next(iter(refusals.values()))

        await self._commit(accepted, updates)
        decisions = {agent.name: self._delivery.arrived(agent, row) for agent, row in accepted}
        for decision in decisions.values():
            self.accepted[decision.mode if decision else "stored"] += 1
        return _answer(envelope, decisions, refusals)

    def _recipients(self, envelope: Envelope) -> list[Agent]:
        if agent := self._agents.get(envelope.to):
            return [agent]
        everyone = self._agents.values() if envelope.to == EVERYONE else ()
        if others := [agent for agent in everyone if agent.name != envelope.sender]:
            return others
        raise Refusal(404, "not-found", f"this node has no agent {envelope.to}")

    def _duplicate(self, envelope: Envelope, rows: list[Message]) -> Answer:
        """The sender may have missed the first answer, so this one tells it as much."""
        body = {"status": "ok", "delivered": False, "code": "duplicate", "delivery_id": envelope.id}
        shares = {}
        for row in rows:
            agent = self._agents.get(row.recipient)
            stored = row.state == "pending" and not (agent and agent.sessions)
            shares[row.recipient] = "stored" if stored else "delivered"
        if envelope.to == EVERYONE:
            body["recipients"] = shares
        return Answer(200, body, None if "delivered" in shares.values() else {STORED_HEADER: "1"})

    @staticmethod
    def _place(
        message: Message, agent: Agent, envelope: Envelope, parents: list[Message], notice: bool
    ) -> Message | None:
        """Set the message's thread, kind and route. Returns our own message that it answers."""
        question = parent = None
        if envelope.ref:
            message.thread = history.thread_of(parents, envelope.ref)
            question = next((p for p in parents if _asked(p, agent.name, envelope.sender)), None)
            ours = history.exchanged(parents, agent.name, envelope.sender)
            parent = question or next(iter(ours), None)
        message.kind = classify(envelope, parent, notice=notice)
        asker = question.origin if question else None
        asker_lives = asker and any(session.id == asker for session in agent.sessions)
        message.route = asker if asker_lives else envelope.session or asker or None
        return question

    def _refusal(self, agent: Agent, message: Message, question: Message | None) -> Refusal | None:
        limit = agent.settings.max_pending
        if agent.mailbox.held[message.sender] >= limit:
            reason = f"{agent.name} has {limit} unread messages from {message.sender} already"
            return Refusal(429, "inbox-full", reason)
        wanted = (question and question.reply == "yes") or self._delivery.is_awaited(message)
        if agent.takes_mail or wanted:
            return None
        reason = f"{agent.name} has no live session"
        return Refusal(503, "unreachable", reason, durable=self.durable_route)

    async def _commit(self, accepted: list[tuple[Agent, Message]], also: list[Statement]) -> None:
        for agent, message in accepted:
            agent.mailbox.held[message.sender] += 1
        try:
            await self._ledger.add([message for _, message in accepted], *also)
        except StoreFailed:
            for agent, message in accepted:
                agent.mailbox.held[message.sender] -= 1
            raise


def _asked(message: Message, agent: str, peer: str) -> bool:
    return message.direction != "in" and (message.sender, message.recipient) == (agent, peer)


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
