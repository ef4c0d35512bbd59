"""A time to wait until, by a wall clock that may be set back."""

from typing import NamedTuple


class Deadline(NamedTuple):
    start: float
    length: float

    def left(self, now: float) -> float:
        """The seconds to go. A clock that was set far back ends the wait, and never extends it."""
        return max(self.length - abs(now - self.start), 0)
