"""Carrying out the three tools of the field, and wording their results."""

import time
from collections.abc import Sequence

from antline import tools
from antline.field.board import Board
from antline.field.trace import MAX_DETAIL, MAX_KEY, MAX_TITLE, Trace
from antline.field.view import ended, headline
from antline.node.caller import Caller
from antline.node.traces import Traces, describe, is_unsaved
from antline.protocol.adapters import TEXT_LIMIT, ToolResult
from antline.text import block_quote, clip, duration, one_line, quote, size

MAX_MISSING = 50  # Keys that are named as not found.


async def leave(traces: Traces, caller: Caller, call: tools.StigmergyLeave) -> ToolResult:
    board, trace = await traces.leave(caller, call)
    text = f"{'Claimed' if trace.claim else 'Left'} {quote(trace.key)} in the {board.scope} field."
    if trace.claim and trace.kind == "done":
        text += " You still hold it: stigmergy_clear releases it."
    elif call.claim and "*" in trace.key:
        text += " A star matches no other name: to cover many files, claim their folder."
    return ToolResult(text + _unsaved(board, trace), describe(board, trace))


async def clear(
    traces: Traces, caller: Caller, call: tools.StigmergyClear, *, force: bool
) -> ToolResult:
    if not (cleared := await traces.clear(caller, call.key, call.scope, force=force)):
        text = f"There is no trace {quote(clip(call.key.strip(), 200))}."
        return ToolResult(text, {"cleared": False, "scope": None})
    board, trace = cleared
    text = f"Cleared {quote(clip(trace.key, 200))} from the {board.scope} field."
    return ToolResult(text + _unsaved(board, trace), {"cleared": True, "scope": board.scope})


async def read(traces: Traces, caller: Caller, keys: Sequence[str], max_chars: int) -> ToolResult:
    found, missing, endings, problems = await traces.read(caller, keys)
    room = caller.state.facts.text_limit if caller.state else TEXT_LIMIT
    parts: list[str] = []
    for number, (board, trace) in enumerate(found):
        part = _trace_text(board, trace, max_chars)
        if size(part) > room and parts:
            rest = clip(", ".join(quote(trace.key) for _, trace in found[number:][:500]), 4000)
            parts.append(f"{len(found) - number} more. Read them by key: {rest}")
            break
        room -= size(part)
        parts.append(part)
        if caller.hosted and caller.session:  # So that the next step does not repeat the title.
            caller.session.view.learn(board.scope, trace.key, trace)
    if missing:
        named = ", ".join(quote(clip(key, MAX_KEY)) for key in missing[:MAX_MISSING])
        parts.append(f"No trace has the key {named}.")
    past = [
        f"The {ended(scope, claim.key, claim, why)}. "
        f"It was for {quote(one_line(claim.title, MAX_TITLE))}."
        for scope, (claim, why) in endings
    ]
    text = "\n".join([*(parts or ["The field is empty."]), *past, *problems])
    return ToolResult(text, {"traces": [describe(*pair) for pair in found], "problems": problems})


def _trace_text(board: Board, trace: Trace, max_chars: int) -> str:
    now = time.time()
    expiry = "never expires"
    if trace.expires_at is not None:
        expiry = f"expires in {duration(trace.expires_at / 1000 - now)}"
        if trace.renews:  # So that nobody waits for that.
            expiry = "lasts while its holder works"
    age = duration(now - trace.updated_at / 1000)
    about = f"{quote(clip(trace.role, 40))}, rev {trace.rev}, {age} old, {expiry}"
    detail = f"\n{block_quote(clip(trace.detail, MAX_DETAIL))}" if trace.detail else ""
    return f"- {headline(board.scope, trace, max(max_chars, MAX_TITLE))} ({about}){detail}"


def _unsaved(board: Board, trace: Trace) -> str:
    if is_unsaved(board, trace):
        return f" The change is in memory only, and a restart loses it: {board.problem}"
    return ""
