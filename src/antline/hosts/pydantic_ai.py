"""antline as a pydantic-ai capability: the tools, the field before each request, and mail."""

from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

from antline.client.asynchronous import AsyncClient
from antline.client.receiver import new_session_id
from antline.door.session import Context, Lent, Session
from antline.errors import AntlineError, InvalidInput, missing_extra
from antline.shell import require_person

try:
    from pydantic_ai import AgentRunResult, FunctionToolset, RunContext, Tool
    from pydantic_ai.capabilities import AbstractCapability, WrapRunHandler
    from pydantic_ai.exceptions import ToolFailed
    from pydantic_ai.messages import (
        ModelMessage,
        ModelResponse,
        TextContent,
        UserPromptPart,
        post_compaction_window,
    )
    from pydantic_ai.models import ModelRequestContext
except ModuleNotFoundError as error:
    raise missing_extra("The pydantic-ai capability", "pydantic-ai") from error

WAKE_PROMPT = "[mesh] Mail has arrived."
CURSOR = "antline_cursor"  # In the metadata of field text, which the model is not sent.


@dataclass
class Antline(AbstractCapability[Any]):
    """Gives a pydantic-ai agent the session of a connected AsyncClient."""

    client: AsyncClient

    def __post_init__(self) -> None:
        if not isinstance(self.client, AsyncClient):
            raise InvalidInput("The capability needs an antline.AsyncClient.")
        self._runs = _Runs(self.client)

    def wakes(
        self, *, limit: int | None = None, timeout: float | None = None
    ) -> AsyncGenerator[str]:
        """Yield a prompt whenever mail wakes the agent. Run the agent with it, in the loop's body.

        The mail is confirmed when the loop comes back, so save the history before that. After
        a `break` it is given again: end the loop with `limit` wakes, or `timeout` seconds of none.
        """
        return self._runs.wakes(limit, timeout)

    def person_spoke(self) -> None:
        """The next run is a person's, which releases the breaker. Never call it for a model."""
        require_person()
        self.client.receiver.session.person_spoke()

    async def for_run(self, ctx: RunContext[Any]) -> AbstractCapability[Any]:
        return _ForRun(self._runs, _Run(self.client.receiver.session), id=self.id)

    @classmethod
    def get_serialization_name(cls) -> None:
        """A connection cannot be written in a spec."""


@dataclass
class _Wake:
    mail: Context
    read: list[Lent] | None = None  # Set once a run has taken the mail and succeeded.


class _Runs:
    """What outlasts a run. One run at a time is the root; any other meanwhile is its subagent."""

    def __init__(self, client: AsyncClient) -> None:
        self.client = client
        self._wake: _Wake | None = None
        self.has_root = False

    async def wakes(self, limit: int | None, timeout: float | None) -> AsyncGenerator[str]:
        receiver, handled = self.client.receiver, 0
        async with aclosing(receiver.wakes(bodies=False, timeout=timeout)) as wakes:
            async for mail in wakes:
                wake = self._wake = _Wake(mail)
                try:
                    yield WAKE_PROMPT
                finally:
                    self._wake = None
                await receiver.session.shown(*wake.read or ())
                if (handled := handled + 1) == limit:
                    return

    @asynccontextmanager
    async def as_root(self, run: "_Run") -> AsyncIterator[None]:
        """Make the run a turn, and confirm what it has read if it succeeds."""
        receiver, session = self.client.receiver, run.session
        wake = self._wake if self._wake and self._wake.read is None else None
        self.has_root = True
        run.woken_by = wake.mail if wake else None
        async with receiver.turn():
            try:
                await receiver.take_mail()
                yield
            except BaseException:
                run.read.clear()
                raise
            finally:
                self.has_root = False
                # A wake's mail stays on loan, as the loop's body may try another run.
                session.take_back(*{*run.given} - {*run.read, wake.mail if wake else None})
            if wake and wake is self._wake:  # The loop's body has yet to save the history.
                wake.read = run.read
            else:
                await session.shown(*run.read)

    @asynccontextmanager
    async def as_subagent(self, run: "_Run", label: str | None) -> AsyncIterator[None]:
        root, cwd = run.session, self.client.receiver.cwd
        run.session = Session(root.link, new_session_id(), cwd=cwd, root=root.id, label=label)
        try:
            await run.session.open()
            yield
            await run.session.shown(*run.read)
        finally:
            await run.session.close()


@dataclass
class _Run:
    session: Session
    begun: bool = False
    woken_by: Context | None = None
    given: list[Lent] = field(default_factory=list)
    read: list[Lent] = field(default_factory=list)  # Given in requests that the model answered.

    async def news(self, history: Sequence[ModelMessage]) -> list[TextContent]:
        """What the model should be told in the request that is about to be made."""
        session = self.session
        # The application owns the history, and may have dropped, trimmed or compacted it.
        session.check_history(_cursors_in(history))
        context = await session.step(new_turn=not (self.begun or self.woken_by)) or Context()
        wake, self.woken_by, self.begun = self.woken_by or Context(), None, True
        self.given += wake, context
        news = [TextContent(mail) for mail in (wake.mail, context.mail) if mail]
        if context.cursor:
            news.insert(0, TextContent(context.field, metadata={CURSOR: context.cursor}))
        return news

    def tool(self, definition: dict[str, Any]) -> Tool[Any]:
        async def call(**arguments: object) -> str:
            try:
                result = await self.session.tool(definition["name"], arguments, data=False)
            except AntlineError as error:
                raise ToolFailed(str(error)) from None
            self.given.append(result)
            if result.error:
                raise ToolFailed(result.text)
            return result.text

        return Tool.from_schema(
            call, definition["name"], definition["description"], definition["parameters"]
        )


@dataclass
class _ForRun(AbstractCapability[Any]):
    """pydantic-ai may copy this, so all that changes is kept in these two."""

    runs: _Runs
    run: _Run

    def get_instructions(self) -> str | None:
        return self.run.session.prompt or None

    def get_toolset(self) -> FunctionToolset[Any]:
        return FunctionToolset([self.run.tool(each) for each in self.run.session.tools])

    async def wrap_run(
        self, ctx: RunContext[Any], *, handler: WrapRunHandler
    ) -> AgentRunResult[Any]:
        runs, label = self.runs, ctx.agent.name if ctx.agent else None
        async with runs.as_subagent(self.run, label) if runs.has_root else runs.as_root(self.run):
            return await handler()

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        # Enqueued here, it joins this request. At any other time, as when a suspended response
        # is resumed, it would cause one more.
        if not isinstance(request_context.messages[-1], ModelResponse):
            ctx.enqueue(*await self.run.news(request_context.messages))
        return request_context

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        self.run.read = self.run.given.copy()
        return response


def _cursors_in(history: Sequence[ModelMessage]) -> set[str]:
    return {
        content.metadata[CURSOR]
        for message in post_compaction_window(history)
        for part in message.parts
        if isinstance(part, UserPromptPart) and not isinstance(part.content, str)
        for content in part.content
        if isinstance(content, TextContent) and isinstance(content.metadata, dict)
        if CURSOR in content.metadata
    }
