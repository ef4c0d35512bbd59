"""Keeping one agent's sends to one node in order. HTTP alone would let a later one overtake."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from antline.mesh.sender import BUDGET_S

LONGEST_S = 19  # In line. With its own budget, a send then ends before its caller gives up.


class Line:
    def __init__(self) -> None:
        self.last_answer = 0.0  # When the other node last answered, by the monotonic clock.
        self._lock = asyncio.Lock()

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[float]:
        """Wait for the earlier sends, and yield the seconds that this one has, perhaps none.

        Time behind sends that were answered is not taken from its budget.
        """
        joined = time.monotonic()
        async with self._lock:
            now = time.monotonic()
            yield 0 if now - joined > LONGEST_S else BUDGET_S - now + max(joined, self.last_answer)
