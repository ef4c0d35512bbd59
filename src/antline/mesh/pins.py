"""What we have learnt from the registry and the fleet, on disk and in memory."""

import asyncio

from msgspec.structs import replace

from antline.mesh.identity import Peer
from antline.store import sql
from antline.store.database import Statement, Store


class PeerTable(dict[str, Peer]):
    """Changes count in memory at once, and reach the disk at `Pins.save`."""

    def __init__(self, store: Store, table: str, unsaved: list[Statement]) -> None:
        rows = store.scan(sql.PEERS.format(table=table))
        super().__init__((row[0], _with_source(Peer(*row))) for row in rows)
        self._put = sql.SAVE_PEER.format(table=table)
        self._drop = sql.DROP_PEER.format(table=table)
        self._unsaved = unsaved

    def put(self, peer: Peer) -> bool:
        """True if that changed anything."""
        if self.get(peer.name) == peer:
            return False
        self[peer.name] = peer
        row = peer.name, peer.url, peer.public_key, peer.role, peer.description
        self._unsaved.append((self._put, row))
        return True

    def drop(self, name: str) -> bool:
        if self.pop(name, None):
            self._unsaved.append((self._drop, (name,)))
            return True
        return False


class Pins:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._unsaved: list[Statement] = []
        self.synced = PeerTable(store, "synced_peers", self._unsaved)
        # Rows that came with another key than the one we know. Only a person accepts them.
        self.offered = PeerTable(store, "offered_peers", self._unsaved)
        # Names that a person removed. Their pins are gone, so anyone could register them anew.
        self.removed: set[str] = {name for (name,) in store.read(sql.REMOVED_PEERS)}

    def set_removed(self, name: str, removed: bool) -> None:
        (self.removed.add if removed else self.removed.discard)(name)
        self._unsaved.append((sql.REMOVE_PEER if removed else sql.RESTORE_PEER, (name,)))

    def save(self) -> asyncio.Future[None]:
        done = self._store.write(*self._unsaved)
        self._unsaved.clear()
        return done


def _with_source(peer: Peer) -> Peer:
    """The registry's URLs are all http or https, so a row's URL says where it came from."""
    if peer.is_in_fleet:
        return replace(peer, platform="antline", source="fleet")
    return replace(peer, source="registry")
