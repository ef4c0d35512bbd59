"""When the search index is filled: a step a second while mail flows, and the rest in a lull."""

import asyncio
from contextlib import suppress

from antline.errors import StoreFailed
from antline.node.changes import Changes
from antline.store import sql
from antline.store.database import Store
from antline.store.search import Index

PAUSE_S = 1


async def keep_indexed(index: Index, store: Store, changes: Changes) -> None:
    while True:
        version = changes.version
        with suppress(StoreFailed):  # Whoever needs the store reports that.
            latest = store.read(sql.LAST_SEQ)
            await asyncio.sleep(PAUSE_S)
            version = changes.version
            while await index.step() and store.read(sql.LAST_SEQ) == latest:
                version = changes.version
        await changes.after(version)
