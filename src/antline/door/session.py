"""One conversation, as a Python adapter reports it. docs/adapters.md describes the protocol."""

import math
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from antline.door.call import TIMEOUT_S
from antline.door.link import Event, Link
from antline.errors import AntlineError, InvalidInput, NodeUnavailable

STEP_S = 2  # After this the host carries on without us.
LONGEST_WAIT_S = 600
SENDING_S = 20  # Of a host's limit on a call, this much is kept for the send before a wait.


@dataclass(frozen=True)
class Context:
    """What the model should see before its next request."""

    mail: str = ""
    field: str = ""
    receipts: tuple[int, ...] = ()
    messages: tuple[dict[str, Any], ...] = ()  # Only with `bodies`.
    cursor: str | None = None

    @property
    def text(self) -> str:
        return "\n\n".join(filter(None, (self.field, self.mail)))


@dataclass(frozen=True)
class ToolResult:
    text: str
    data: Any = None
    error: bool = False
    receipts: list[int] = field(default_factory=list)


class Session:
    """Remembers what the node must be told again after a gap. Only `tool` raises if it is down."""

    def __init__(
        self,
        link: Link,
        session_id: str,
        *,
        on_wake: Callable[[], object] = lambda: None,
        on_notice: Callable[[str], object] = lambda text: None,
        on_bound: Callable[[], object] = lambda: None,
        on_held: Callable[[str, str], object] = lambda sender, reason: None,
        call_limit_s: float = math.inf,
        **facts: object,
    ) -> None:
        """`call_limit_s` is how long the host waits for a tool call. `facts` are the other
        arguments of the `open` operation."""
        self._call_limit_s = call_limit_s
        self.link = link
        self.id = session_id
        self.agent: str | None = None
        self.prompts = {"mesh": "", "field": ""}
        self.busy = False
        self.human = False  # Set it when a person speaks; the next step or idle reports it.
        self.fresh = False  # Set it after a compaction.
        self.cursor: str | None = None
        self.holding: set[int] = set()  # Mail that is on its way into the conversation.
        self._steps_unanswered = 0  # For the node, each may have begun a turn.
        self._dropped_wake = False  # The node may have counted a turn that we did not start.
        self._facts = {"created": time.time(), **facts}
        self._on_wake, self._on_notice = on_wake, on_notice
        self._on_bound, self._on_held = on_bound, on_held

    @property
    def tools(self) -> list[dict[str, Any]]:
        """A session with no agent is not given the mesh tools."""
        return [tool for tool in self.link.tools if self.agent or tool["group"] != "mesh"]

    @property
    def prompt(self) -> str:
        return "\n\n".join(filter(None, self.prompts.values()))

    async def open(self, **facts: object) -> None:
        """Report the session. Call it again to change a fact, such as `cannot_wake`."""
        self._facts |= facts
        self.link.listeners[self.id] = self._hear
        self.link.reporters[self.id] = self._report
        try:
            await self._report()
        except NodeUnavailable:
            pass  # The link reports it when the node is back, and a slow node sends `bound`.
        except InvalidInput:
            await self.close()
            raise

    async def close(self) -> None:
        self.link.listeners.pop(self.id, None)
        self.link.reporters.pop(self.id, None)
        with suppress(AntlineError):
            await self.link.request("close", patience=STEP_S, session=self.id)

    async def step(
        self,
        *,
        new_turn: bool = False,
        woken: bool = False,
        field: bool = True,
        bodies: bool = False,
    ) -> Context | None:
        """Call `shown` once the context is in the conversation. After a wake, None means that
        there is nothing to wake for after all, and no turn should start."""
        human, fresh, self._dropped_wake = self.human, self.fresh and field, False
        self._steps_unanswered += 1
        try:
            answer = await self.link.request(
                "step",
                patience=STEP_S,
                session=self.id,
                new_turn=new_turn,
                woken=woken,
                human=human,
                fresh=fresh,
                cursor=self.cursor,
                field=field,
                bodies=bodies,
                holding=self._held(),
            )
        except AntlineError:
            answer = {"skip": woken}
            if woken:  # A slow node will yet take the step, and think that a turn has begun.
                self._dropped_wake = True
                self.link.soon(self.idle_if_no_turn())
        else:
            self.human &= not human
            self.fresh &= not fresh
        finally:
            self._steps_unanswered -= 1
        if answer.get("skip"):
            return None
        self.busy = self._facts.get("turns") is not False
        mail, traces = answer.get("mail", {}), answer.get("field", {})
        return Context(
            mail.get("text", ""),
            traces.get("text", ""),
            tuple(mail.get("receipts", ())),
            tuple(mail.get("messages", ())),
            traces.get("cursor"),
        )

    async def shown(self, context: Context) -> None:
        self.cursor = context.cursor or self.cursor
        await self.confirm(context.receipts)

    async def confirm(self, receipts: Iterable[int]) -> None:
        if receipts := set(receipts):
            self.holding -= receipts
            await self.link.confirm(receipts)

    async def idle(self) -> None:
        human, no_turn = self.human, self._dropped_wake
        self.busy = self._dropped_wake = False
        report = {"holding": self._held(), "human": human, "no_turn": no_turn}
        with suppress(AntlineError):
            await self.link.request("idle", patience=STEP_S, session=self.id, **report)
            self.human &= not human

    async def idle_if_no_turn(self) -> None:
        if not (self.busy or self._steps_unanswered):
            await self.idle()

    async def tool(self, name: str, arguments: object, **options: bool) -> ToolResult:
        """Confirm the result's receipts once the model has it. `options` are the operation's."""
        limit = self._call_limit_s
        return await use_tool(self.link, name, arguments, limit, session=self.id, **options)

    def _held(self) -> list[int]:
        return [*self.holding, *self.link.owed]

    async def _report(self) -> None:
        state = {"session": self.id, "busy": self.busy, "holding": self._held()}
        self._bind(await self.link.request("open", patience=STEP_S, **self._facts | state))
        if self.human:
            await self.idle_if_no_turn()

    def _bind(self, binding: Event) -> None:
        changed = binding["agent"] != self.agent
        self.agent, self.prompts = binding["agent"], binding["prompts"]
        if changed:
            self._on_bound()

    def _hear(self, event: Event) -> None:
        if event["event"] == "wake":
            self._on_wake()
        elif event["event"] == "notice":
            self._on_notice(event["text"])
        elif event["event"] == "bound":
            self._bind(event)
        elif event["event"] == "held":
            self._on_held(event["sender"], event["reason"])


async def use_tool(
    link: Link, name: str, arguments: object, limit_s: float = math.inf, **options: object
) -> ToolResult:
    """Call a tool, and end within `limit_s`. A longer `wait` is cut, and the result says so."""
    wait, longest, note = _wait_of(arguments), limit_s - min(SENDING_S, limit_s / 2), ""
    if isinstance(arguments, dict) and longest < wait <= LONGEST_WAIT_S:
        arguments = arguments | {"wait": longest}
        note = f"\nThis host allows a wait of {longest:g} s at most."
    timeout = min(TIMEOUT_S + (LONGEST_WAIT_S if wait else 0), 0.95 * limit_s)
    answer = await link.call("tool", patience=timeout, name=name, arguments=arguments, **options)
    result = ToolResult(**answer)
    return result if result.receipts or result.error else replace(result, text=result.text + note)


def _wait_of(arguments: Any) -> float:
    """A model may write the number as text. What is no number, the node refuses."""
    try:
        return float(arguments["wait"])
    except (LookupError, TypeError, ValueError, OverflowError):
        return 0
