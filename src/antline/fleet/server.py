"""Keeping the nats-server of a hosted fleet running, for as long as the node does."""

import asyncio
import logging
import os
import shutil
import subprocess
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

from antline.errors import AntlineError, NotConfigured
from antline.fleet import hosting
from antline.fleet.hosting import Hosting
from antline.home import Home, Stamp, stamp, write_atomically
from antline.tasks import spawn
from antline.text import one_line, printable

log = logging.getLogger(__name__)

STARTED_S = 1  # One that cannot start has ended by then.
STOP_S = 5
RESTART_S = 0.1, 10  # The first and the longest pause before a new start.


def program(last_found: str = "") -> str:
    # Debian puts it in /usr/sbin, which only root has on the PATH.
    folders = os.path.dirname(last_found), os.environ.get("PATH"), "/usr/sbin"
    if found := shutil.which("nats-server", path=os.pathsep.join(filter(None, folders))):
        return os.path.abspath(found)
    raise NotConfigured(
        "nats-server is not on the PATH. Install it with `apt install nats-server`, `brew install "
        "nats-server` or `conda install -c conda-forge nats-server`, or from nats.io/download."
    )


class Server:
    def __init__(self, home: Home, on_change: Callable[[], None]) -> None:
        self.problem: str | None = None  # Why it last ended, until it has run for a while.
        self._on_change = on_change
        self._home = home
        self._folder = hosting.folder(home)
        self._configuration = self._folder / "nats.conf"
        self._log = self._folder / "nats.log"
        self._pid = self._folder / "nats.pid"
        self._stamp: Stamp = None
        self._task: asyncio.Task[None] | None = None
        self._changing = asyncio.Lock()

    async def refresh(self) -> bool:
        """Start, restart or stop it, as the hosted fleet's file now says. True if that is new.

        Windows has no way to ask for a reload, and members are back within a second of a restart.
        """
        async with self._changing:
            if (now := stamp(hosting.state_file(self._home))) == self._stamp:
                return False
            self._stamp = now
            await self.close()
            self._task = spawn(self._keep_running()) if now else None
            return True

    async def close(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])
        self.problem = None

    async def _keep_running(self) -> None:
        pause, loop = RESTART_S[0], asyncio.get_running_loop()
        while True:
            began = loop.time()
            try:
                if not (hosted := hosting.load(self._home)):
                    return
                self.problem = await self._run(hosted)
            except (AntlineError, OSError, psutil.Error) as error:
                self.problem = str(error)
            self._on_change()
            pause = RESTART_S[0] if loop.time() - began > RESTART_S[1] else pause
            if pause == RESTART_S[0]:
                log.warning("nats-server-ended")
            await asyncio.sleep(pause)
            pause = min(2 * pause, RESTART_S[1])

    async def _run(self, hosted: Hosting) -> str:
        """Run it once, and return why it ended."""
        await asyncio.to_thread(self._end_orphan)
        for account in self._folder.glob("jetstream/m*"):  # What waited for a removed member.
            if account.name not in hosted.passwords:
                shutil.rmtree(account)
        write_atomically(self._configuration, hosted.configuration())
        for old in self._folder.glob("nats.log.*"):
            old.unlink()
        process = await asyncio.create_subprocess_exec(
            program(hosted.program),
            *("-c", self._configuration, "-l", self._log, "-P", self._pid),
            cwd=self._folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,  # It would quote a line of its configuration.
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(process.wait(), STARTED_S)
            self.problem = None
            return f"nats-server ended with code {await process.wait()}{_fatal(self._log)}."
        finally:
            with suppress(ProcessLookupError):
                process.terminate()
                try:
                    await asyncio.wait_for(process.wait(), STOP_S)
                except TimeoutError:
                    process.kill()

    def _end_orphan(self) -> None:
        """A node that was killed has left its server running, perhaps with old members."""
        with suppress(FileNotFoundError, ValueError, psutil.NoSuchProcess, psutil.AccessDenied):
            process = psutil.Process(int(self._pid.read_text()))
            if str(self._configuration) in process.cmdline():  # The number may have a new owner.
                process.kill()
                with suppress(psutil.TimeoutExpired):
                    process.wait(1)


def _fatal(path: Path) -> str:
    """The cause that the server gave in its last line, if it gave one."""
    with suppress(OSError, IndexError):
        last = path.read_bytes()[-2000:].decode(errors="replace").splitlines()[-1]
        if cause := last.partition("[FTL] ")[2]:
            return f": {printable(one_line(cause, 300))}"
    return f". See {path}"
