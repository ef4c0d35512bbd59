"""Being in the fleet: connecting, connecting again, and telling the others that we are alive."""

import asyncio
import ipaddress
import logging
import random
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from msgspec.structs import replace

from antline.errors import AntlineError, ServiceUnavailable, missing_extra
from antline.fleet import access, records, upkeep
from antline.fleet.board import FleetBoard
from antline.fleet.records import NODE, Member
from antline.fleet.roster import IDLE_BEAT_S
from antline.home import Home
from antline.settings import FleetSettings

if TYPE_CHECKING:
    from antline.fleet.bucket import Bucket

log = logging.getLogger(__name__)

FIRST_PAUSE_S = 0.05
PRESENCE_S = 0.5  # Comings and goings within this time share one write.
# Two nodes with one id would free each other's claims, so the younger stays out.
IS_COPY = (
    "Another node in the fleet has this node's id, as one home folder is a copy of the other. "
    "Run `antline stop` here, and move store.db out of this home."
)


class Membership:
    def __init__(
        self,
        settings: FleetSettings,
        home: Home,
        board: FleetBoard,
        *,
        running: Callable[[], list[str]],
        on_beat: Callable[[], object],
    ) -> None:
        self._settings = settings
        self._home = home
        self._board = board
        self._running = running
        self._on_beat = on_beat
        self._name = board.name
        self._key = NODE + board.node_id
        self._is_copy = False
        self._beat_s = settings.lease_s / 3
        # The servers to try, the likeliest first, with any options that are theirs alone.
        self._servers: dict[str, dict[str, Any]] = {
            access.public_url(url): {} for url in settings.urls
        }

    def presence_changed(self) -> None:
        self._board.beat_due.ring_by(time.monotonic() + PRESENCE_S)

    async def run(self) -> None:
        pause, logged = FIRST_PAUSE_S, False
        while not self._is_copy:
            try:
                bucket = await self._connect()
                log.info("fleet-joined")
                pause, logged = FIRST_PAUSE_S, False
                await self._serve(bucket)
            except AntlineError as error:
                self._board.disconnected(str(error))
                if not logged:
                    log.warning("fleet-unreachable code=%s", error.code)
                logged = True
            except Exception:  # Nobody is watching, so even a fault of ours must not end the loop.
                log.exception("fleet-crashed")
                self._board.disconnected(f"The fleet failed. The cause is in {self._home.log}.")
                pause = self._beat_s
            await asyncio.sleep(pause * random.uniform(0.5, 1))
            pause = min(2 * pause, self._beat_s / 2, 5)

    async def _connect(self) -> "Bucket":
        try:
            from antline.fleet.bucket import Bucket
        except ImportError:
            raise missing_extra("The fleet scope", "nats") from None
        options, faults = access.options(self._settings, self._home), []
        for url, own_options in list(self._servers.items()):
            bucket = Bucket(url)
            try:
                await bucket.open(self._name, options | own_options)
                entries = await bucket.load(self._key, records.encode(self._record()), self._beat_s)
            except BaseException as error:
                await bucket.close()
                if not isinstance(error, ServiceUnavailable):
                    raise
                faults.append(bucket.broken.result() if bucket.broken.done() else str(error))
                self._try_last(url)
                continue
            self._board.connected(bucket, entries)
            bucket.follow(self._board.watched)
            return bucket
        raise ServiceUnavailable(" ".join(faults[:3]))

    async def _serve(self, bucket: "Bucket") -> None:
        """Run the background tasks until the connection breaks."""
        board, beat = self._board, partial(self._beat, bucket)
        tasks = [
            asyncio.create_task(task)
            for task in (
                self._keep_beating(bucket),
                upkeep.free_claims(board, bucket, beat),
                upkeep.remove_dead_entries(board, bucket, beat),
            )
        ]
        try:
            waited: list[asyncio.Future[Any]] = [bucket.broken, *tasks]
            done, _ = await asyncio.wait(waited, return_when=asyncio.FIRST_COMPLETED)
            board.disconnected(done.pop().result())
        except ServiceUnavailable as error:
            board.disconnected(bucket.broken.result() if bucket.broken.done() else str(error))
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            await self._leave(bucket)
        self._learn_servers(bucket)
        self._try_last(bucket.url)

    async def _leave(self, bucket: "Bucket") -> None:
        """Say goodbye and close. Sessions outlive a restart, so their claims get one more lease."""
        final = replace(self._record(), running=()) if self._holds_claims() else None
        try:
            with suppress(ServiceUnavailable, TimeoutError):
                if not self._is_copy:
                    await asyncio.wait_for(bucket.put(self._key, records.encode(final)), 0.5)
        finally:
            await bucket.close()

    def _learn_servers(self, bucket: "Bucket") -> None:
        """Add the servers that this one names, so that one address finds the cluster."""
        # A cluster announces addresses, which its certificates seldom name.
        named = self._servers[bucket.url] or {"tls_hostname": urlsplit(bucket.url).hostname}
        for url in bucket.other_servers:
            self._servers.setdefault(url, named if _is_address(url) else {})

    def _try_last(self, url: str) -> None:
        self._servers[url] = self._servers.pop(url)

    async def _keep_beating(self, bucket: "Bucket") -> None:
        board, last, overwritten = self._board, time.monotonic(), 0
        self._on_beat()
        self.presence_changed()  # It may have, while we connected.
        while True:
            await board.beat_due.wait()
            record, state = self._record(), board.roster.nodes.get(board.node_id)
            period = self._beat_s if record.running or self._holds_claims() else IDLE_BEAT_S
            stored = state and state.member and replace(state.member, removed=())
            # Once may be the late last write of our own former process.
            overwritten += bool(stored and stored.started < board.started)
            if overwritten > 2:
                self._is_copy = True
                raise ServiceUnavailable(IS_COPY)
            if record != stored or time.monotonic() >= last + period:
                last = time.monotonic()
                await self._beat(bucket)
                self._on_beat()
            board.beat_due.ring_by(last + period)

    async def _beat(self, bucket: "Bucket", removed: tuple[int, ...] = ()) -> None:
        await bucket.put(self._key, records.encode(self._record(removed)))

    def _holds_claims(self) -> bool:
        return self._board.node_id in self._board.held_by_sessions()

    def _record(self, removed: tuple[int, ...] = ()) -> Member:
        lease_s, started = self._settings.lease_s, self._board.started
        return Member(self._name, lease_s, started, tuple(self._running()), removed)


def _is_address(url: str) -> bool:
    try:
        return bool(ipaddress.ip_address(urlsplit(url).hostname or ""))
    except ValueError:
        return False
