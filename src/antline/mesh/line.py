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
        """Wait for the earlier sends, and yield this one's deadline, by the monotonic clock.

        Time behind sends that were answered is not taken from its budget.
        """
        joined = time.monotonic()
        async with self._lock:
            late = time.monotonic() - joined > LONGEST_S
            yield joined if late else max(joined, self.last_answer) + BUDGET_S
