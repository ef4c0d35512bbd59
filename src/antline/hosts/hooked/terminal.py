"""An adapter that serves one terminal: its root session, which /clear replaces, and subagents."""

import asyncio
import time
from collections.abc import Callable
from typing import Any

from antline.door.link import Link
from antline.hosts.hooked.adapter import Adapter, HostProcess
from antline.hosts.hooked.conversation import Conversation
from antline.hosts.hooked.history import History

Described = tuple[History, dict[str, Any]]  # A session's record, and facts for its Conversation.


class Terminal(Adapter):
    shows_notices = True  # A person may be there to read them.

    def __init__(self, link: Link, process: HostProcess, root_id: str) -> None:
        super().__init__(link, process, process.environment.get("ANTLINE_AGENT") or None)
        self.root_id = root_id
        self._opening = asyncio.Lock()

    def begin_root(self, session_id: str) -> Described:
        """The terminal has turned to this session."""
        raise NotImplementedError

    async def wake(self, root: Conversation) -> None:
        """Have the host run its prompt hook, if it is idle."""
        raise NotImplementedError

    async def prepare(self) -> None:
        await super().prepare()
        self.instructions = ""  # Such a host may add them turns late, so the first step does.

    def may_be(self, session_id: str) -> bool:
        return session_id == self.root_id

    async def root(self, session_id: str) -> Conversation:
        """Open the session if it is new. The old one closes after that, so no mail is refused."""
        async with self._opening:
            if session_id not in self.conversations:
                ended, self.root_id = list(self.conversations), session_id
                history, facts = self.begin_root(session_id)
                if ended:  # It may be a branch, with a copy of requests that have been counted.
                    history.since = time.time()
                await self.open(
                    session_id,
                    history,
                    agent=self.agent,
                    created=time.time() if ended else self.process.started,
                    on_wake=self.wake,
                    on_idle=self._show_notices,
                    on_notice=self._show_notices,
                    **facts,
                )
                for each in reversed(ended):
                    await self.close(each)
            return self.conversations[session_id]

    async def subagent(self, agent_id: str, describe: Callable[[], Described]) -> Conversation:
        async with self._opening:
            if agent_id not in self.conversations:
                history, facts = describe()
                await self.open(agent_id, history, root=self.root_id, on_wake=self.wake, **facts)
            return self.conversations[agent_id]

    def _show_notices(self) -> None:
        """Only a hook can show them. So an idle session is rung, and its hook cancels the turn."""
        root = self.conversations.get(self.root_id)
        if root and root.notices and root.session.agent and self.shows_notices:
            root.tasks.spawn(self.wake(root))
