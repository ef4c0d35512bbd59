"""The tokens of each model request, kept once however often a host reports it."""

import asyncio
from collections.abc import Iterable

from antline.core.session import SessionState
from antline.protocol.adapters import ModelRequest
from antline.store import sql
from antline.store.database import Store


class UsageLog:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._uncommitted: set[tuple[str, str, str]] = set()

    def add(
        self,
        agent: str,
        host: str,
        session: SessionState,
        requests: Iterable[ModelRequest],
        now: float,
    ) -> tuple[list[ModelRequest], asyncio.Future[None]]:
        """Returns those of the requests that are new, and their commit."""
        keyed = {(host, session.id, each.id): each for each in requests}
        new = {
            key: request
            for key, request in keyed.items()
            if key not in self._uncommitted and not self._store.read(sql.HAS_USAGE, *key)
        }
        turn = session.root.last_turn
        when = agent, now, turn.started if turn else None
        rows = [(*key, *when, each.input_tokens, each.output_tokens) for key, each in new.items()]
        done = self._store.write(*[(sql.ADD_USAGE, row) for row in rows])
        self._uncommitted.update(new)
        done.add_done_callback(lambda _: self._uncommitted.difference_update(new))
        return list(new.values()), done
