"""One agent's state, and what can be read from it. Only the events of this package change it."""

from collections.abc import Callable
from typing import Literal

from antline.core.deadline import Deadline
from antline.core.effects import Effect, Guards, Wait
from antline.core.mailbox import Mailbox
from antline.core.message import Lane, Message
from antline.core.policy import Decision, Provider, Standing, decide
from antline.core.questions import Debts, Questions
from antline.core.session import SessionState
from antline.settings import AgentSettings

Read = Callable[[int], Message | None]
AgentState = Literal["offline", "idle", "busy", "blocked", "error", "stopped", "unresponsive"]
LONGEST_STEP_S = 3600  # A turn that makes no step in this time is stuck in a tool.
RETRY_S = 30, 120, 600  # The pause before each retry of a turn that failed at the provider.


class Agent:
    """A session that belongs to no agent lives in one of these with an empty name."""

    def __init__(self, name: str = "", read: Read = lambda seq: None) -> None:
        self.name = name
        self.read = read  # The core keeps only numbers, and its caller the messages.
        self.settings = AgentSettings()
        self.wake_list: frozenset[str] = frozenset()
        self.is_person = False  # It is `me`, whose mail waits to be read and answered.
        self.guards = Guards()
        self.mailbox = Mailbox()
        self.sessions: list[SessionState] = []  # Subagents and those that are away too.
        self.roots: list[SessionState] = []  # The live root sessions, oldest first.
        self.away: list[SessionState] = []  # The root sessions that may yet return.
        self.waits: dict[tuple[str, str | None], Wait] = {}  # By the peer and the question's id.
        self.debts = Debts()
        self.questions = Questions()
        self.failed_in: str | None = None  # The session whose turn is to be retried.
        self.state: AgentState = "offline"
        self.since = 0.0
        self.now = 0.0  # The time of the latest event.
        self.effects: list[Effect] = []
        self.reviewed: object = None  # All that the policy read when it was last asked.

    @property
    def tripped(self) -> bool:
        return self.guards.turns >= self.settings.runaway_limit or self.out_of_tokens

    @property
    def out_of_tokens(self) -> bool:
        limit = self.settings.token_limit
        return limit is not None and self.guards.mail_tokens >= limit

    @property
    def takes_mail(self) -> bool:
        return bool(self.roots) or self.settings.offline == "keep"

    @property
    def deliverable(self) -> bool:
        return self.takes_mail and self.state != "unresponsive"

    @property
    def note_budget(self) -> Deadline | None:
        """Until when a note may start no turn, if that time is still to come."""
        if self.guards.noted_at is None:
            return None
        budget = Deadline(self.guards.noted_at, self.settings.wake_budget_s)
        return budget if budget.left(self.now) else None

    @property
    def retry(self) -> Deadline | None:
        """When a failed turn is to be tried again, if one is."""
        failures, since = self.guards.failures, self.guards.since or 0
        return Deadline(since, RETRY_S[failures - 1]) if 0 < failures <= len(RETRY_S) else None

    @property
    def provider(self) -> Provider:
        if not self.guards.failures:
            return "ok"
        if retry := self.retry:
            return "retrying" if retry.left(self.now) else "ok"
        return "failed"

    def is_at_work(self, now: float) -> bool:
        """Whether a turn is getting on, or may be once its session is back."""
        steps = (x.last_step or x.turn.started for x in self.sessions if x.turn and x.responsive)
        at_work = self.state == "busy" and any(now - step < LONGEST_STEP_S for step in steps)
        return at_work or bool(self.away)

    def current_state(self) -> AgentState:
        if not self.roots:
            return "offline"
        if any(session.blocked for session in self.sessions):
            return "blocked"
        if not (responsive := [session for session in self.roots if session.responsive]):
            return "unresponsive"
        if any(session.busy for session in responsive):
            return "busy"
        if self.guards.stopped:
            return "stopped"
        return "idle" if self.guards.error is None else "error"

    def session_for(self, route: str | None) -> SessionState | None:
        """The session that `route` names, else the newest that can take mail."""
        if len(self.roots) < 2:
            return self.roots[0] if self.roots else None
        return max(
            reversed(self.roots),
            key=lambda each: (each.responsive, each.id == route, each.wakeable and not each.stuck),
        )

    def awaits_return(self, route: str | None) -> bool:
        """Whether a session that is away may have this mail in its hands, or be due it."""
        return bool(self.away) and all(session.id != route for session in self.roots)

    def standing(self, session: SessionState) -> Standing:
        turn, guards = session.turn, self.guards
        return Standing(
            paused=guards.paused,
            tripped=self.tripped,
            busy=turn is not None,
            wakeable=session.wakeable,
            noted_lately=self.note_budget is not None,
            stopped=guards.stopped,
            blocked=session.busy and any(x.blocked and x.root is session for x in self.sessions),
            responsive=session.responsive,
            full=turn is not None and turn.joined >= self.settings.max_injected_per_turn,
            provider=self.provider,
        )

    def lists(self, lane: Lane) -> bool:
        return lane.sender in self.wake_list or lane.kind == "person"

    def decision(self, lane: Lane, session: SessionState) -> Decision:
        return decide(lane.kind, self.lists(lane), self.standing(session))

    def decisions(self, session: SessionState) -> dict[Lane, Decision]:
        """The policy's word on each lane of mail that is for this session."""
        return {
            lane: self.decision(lane, session)
            for lane in self.mailbox.lanes
            if self.session_for(lane.route) is session and not self.awaits_return(lane.route)
        }

    def withholds_mail(self, session: SessionState) -> bool:
        """Two agents could talk for ever in turns that their hosts begin by themselves."""
        held = self.tripped or self.guards.stopped
        return held and bool(session.turn and session.turn.unattended)

    def may_be_woken_by(self, sender: str) -> bool:
        """Whether a task from the sender would reach its model with no word from a person."""
        session = self.session_for(None)
        return bool(session and self.decision(Lane(sender, "task", None), session).mode != "inject")

    def awaits_retry(self, session: SessionState) -> bool:
        """Whether the session has a failed turn to take up. Another conversation never has."""
        if not self.guards.failures or session.busy or not self.retry:
            return False
        return session.id == self.failed_in if self.failed_in else session is self.session_for(None)

    def retries_in(self, session: SessionState) -> bool:
        """Whether the session may be woken for that now."""
        return self.awaits_retry(session) and decide("task", True, self.standing(session)).wakes
