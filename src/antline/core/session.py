"""The life of a session, as one table.

A phase changes only through `SessionState.move`, and a move that the table lacks is a fault of
ours. Each move ends the deadline of the phase that it leaves.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal

from antline.core.deadline import Deadline
from antline.core.questions import Debt
from antline.protocol.adapters import Open

ANSWER_S = 10  # For a host to act on a wake, or to answer a ping.
MAX_MISSES = 3  # In a row. A failed wake may have cost a turn, so they must be bounded.
BLOCKED_S = 60  # At a prompt, before those who wait for the agent are told.
SILENCE_S = 300  # Where a host reports no turns, one is taken to end with this.
REFILL_S = 120  # There, a fetch is also earned back in this time: too slowly to sustain a loop.


class Phase(StrEnum):
    IDLE = "idle"
    WAKING = "waking"  # Its host was told to start a turn.
    IN_TURN = "in a turn"
    BLOCKED = "blocked"  # In a turn, at a permission prompt or a question to its person.
    STUCK = "stuck"  # The same, for over a minute.
    UNRESPONSIVE = "unresponsive"  # Mail is routed elsewhere.
    HUNG = "hung"  # The same, in a turn.
    PASSIVE = "passive"  # Its host reports no turns.
    AWAY = "away"  # Its link or the node went down, and it may yet open again.


class Input(StrEnum):
    WAKE = "mail may wake it"
    STEP = "a step"
    REST = "the host is idle"
    BLOCK = "a prompt opens"
    UNBLOCK = "the prompt closes"
    TIMEOUT = "the deadline"
    GIVE_UP = "the third miss"
    SIGN = "a sign of life"
    DISCONNECT = "its link drops"


TRANSITIONS = {
    Phase.IDLE: {
        Input.WAKE: Phase.WAKING,
        Input.STEP: Phase.IN_TURN,
        Input.REST: Phase.IDLE,
        Input.TIMEOUT: Phase.IDLE,
        Input.GIVE_UP: Phase.UNRESPONSIVE,
        Input.DISCONNECT: Phase.AWAY,
    },
    Phase.WAKING: {
        Input.STEP: Phase.IN_TURN,
        Input.REST: Phase.IDLE,
        Input.TIMEOUT: Phase.IDLE,
        Input.DISCONNECT: Phase.AWAY,
    },
    Phase.IN_TURN: {
        Input.STEP: Phase.IN_TURN,
        Input.REST: Phase.IDLE,
        Input.TIMEOUT: Phase.IN_TURN,
        Input.BLOCK: Phase.BLOCKED,
        Input.GIVE_UP: Phase.HUNG,
        Input.DISCONNECT: Phase.AWAY,
    },
    Phase.BLOCKED: {
        Input.UNBLOCK: Phase.IN_TURN,
        Input.STEP: Phase.IN_TURN,
        Input.REST: Phase.IDLE,
        Input.TIMEOUT: Phase.STUCK,
        Input.DISCONNECT: Phase.AWAY,
    },
    Phase.STUCK: {
        Input.UNBLOCK: Phase.IN_TURN,
        Input.STEP: Phase.IN_TURN,
        Input.REST: Phase.IDLE,
        Input.DISCONNECT: Phase.AWAY,
    },
    Phase.UNRESPONSIVE: {
        Input.SIGN: Phase.IDLE,
        Input.STEP: Phase.IN_TURN,
        Input.REST: Phase.UNRESPONSIVE,
        Input.DISCONNECT: Phase.AWAY,
    },
    Phase.HUNG: {
        Input.SIGN: Phase.IN_TURN,
        Input.DISCONNECT: Phase.AWAY,
    },
    Phase.PASSIVE: {
        Input.STEP: Phase.PASSIVE,
        Input.REST: Phase.PASSIVE,
        Input.DISCONNECT: Phase.AWAY,
    },
}
_BLOCKED = Phase.BLOCKED, Phase.STUCK
_UNRESPONSIVE = Phase.UNRESPONSIVE, Phase.HUNG

# Who began a turn. It is unknown for one that was under way when its session opened.
Cause = Literal["mail", "person", "host", "unknown"]


@dataclass
class Turn:
    cause: Cause
    started: float
    steps: int = 0
    requests: int = 0  # The steps that a model request followed.
    messages: int = 0  # That it was shown.
    joined: int = 0  # Of those, after its first step.
    last_joined: int = 0  # The step at which one did.
    by_script: bool = False
    wakers: frozenset[str] = frozenset()  # Whose mail began it.
    reminded_of: Sequence[Debt] = ()
    answered: dict[str, str] = field(default_factory=dict)  # The last question, by asker.
    released: set[str] | None = None  # Once a person has prompted it: whose count that has reset.
    counted: bool = False  # Against the breaker.
    person_spoke: bool = False  # In its host, and not by mail.
    noted_before: float | None = None  # To undo the count, should the model not be asked.

    @property
    def unattended(self) -> bool:
        """The host began it by itself, as when a background job ends, and nobody has paid."""
        return self.cause == "host" and not self.counted and self.released is None


class SessionState:
    def __init__(self, facts: Open, now: float) -> None:
        self.id = facts.session
        self.facts = facts
        self.created = facts.created or now
        self.root_id = facts.root or self.id
        self.is_root = self.root_id == self.id
        self.root = self  # Whose allowance it spends.
        self.phase = Phase.IDLE if facts.turns else Phase.PASSIVE
        self.deadline: Deadline | None = None
        self.lull: Deadline | None = None  # For its host to go on by itself after a subagent.
        self.turn: Turn | None = None
        self.last_turn: Turn | None = None  # The one under way, or else the one before.
        self.last_step: float | None = None
        self.unanswered = 0  # Wakes and pings, since the last sign of life.
        self.failed_wakes = 0  # Those that led to no mail being seen.
        self.fetches = 0.0  # Calls that brought mail in this turn, its subagents' included.
        self.last_call = now
        self.told_waiting = 0  # How many messages its model last heard were left.
        self.told_held: set[tuple[str, str]] = set()  # Each sender and reason is said once.
        self.lines: list[str] = []  # Of our own, for its model's next step.

    def move(self, by: Input, deadline: Deadline | None = None) -> None:
        self.phase, self.deadline = TRANSITIONS[self.phase][by], deadline

    def accepts(self, what: Input) -> bool:
        return what in TRANSITIONS.get(self.phase, ())

    @property
    def busy(self) -> bool:
        return self.turn is not None

    @property
    def blocked(self) -> bool:
        return self.phase in _BLOCKED

    @property
    def stuck(self) -> bool:
        return self.phase is Phase.STUCK

    @property
    def attended(self) -> bool:
        """Whether a person has typed in the turn under way, and so may be looking at it."""
        return bool(self.root.turn and self.root.turn.person_spoke)

    @property
    def responsive(self) -> bool:
        return self.phase not in _UNRESPONSIVE

    @property
    def wakeable(self) -> bool:
        return self.responsive and self.facts.turns and not self.facts.cannot_wake

    @property
    def misses(self) -> int:
        return self.unanswered + (0 if self.busy else self.failed_wakes)

    def refill(self, now: float) -> None:
        """Earn fetches back with time, where no turn's start will do it."""
        if self.phase is Phase.PASSIVE:
            quiet = abs(now - self.last_call)
            self.fetches = 0 if quiet > SILENCE_S else max(self.fetches - quiet / REFILL_S, 0)
        self.last_call = now
