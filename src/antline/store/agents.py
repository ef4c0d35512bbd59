"""What the store keeps of each agent: its guards, and a record of its turns."""

import asyncio
import json

from antline.core.effects import Guards, TurnEnded
from antline.store import sql
from antline.store.database import Store


def load_guards(store: Store) -> dict[str, Guards]:
    rows = {name: Guards(*values) for name, *values in store.read(sql.AGENTS)}
    return {
        name: row._replace(
            paused=bool(row.paused),
            stopped=bool(row.stopped),
            sessions=tuple(json.loads(str(row.sessions))),
        )
        for name, row in rows.items()
    }


def save_guards(store: Store, name: str, guards: Guards, *, urgent: bool) -> asyncio.Future[None]:
    row = name, *guards[:-1], json.dumps(guards.sessions)
    return store.write((sql.SAVE_AGENT, row), urgent=urgent)


def add_turn(store: Store, name: str, host: str, ended: TurnEnded, now: float) -> None:
    session, turn = ended.session, ended.turn
    who = name, host, session.id, session.root.id
    what = turn.cause, turn.started, now, turn.steps, turn.messages, turn.counted
    store.write((sql.ADD_TURN, (*who, *what)), urgent=False)
