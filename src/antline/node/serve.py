"""Running a node: one for each home, until it is told to stop."""

import asyncio
import logging
import os
import signal
import sys
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress

from antline.errors import NodeUnavailable
from antline.home import Home
from antline.loop import new_loop
from antline.node.door import Door
from antline.node.logfile import log_to_file
from antline.node.node import Node
from antline.node.ownership import Ownership

log = logging.getLogger(__name__)

DRAIN_S = 10  # A send ends within this. The successor waits twice as long.


def serve(
    home: Home,
    on_ready: Callable[[Node], None],
    *,
    on_demand: bool,
    unless_stopped: bool,
    take_over: bool,
) -> None:
    """Run a node. One started on demand carries on without its mesh port, as the field works."""
    os.umask(0o077)  # Logs and SQLite's side files are owner-only too.
    _allow_descriptors()
    home.create()
    ownership = Ownership(home)
    with ownership.held(take_over=take_over, unless_stopped=unless_stopped):
        log_to_file(home.log)
        again = True
        while again:  # On a new loop, so that no task of the last node outlives it.
            with asyncio.Runner(loop_factory=new_loop) as runner:
                again = runner.run(_run(home, ownership, on_demand, on_ready))


async def _run(
    home: Home, ownership: Ownership, on_demand: bool, on_ready: Callable[[Node], None]
) -> bool:
    """Serve until told to stop. True if it should open again, as its store was replaced."""
    async with AsyncExitStack() as closing:
        node = Node(home)
        closing.push_async_callback(node.close)
        await node.start()
        if node.port_problem and not on_demand:
            raise NodeUnavailable(node.port_problem)
        loop = asyncio.get_running_loop()

        def stop() -> None:
            node.reopening = False
            node.stopping.set()

        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop))
        door = Door(node)
        closing.push_async_callback(door.close)
        closing.enter_context(ownership.published(await door.open(), on_lost=node.stopping.set))
        log.info("started port=%s", node.port)
        on_ready(node)
        await node.stopping.wait()
        if ownership.is_lost:
            log.warning("home-lost")
            raise NodeUnavailable(f"{home.lock} was deleted or moved, so the node has ended.")
        if ownership.has_successor:
            log.info("handing-over")
            await door.drain(DRAIN_S)
        elif node.reopening:
            log.warning("store-replaced")
        else:
            with suppress(OSError):
                home.stopped.touch(mode=0o600)
            log.info("stopping")
    return node.reopening and not (ownership.has_successor or home.stopped.exists())


def _allow_descriptors() -> None:
    """macOS starts a process with 256, which the listener alone may use."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 < soft < 4096:
            with suppress(ValueError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (4096, hard))
