"""Codex's hooks and thread states, told to the node as sessions, steps and turns."""

import asyncio
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from antline.door.link import Link
from antline.door.session import STEP_S, Ending
from antline.errors import InvalidInput, ServiceUnavailable
from antline.home import Home
from antline.hosts.codex.app_server import AppServer, connected
from antline.hosts.codex.config import SERVER
from antline.hosts.codex.patch import paths_in
from antline.hosts.codex.rollout import Rollout, facts_in, find, folder_of
from antline.hosts.hooked import HOOK_TOOL
from antline.hosts.hooked.adapter import Adapter, HostProcess, check_edit, hook_output
from antline.hosts.hooked.conversation import Conversation
from antline.hosts.hooked.history import Json
from antline.hosts.mcp_stdio import McpResult, Streams

# A wake's prompt. It passes for the user's words, so the mail is added by the hook that follows.
RING = "[mesh] You have mail."
INTERRUPTED = Ending("interrupted")
FAILED = Ending("error", "Codex's turn failed")  # If the rollout does not say how.
SHARED_S = 5  # A shared server need not be the relay's parent, so we do not wait it out.


async def serve(home: Home, process: HostProcess, relay: Streams) -> None:
    """Under a shared server ANTLINE_AGENT means nothing: it is that of whoever started it."""
    agent = process.environment.get("ANTLINE_AGENT") or None
    own_socket = next(iter(process.arguments), None)
    shared_socket = Path(process.folder, "app-server-control", "app-server-control.sock")
    async with AsyncExitStack() as closing:
        route: AppServer | str
        try:
            async with asyncio.timeout(None if own_socket else SHARED_S):
                server = connected(own_socket or str(shared_socket), process.pid)
                route = await closing.enter_async_context(server)
            agent = agent if own_socket else None
        except TimeoutError:
            route, agent = "Codex's shared app-server did not answer as this session began", None
        except ServiceUnavailable as error:
            route = str(error)
        link = await closing.enter_async_context(process.link(Codex.host, home))
        await Codex(link, process, agent, route).serve(relay)


class Codex(Adapter):
    """Codex starts one of these for a thread, may reuse it, and names the thread in every call."""

    host = "codex"
    model_mark = "callId"

    def __init__(
        self, link: Link, process: HostProcess, agent: str | None, route: AppServer | str
    ) -> None:
        """`route` is the app-server that runs our threads, or the reason why there is none."""
        super().__init__(link, process, agent)
        self._server = None if isinstance(route, str) else route
        self._cannot_wake = route if isinstance(route, str) else None
        self._prompting: set[str] = set()  # The threads that wait for their person.

    async def watch_host(self) -> None:
        if not (server := self._server):
            return
        with suppress(ServiceUnavailable):
            for thread_id in (await server.call("thread/loaded/list"))["data"]:
                server.news.put_nowait((thread_id, "idle"))
        async with asyncio.TaskGroup() as introductions:
            while news := await server.news.get():
                thread_id, state = news
                if conversation := self.conversations.get(thread_id):
                    await self._state_changed(server, conversation, state)
                elif state == "idle":
                    introductions.create_task(_introduce(server, thread_id))
        self._server, self._cannot_wake = None, "Codex's app-server has hung up"
        self._prompting.clear()
        for conversation in list(self.conversations.values()):
            await conversation.session.open(cannot_wake=self._cannot_wake, blocked=False)

    def may_be(self, session_id: str) -> bool:
        return folder_of(Path(self.process.folder), session_id) == self.cwd

    async def caller(self, meta: Json) -> Conversation:
        if not {"threadId", "sessionId"} <= meta.keys():
            raise InvalidInput("This Codex does not say which thread is calling. Update it.")
        return await self._thread(meta["threadId"], meta["sessionId"])

    async def hook(self, event: Json, meta: Json) -> Json:
        conversation = await self._thread(
            meta["threadId"], event["session_id"], saved=bool(event["transcript_path"])
        )
        if event["transcript_path"] and event["name"] != "SubagentStop":  # That has the parent's.
            conversation.history.path = Path(event["transcript_path"])
        if event["name"] == "PreToolUse":
            return await check_edit(conversation, paths_in(event["patch"], event["cwd"]))
        text, turn = None, event.get("turn_id", "")
        async with conversation.lock:
            match event["name"]:
                case "UserPromptSubmit":
                    # In a running turn it is our ring, or was typed and the next step follows.
                    if not (conversation.running and turn == conversation.turn):
                        await conversation.step(turn)
                    text = conversation.hand_over()
                case "PostToolUse":
                    await conversation.step(turn)
                    text = await self._add_after_results(conversation)
                case "PermissionRequest" if not self._server:  # Nothing says when it is answered.
                    await _block(conversation)
                case "PostCompact":
                    conversation.session.forget()
                case "Stop" | "SubagentStop":
                    conversation.answered()
                    conversation.ending = None  # Another's hook may have the turn go on.
        if event["name"] == "SubagentStop":
            await self.close(conversation.session.id)
        elif event["name"] == "Stop" and not self._server:
            conversation.end_turn()
        elif event["name"] == "Interrupt":  # Now, so that this hook can show the node's notice.
            if ending := conversation.end_turn(INTERRUPTED):
                await asyncio.wait([ending], timeout=STEP_S)
            else:  # A turn with no other hook, such as /compact.
                await conversation.session.idle(*INTERRUPTED)
        else:
            await self._restore_block(conversation)
        return hook_output(event, conversation, text)

    async def _call(self, name: str, arguments: Json, meta: Json) -> McpResult:
        """Where no item can be injected, the results of our own tools carry a step's text."""
        result = await super()._call(name, arguments, meta)
        if name == HOOK_TOOL or (self._server and meta["threadId"] == meta["sessionId"]):
            return result
        conversation = await self.caller(meta)
        async with conversation.lock:
            await conversation.step(meta["x-codex-turn-metadata"]["turn_id"])
            text = conversation.hand_over()
        await self._restore_block(conversation)
        return replace(result, text=f"{result.text}\n\n{text}") if text else result

    async def _restore_block(self, conversation: Conversation) -> None:
        """A step clears it, though one of several calls may still wait for its approval."""
        if conversation.session.id in self._prompting:
            await conversation.session.set_blocked(True)

    async def _add_after_results(self, conversation: Conversation) -> str | None:
        """Have Codex add the unsent text after this step's results, or return it for the hook.

        A hook's text lands between a call and its result. OpenAI takes that, but other providers
        refuse every later request of the thread.
        """
        if self._server and conversation.unsent:
            content = [{"type": "input_text", "text": conversation.unsent.text}]
            items = [{"type": "message", "role": "developer", "content": content}]
            with suppress(ServiceUnavailable):  # Codex refuses it for most subagents.
                thread_id = conversation.session.id
                await self._server.call("thread/inject_items", threadId=thread_id, items=items)
                conversation.hand_over()
        history = conversation.history
        if isinstance(history, Rollout) and history.provider == "openai":
            return conversation.hand_over()
        return None

    async def _thread(self, thread_id: str, root_id: str, *, saved: bool = True) -> Conversation:
        if thread_id not in self.conversations:
            history = Rollout(None)
            facts: dict[str, Any] = {"agent": self.agent, "cannot_wake": self._cannot_wake}
            if thread_id != root_id:  # Its only hook may be the last, which names another rollout.
                history.path = find(Path(self.process.folder), thread_id)
                facts = {"root": root_id, "parent": facts_in(history.path).get("parent_thread_id")}
            if not saved:  # Such as /side. Mail goes to the newest session, so make it the oldest.
                facts["created"] = 1

            def has_stopped() -> bool:
                """A turn that fails runs no hook."""
                conversation = self.conversations.get(thread_id)
                is_latest = conversation and history.turn == conversation.turn
                return bool(not self._server and is_latest and history.ending)

            await self.open(
                thread_id, history, on_wake=self._wake, has_stopped=has_stopped, **facts
            )
        return self.conversations[thread_id]

    async def _state_changed(
        self, server: AppServer, conversation: Conversation, state: str
    ) -> None:
        """A turn is still open when its Stop hook runs, and one that fails runs no hook."""
        session = conversation.session
        (self._prompting.add if state == "blocked" else self._prompting.discard)(session.id)
        if state == "notLoaded":
            await self.close(session.id)
            return
        async with conversation.lock:
            if state == "blocked":
                await _block(conversation)
            elif state == "active":
                await session.set_blocked(False)
            elif not await _is_active(server, conversation):  # The news may be a turn old.
                conversation.catch_up()
                ending = FAILED if state == "systemError" else Ending()
                if not conversation.end_turn(otherwise=ending) and session.busy:
                    await session.idle(*ending)

    async def _wake(self, conversation: Conversation) -> None:
        async with conversation.lock:
            if not (server := self._server) or conversation.running:
                return
            if await _is_active(server, conversation):  # In a turn with no hooks, such as /compact.
                await _report_busy(conversation)
                await self._restore_block(conversation)
                return
            await conversation.step("waking", woken=True)
            if not conversation.unsent:
                conversation.end_turn()
                return
            try:
                started = await server.call(
                    "turn/start",
                    threadId=conversation.session.id,
                    input=[{"type": "text", "text": RING}],
                    turnTrigger="antline",
                )
                conversation.turn = started["turn"]["id"]
            except ServiceUnavailable as error:
                conversation.notices.append(f"A wake failed: {error}.")
                conversation.end_turn()  # The node counts that as a failed wake.


async def _report_busy(conversation: Conversation) -> None:
    """Tell the node of a turn in which no hook can show anything yet."""
    if unseen := await conversation.session.step(field=False):
        conversation.session.take_back(unseen)


async def _block(conversation: Conversation) -> None:
    if not conversation.session.busy:
        await _report_busy(conversation)
    await conversation.session.set_blocked(True)


async def _introduce(server: AppServer, thread_id: str) -> None:
    """No hook runs before the first prompt, so an adapter does not know its thread. This has
    Codex call the thread's own adapter, which may be us, and so tell it."""
    with suppress(ServiceUnavailable):
        thread = (await server.call("thread/read", threadId=thread_id))["thread"]
        is_root = thread["sessionId"] == thread_id and not thread["ephemeral"]
        if is_root and thread["status"]["type"] != "notLoaded":
            event = {"name": "", "session_id": thread_id, "transcript_path": thread["path"]}
            call = {"server": SERVER, "tool": HOOK_TOOL, "arguments": event}
            await server.call("mcpServer/tool/call", threadId=thread_id, **call)


async def _is_active(server: AppServer, conversation: Conversation) -> bool:
    with suppress(ServiceUnavailable):
        answer = await server.call("thread/read", threadId=conversation.session.id)
        return bool(answer["thread"]["status"]["type"] == "active")
    return False
