"""Being told by the system when a folder's entries change, with no timer and no thread.

watchfiles wakes twenty times a second, and watchdog needs a compiler on some Macs.
"""

import asyncio
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

if sys.platform == "linux":
    import ctypes

    # IN_CLOSE_WRITE, IN_MOVED_FROM, IN_MOVED_TO, IN_DELETE and IN_MOVE_SELF.
    _EVENTS = 0x8 | 0x40 | 0x80 | 0x200 | 0x800

    @contextmanager
    def watch(folder: Path, on_change: Callable[[], None]) -> Iterator[None]:
        """Call `on_change` when an entry, or the folder, is deleted or replaced."""
        libc = ctypes.CDLL(None, use_errno=True)
        with open(_checked(libc.inotify_init1(os.O_CLOEXEC)), "rb", buffering=0) as events:
            _checked(libc.inotify_add_watch(events.fileno(), bytes(folder), _EVENTS))
            with _reading(events.fileno(), lambda: events.read(65_536), on_change):
                yield

    def _checked(result: int) -> int:
        if result < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        return result

elif sys.platform != "win32":
    import select

    @contextmanager
    def watch(folder: Path, on_change: Callable[[], None]) -> Iterator[None]:
        """Call `on_change` when an entry, or the folder, is deleted or replaced."""
        notes = select.KQ_NOTE_WRITE | select.KQ_NOTE_DELETE | select.KQ_NOTE_RENAME
        flags = select.KQ_EV_ADD | select.KQ_EV_CLEAR
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            with closing(select.kqueue()) as queue:
                queue.control([select.kevent(descriptor, select.KQ_FILTER_VNODE, flags, notes)], 0)
                with _reading(queue.fileno(), lambda: queue.control(None, 1, 0), on_change):
                    yield
        finally:
            os.close(descriptor)


@contextmanager
def _reading(
    descriptor: int, drain: Callable[[], object], on_change: Callable[[], None]
) -> Iterator[None]:
    def ready() -> None:
        drain()
        on_change()

    loop = asyncio.get_running_loop()
    loop.add_reader(descriptor, ready)
    try:
        yield
    finally:
        loop.remove_reader(descriptor)
