"""One node owns a home: it holds the lock, and keeps the files by which clients find it."""

import asyncio
import json
import logging
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from filelock import FileLock, Timeout

from antline import settings
from antline.door.build import node_is_older, this_build
from antline.door.request import Address, NotRunning, address, call_running
from antline.door.start import STOP_S, STOPPED
from antline.errors import AlreadyRunning, NodeUnavailable
from antline.home import Home, remove_file, write_atomically
from antline.mesh.proxy import public_proxies

log = logging.getLogger(__name__)

# An `rm -r` may be under way. A file written before it reaches the lock would make it fail.
RESTORE_AFTER_S = 0.2


class Ownership:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._lock = FileLock(home.lock, mode=0o600)
        self._build = json.dumps(this_build(public_proxies(None))._asdict()).encode()
        self._restoring: asyncio.TimerHandle | None = None

    @contextmanager
    def held(self, *, take_over: bool, unless_stopped: bool) -> Iterator[None]:
        """Hold the lock. With `take_over`, an older node that has it is asked to leave."""
        home, took_over = self._home, False
        try:
            with suppress(Timeout):
                self._lock.acquire(0.1, 0.01)  # Clients take it for an instant, to test it.
            if not self._lock.is_locked:
                took_over = take_over and self._ask_older_node_to_leave()
                self._lock.acquire(STOP_S if took_over else 0, 0.01)
        except Timeout:
            raise AlreadyRunning(
                f"A node is already running for {home.path}. `antline stop` stops it."
            ) from None
        try:
            self._lock_file = os.stat(home.lock)
            # A node of 0.1.0 leaves an empty mark however it ends. `stop` writes into its own.
            stopped = home.stopped.exists() and (home.stopped.stat().st_size or not took_over)
            if stopped and unless_stopped:
                raise NodeUnavailable(STOPPED)
            if took_over or not unless_stopped:
                remove_file(home.stopped)
            remove_file(home.door)  # A dead node's.
            yield
        finally:
            self._lock.release()

    @property
    def is_lost(self) -> bool:
        """Whether the home or its lock was deleted or moved, so that another node could start."""
        try:
            return not os.path.samestat(self._lock_file, os.stat(self._home.lock))
        except OSError:
            return True

    @property
    def has_successor(self) -> bool:
        """Whether a newer node has asked for the home."""
        return self._home.build.exists() and self._home.build.read_bytes() != self._build

    @contextmanager
    def published(self, door: Address, on_lost: Callable[[], None]) -> Iterator[None]:
        """Keep door.json in place. If the home goes, call `on_lost`."""
        home = self._home

        def changed() -> None:
            if self.is_lost:
                on_lost()
            elif not self._is_published(door) and not self._restoring:
                loop = asyncio.get_running_loop()
                self._restoring = loop.call_later(RESTORE_AFTER_S, self._restore, door)

        self._publish(door)
        try:
            with ExitStack() as guarding:
                if sys.platform == "win32":  # There, neither an open file nor its folder can go.
                    guarding.enter_context(open(home.door, "rb"))
                else:
                    from antline.node.watch import watch

                    try:
                        guarding.enter_context(watch(home.path, changed))
                    except OSError as error:  # A user has only so many watches.
                        log.warning("home-not-watched errno=%s", error.errno)
                    changed()
                yield
        finally:
            if self._restoring:
                self._restoring.cancel()
            if not self.is_lost:
                with suppress(OSError):  # Clients cope with a dead node's file.
                    remove_file(home.door)

    def _ask_older_node_to_leave(self) -> bool:
        if not node_is_older(self._home):
            return False
        settings.load(self._home.settings)  # If we could not start, it had better stay.
        write_atomically(self._home.build, self._build)  # Tells it that this is no person's stop.
        with suppress(NodeUnavailable):  # The lock will tell whether it has left.
            call_running(self._home, "stop")
        return True

    def _publish(self, door: Address) -> None:
        write_atomically(self._home.build, self._build)
        write_atomically(self._home.door, json.dumps(door._asdict()).encode())

    def _is_published(self, door: Address) -> bool:
        try:
            return address(self._home) == door and self._home.build.exists()
        except NotRunning:
            return False

    def _restore(self, door: Address) -> None:
        self._restoring = None
        if not self.is_lost:
            with suppress(OSError):
                self._publish(door)
                log.warning("door-file-restored")
