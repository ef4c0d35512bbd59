"""When the search index is filled: at once in a lull, a step a second while mail trickles in, and
not at all while the node is busy."""

import asyncio
from contextlib import suppress

from antline.errors import StoreFailed
from antline.node.changes import Changes
from antline.store import sql
from antline.store.database import Store
from antline.store.search import Index

PAUSE_S = 1
BUSY = 500  # Changes in one pause.


async def keep_indexed(index: Index, store: Store, changes: Changes) -> None:
    while True:
        version = changes.version
        with suppress(StoreFailed):  # Whoever needs the store reports that.
            latest = store.read(sql.LAST_SEQ)
            await asyncio.sleep(PAUSE_S)
            if changes.version - version < BUSY:
                version = changes.version
                while await index.step() and store.read(sql.LAST_SEQ) == latest:
                    version = changes.version
        await changes.after(version)
