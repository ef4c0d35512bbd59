"""Sending an alert by `notify.command` and to `notify.urls`.

Each way is a process that mail never waits for, and that is ended if it hangs.
"""

import asyncio
import json
import logging
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from importlib.util import find_spec
from typing import Any, Literal

import psutil

from antline.home import Home
from antline.node.apprise_sender import BAD_URL
from antline.node.changes import Changes
from antline.settings import NotifySettings
from antline.shell import MARK, NO_AGENT, SESSION_VARIABLES
from antline.tasks import Tasks

log = logging.getLogger(__name__)

SLOW_S, TIMEOUT_S = 5, 30
Way = Literal["command", "urls"]
_APPRISE = sys.executable, "-P", "-m", "antline.node.apprise_sender"
_QUIET: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
if sys.platform == "win32":
    _QUIET["creationflags"] = subprocess.CREATE_NO_WINDOW


class Notifier:
    def __init__(self, home: Home, changes: Changes) -> None:
        self.settings = NotifySettings()
        self._home = home
        self._changes = changes
        self._failures: dict[Way, str] = {}  # Of the latest alert that was sent that way.
        self._running: dict[object, tuple[Way, float]] = {}
        self._tasks = Tasks()

    def configure(self, settings: NotifySettings) -> None:
        if settings != self.settings:
            self.settings, self._failures = settings, {}

    def send(self, event: str, agent: str, text: str) -> list[asyncio.Task[None]]:
        alert, settings, work = {"event": event, "agent": agent, "text": text}, self.settings, []
        if settings.command:
            program = self._program() or settings.command[0]
            work.append(self._run("command", [program, *settings.command[1:]], alert))
        if settings.urls:  # They hold secrets, so they stay out of the arguments.
            work.append(self._run("urls", _APPRISE, alert | {"urls": settings.urls}))
        return list(map(self._tasks.spawn, work))

    def problems(self) -> Iterator[tuple[Way, str]]:
        """Each way that does not work, and why. None quotes a URL or the command's output."""
        found = dict(self._failures)
        for way, began in self._running.values():
            if time.monotonic() - began > SLOW_S:
                found[way] = f"it hangs, and has not ended after {SLOW_S} s"
        if self.settings.command and not self._program():
            found["command"] = f"the node finds no program {self.settings.command[0]!r} to run"
        if self.settings.urls and not find_spec("apprise"):
            found["urls"] = "it needs Apprise, which comes with antline[notify]"
        yield from found.items()

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _program(self) -> str | None:
        name = os.path.expanduser(self.settings.command[0])
        return shutil.which(self._home.path / name if os.path.dirname(name) else name)

    async def _run(self, way: Way, command: Sequence[str], alert: Mapping[str, object]) -> None:
        self._running[key := object()] = way, time.monotonic()
        try:
            status = await self._exit_status(command, f"{json.dumps(alert)}\n".encode())
            failure = _cause(way, status) if status else None
        except TimeoutError:
            failure = f"it hung, and was ended after {TIMEOUT_S} s"
        except (OSError, ValueError) as error:
            failure = f"it could not be started: {getattr(error, 'strerror', error)}"
        finally:
            del self._running[key]
        self._failures.pop(way, None)
        if failure:
            log.warning("alert-failed way=%s", way)
            self._failures[way] = failure
        self._changes.note()

    async def _exit_status(self, command: Sequence[str], data: bytes) -> int:
        # The node has the environment of whoever started it, which may have been an agent.
        theirs = ("ANTLINE_AGENT", *SESSION_VARIABLES)
        env = {key: value for key, value in os.environ.items() if key not in theirs}
        process = await asyncio.create_subprocess_exec(
            *command,
            stdin=subprocess.PIPE,
            cwd=self._home.path,
            env=env | {MARK: NO_AGENT},
            **_QUIET,
        )
        try:
            async with asyncio.timeout(TIMEOUT_S):
                assert process.stdin
                with suppress(ConnectionError, RuntimeError):  # It has ended without reading.
                    process.stdin.write(data)
                    process.stdin.close()
                return await process.wait()
        finally:
            if process.returncode is None:
                _kill_with_children(process.pid)
                await process.wait()


def _cause(way: Way, status: int) -> str:
    if way == "command":
        return f"it ended with status {status}"
    return "Apprise knows no such URL" if status == BAD_URL else "a service did not take it"


def _kill_with_children(pid: int) -> None:
    with suppress(psutil.Error):
        parent = psutil.Process(pid)
        for process in (parent, *parent.children(recursive=True)):
            with suppress(psutil.Error):
                process.kill()
