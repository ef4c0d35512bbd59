"""Following questions up: the core's word on one goes to the store and to its other side."""

import asyncio
import secrets
import time

from antline.core import asking, delivery, effects, owing
from antline.core.agent import Agent
from antline.core.message import MailKind, Message
from antline.core.questions import Stall
from antline.mesh.envelope import Envelope
from antline.mesh.notice import StallNotice
from antline.mesh.outcome import Outcome
from antline.mesh.peers import Peers
from antline.node import wording
from antline.node.agents import Agents
from antline.node.carrier import Carrier, Parcel
from antline.node.runner import Runner
from antline.node.sessions import Sessions
from antline.store import ledger as history
from antline.store import questions as stored
from antline.store import sql
from antline.store.database import Store
from antline.store.ledger import Ledger

REWRITE_S = 5  # Between tries at a notice that the store cannot take.


class FollowUp:
    def __init__(
        self,
        store: Store,
        ledger: Ledger,
        runner: Runner,
        agents: Agents,
        sessions: Sessions,
        peers: Peers,
        carrier: Carrier,
    ) -> None:
        self._store = store
        self._ledger = ledger
        self._handle, self._later = runner.handle, runner.later
        self._agents = agents
        self._sessions = sessions
        self._peers = peers
        self._carrier = carrier
        runner.on_mail, carrier.on_settled = self._carry_out, self._queue_settled

    def restore(self) -> None:
        """Call it once the agents have their settings."""
        queued = {
            (x.sender, x.recipient, x.ref) for x in self._ledger.unsent("queued") if x.is_answer
        }
        for name, debt in stored.load_debts(self._store):
            self._handle(self._agents.remembered(name), owing.restore, debt)
            # The last node may have ended in the middle of a try.
            if (name, debt.asker, debt.id) in queued:
                self._handle(self._agents.remembered(name), owing.answering, debt.seq)
            elif debt.stage == "answering":
                self._handle(self._agents.remembered(name), owing.undeliverable, debt.seq)
        for name, question in stored.load_questions(self._store):
            self._handle(self._agents.remembered(name), asking.asked, question)
        for notice in (Message(*row) for row in self._store.read(sql.UNSEEN_NOTICES)):
            # So that it is still withdrawn if it goes stale.
            self._handle(self._agents.remembered(notice.recipient), asking.arrived, notice)

    def answered(self, question: Message) -> None:
        """The answer has reached the asker's node."""
        self._handle(self._agents.remembered(question.recipient), owing.closed, question.seq)
        if question.direction == "in":  # Local mail was marked as it was accepted.
            self._store.write(history.answered(question), urgent=False)

    def heard_of(self, question: Message, notice: StallNotice) -> None:
        """The node at the other end of the question has sent word of it."""
        if notice.change == "cancelled":
            self.cancel(question, tell_peer=False)
        elif question.direction == "out":
            cause = None if notice.change == "cleared" else notice.change
            self._report(question, cause, notice.seen)

    def lost(self, row: Message, sent: Outcome) -> None:
        """Mail that was stored in the fleet has expired, or was refused in the end."""
        if row.is_notice:
            return
        asker = self._agents.remembered(row.sender)
        kind = self._handle(asker, asking.reported, row.recipient, row.id, "gone", True)
        text = wording.lost(row, sent)
        self._post(row, kind or "quiet-notice", "gone", text, alert=False)
        self._sessions.tell_person("gave-up", [row.sender], text)

    def cancel(self, row: Message, *, tell_peer: bool = True) -> None:
        """Drop the message if it is unseen, and close the question that it is, if it is one."""
        seen, was_open = True, row.question in ("open", "stalled")
        if row.state == "set-aside":
            self._store.write((sql.DISCARD_SET_ASIDE, (row.seq,)))
        if row.direction != "out":
            seen = self._handle(self._agents.remembered(row.recipient), delivery.discard, row)
        elif row.state == "queued":
            self._carrier.cancel(row)
            self._queue_settled(row)
        if not was_open:
            return
        self._store.write((sql.CANCEL_QUESTION, (row.seq,)))
        if row.direction != "out" and seen and row.state != "set-aside":
            self._post(row, "cancellation", "cancelled", wording.CANCELLED_FOR_RECIPIENT)
        if row.direction != "in":
            self._handle(self._agents.remembered(row.sender), asking.closed, row.recipient, row.id)
            self._post(row, "quiet-notice", "cancelled", self._notice(row, "cancelled"))
        if row.direction != "local" and tell_peer:
            self._tell_peer(row, StallNotice("cancelled"))

    def _carry_out(self, agent: Agent, effect: effects.OnMail) -> None:
        match effect:
            case effects.DebtChanged(debt, tell):
                stored.save_debt(self._store, debt)
                seen = debt.stage != "unseen"
                if tell and (question := self._ledger.get(debt.seq)):
                    if debt.local:
                        self._report(question, debt.cause, seen, debt.last_words)
                    else:
                        self._tell_peer(question, StallNotice(debt.cause or "cleared", seen))
            case effects.QuestionChanged(asked):
                stored.save_question(self._store, asked)
            case effects.Overdue(asked):
                worker = self._agents.get(asked.peer)
                at_work = worker and worker.is_at_work(agent.now)
                if not at_work and (question := self._ledger.get(asked.seq)):
                    self._report(question, "overdue", False)
            case effects.AtWork(askers):
                for asker in filter(None, map(self._agents.find, askers)):
                    if asker.questions.overdue.get(agent.name):
                        self._handle(asker, asking.heard, agent.name)
            case effects.Discarded(seq, state):
                self._store.write((sql.LEAVE_MAILBOX, (state, None, None, seq)))
            case effects.Tried(seq):
                self._store.write((sql.COUNT_TRY, (seq,)))

    def _report(self, question: Message, cause: Stall | None, seen: bool, words: str = "") -> None:
        """Tell the question's asker, which is ours."""
        asker, peer = self._agents.remembered(question.sender), question.recipient
        kind = self._handle(asker, asking.reported, peer, question.id, cause, seen)
        if kind and cause:
            self._post(question, kind, cause, self._notice(question, cause, words))

    def _notice(self, question: Message, cause: str, words: str = "") -> str:
        me = self._agents.me
        return wording.notice(question, cause, words, person=me.name if me else None)

    def _post(
        self, question: Message, kind: MailKind, cause: str, text: str, *, alert: bool = True
    ) -> None:
        """Post a notice to the question's asker, or a cancellation to its recipient."""
        to, about, route = question.sender, question.recipient, question.origin
        if kind == "cancellation":
            to, about, route = about, to, question.route
        notice = self._draft(question, about, to, text)
        notice.direction, notice.state, notice.route = "local", "pending", route
        notice.kind, notice.cause = kind, cause

        def write_again() -> None:
            if asked := self._agents.remembered(to).questions.get(about, question.id):
                stored.save_question(self._store, asked)
            self._ledger.add([notice]).add_done_callback(arrived)

        def arrived(done: asyncio.Future[None]) -> None:
            if done.exception():
                self._later(REWRITE_S, write_again)
                return
            decision, _ = self._handle(self._agents.remembered(to), delivery.arrived, notice)
            if alert and cause != "cancelled" and not (decision and decision.mode != "inject"):
                self._sessions.tell_person(
                    "stalled", (to, about), wording.stalled_unheard(question, cause)
                )

        self._ledger.add([notice]).add_done_callback(arrived)

    def _tell_peer(self, question: Message, notice: StallNotice) -> None:
        """Other programs would take it for a delivery that failed, or start a turn for it."""
        ours, theirs = question.sender, question.recipient
        if question.direction == "in":
            ours, theirs = theirs, ours
        if (peer := self._peers.get(theirs)) and peer.is_antline and peer.url:
            row = self._draft(question, ours, theirs, notice.body())
            row.kind = "quiet-notice"
            self._ledger.add([row])
            self._carrier.enqueue(Parcel(row), pause=0)

    def _draft(self, question: Message, sender: str, to: str, body: str) -> Message:
        envelope = Envelope(sender, to, secrets.token_hex(8), body=body, ref=question.id)
        row = envelope.as_row(self._ledger.next_seq(), time.time(), "out", to, "queued")
        row.thread = question.thread or question.id
        return row

    def _queue_settled(self, row: Message) -> None:
        asked = (
            x for x in self._ledger.with_id(row.ref) if x.was_received(row.sender, row.recipient)
        )
        if row.is_notice or not (question := next(asked, None)):
            return
        if row.state in ("delivered", "stored"):
            self.answered(question)
            return
        self._handle(self._agents.remembered(row.sender), owing.undeliverable, question.seq)
        if row.state != "cancelled":
            self._sessions.tell_person("gave-up", [row.sender], wording.gave_up(row))
