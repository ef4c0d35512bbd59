"""One agent's state, and what can be read from it. Only the events of this package change it."""

from antline.core.deadline import Deadline
from antline.core.effects import Effect, Guards, Wait
from antline.core.mailbox import Mailbox
from antline.core.message import Lane
from antline.core.policy import Decision, Standing, decide
from antline.core.session import Phase, SessionState
from antline.settings import AgentSettings


class Agent:
    """A session that belongs to no agent lives in one of these with an empty name."""

    def __init__(self, name: str = "") -> None:
        self.name = name
        self.settings = AgentSettings()
        self.wake_list: frozenset[str] = frozenset()
        self.guards = Guards()
        self.mailbox = Mailbox()
        self.sessions: list[SessionState] = []  # Subagents and those that are away too.
        self.roots: list[SessionState] = []  # The live root sessions, oldest first.
        self.away: list[SessionState] = []  # The root sessions that may yet return.
        self.waits: dict[tuple[str, str | None], Wait] = {}  # By the peer and the question's id.
        self.now = 0.0  # The time of the latest event.
        self.effects: list[Effect] = []
        self.reviewed: object = None  # All that the policy read when it was last asked.

    @property
    def tripped(self) -> bool:
        return self.guards.turns >= self.settings.runaway_limit

    @property
    def takes_mail(self) -> bool:
        return bool(self.roots) or self.settings.offline == "keep"

    @property
    def note_budget(self) -> Deadline | None:
        """Until when a note may start no turn, if that time is still to come."""
        if self.guards.noted_at is None:
            return None
        budget = Deadline(self.guards.noted_at, self.settings.wake_budget_s)
        return budget if budget.left(self.now) else None

    def session_for(self, route: str | None) -> SessionState | None:
        """The session that `route` names, else the newest that can take mail."""
        return max(
            reversed(self.roots),
            key=lambda each: (each.responsive, each.id == route, each.wakeable),
            default=None,
        )

    def awaits_return(self, route: str | None) -> bool:
        """Whether a session that is away may have this mail in its hands, or be due it."""
        return bool(self.away) and all(session.id != route for session in self.roots)

    def standing(self, session: SessionState) -> Standing:
        in_turn = session.phase is Phase.IN_TURN
        spent = self.note_budget is not None
        return Standing(self.guards.paused, self.tripped, in_turn, session.wakeable, spent)

    def decision(self, lane: Lane, session: SessionState) -> Decision:
        return decide(lane.kind, lane.sender in self.wake_list, self.standing(session))

    def decisions(self, session: SessionState) -> dict[Lane, Decision]:
        """The policy's word on each lane of mail that is for this session."""
        return {
            lane: self.decision(lane, session)
            for lane in self.mailbox.lanes
            if self.session_for(lane.route) is session and not self.awaits_return(lane.route)
        }

    def withholds_mail(self, session: SessionState) -> bool:
        """Two agents could talk for ever in turns that their hosts begin by themselves."""
        return self.tripped and bool(session.turn and session.turn.unattended)
