"""What a running Claude Code says of itself, in the file by which its peers find it."""

import asyncio
from contextlib import suppress
from pathlib import Path

import msgspec

from antline.hosts.hooked.adapter import HostProcess

CATCH_UP_LOOKS = 50  # A tenth of a second. The file is written as the prompt hook is called.


class _Process(msgspec.Struct, rename="camel"):
    pid: int
    status: str
    status_updated_at: float  # Epoch milliseconds.
    prompted_at: float = 0  # By a person: wakes, schedules and finished tasks leave it as it is.
    messaging_socket_path: str = ""
    session_id: str = ""
    waiting_for: str | None = None

    @property
    def at_work(self) -> bool:
        return self.status in ("busy", "waiting")


def current_session(host: HostProcess) -> str:
    """The id of the root session. The environment has only the first, which /clear replaces."""
    process = _record(host) if host.reconnecting else None
    return (process and process.session_id) or host.environment.get("CLAUDE_CODE_SESSION_ID", "")


def idle_since(host: HostProcess, moment: float) -> bool:
    process = _record(host)
    return bool(process and not process.at_work and process.status_updated_at > moment * 1000)


def is_busy(host: HostProcess) -> bool:
    process = _record(host)
    return bool(process and process.status == "busy")


def waits_for_person(host: HostProcess) -> bool | None:
    """Whether a prompt holds up a turn, or None if it does not say. Dialogs such as /help don't."""
    if not (process := _record(host)):
        return None
    return process.status == "waiting" and process.waiting_for != "dialog open"


async def typed_since(host: HostProcess, moment: float) -> bool:
    """Ask as a turn starts. The transcript tells of a person only after the prompt hook."""
    for _ in range(CATCH_UP_LOOKS):
        if not (process := _record(host)) or process.prompted_at > moment * 1000:
            break
        await asyncio.sleep(0.002)
    return bool(process and process.prompted_at > moment * 1000)


def _record(host: HostProcess) -> _Process | None:
    socket = host.environment.get("CLAUDE_CODE_MESSAGING_SOCKET")  # On Windows its pid is unknown.
    for path in Path(host.folder, "sessions").glob("*.json"):
        with suppress(OSError, ValueError):
            process = msgspec.json.decode(path.read_bytes(), type=_Process)
            if process.pid == host.pid or process.messaging_socket_path == socket:
                return process
    return None
