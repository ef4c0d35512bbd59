"""An application as a user would write it: pydantic-ai agents whose histories are kept on disk.

It reads {"session", "prompt"?, "interrupt"?} lines, and writes "open", "began" and "ended" with
the session.
"""

import asyncio
import json
import sys
from contextlib import suppress
from pathlib import Path

from anthropic import AsyncAnthropic
from pydantic_ai import Agent, ModelAPIError
from pydantic_ai.messages import ModelMessagesTypeAdapter
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.providers.anthropic import AnthropicProvider

from antline import AsyncClient
from antline.hosts.pydantic_ai import Antline

MODEL_URL, FOLDER = sys.argv[1], Path(sys.argv[2])
stop_buttons = {}


async def streamed(ctx, events):
    """Having a handler makes pydantic-ai stream, which is all that the scripted model does."""
    async for _ in events:
        pass


async def converse(session, prompts):
    # The scripted model tells sessions apart by this header.
    headers = {"x-deepseek-harness-session-id": session}
    anthropic = AsyncAnthropic(
        base_url=MODEL_URL, api_key="dummy", default_headers=headers, max_retries=0
    )
    model = AnthropicModel(
        "claude-sonnet-5-5", provider=AnthropicProvider(anthropic_client=anthropic)
    )
    saved, one_at_a_time = FOLDER / f"{session}.json", asyncio.Lock()

    async def run_and_save(prompt):
        history = saved.read_bytes() if saved.exists() else "[]"
        with suppress(ModelAPIError):
            result = await agent.run(
                prompt,
                message_history=ModelMessagesTypeAdapter.validate_json(history),
                event_stream_handler=streamed,
            )
            saved.with_suffix(".tmp").write_bytes(result.all_messages_json())
            saved.with_suffix(".tmp").replace(saved)

    async def run(prompt):
        async with one_at_a_time, asyncio.TaskGroup() as tasks:
            print("began", session, flush=True)
            running = tasks.create_task(run_and_save(prompt))
            stop_buttons[session] = lambda: (mesh.person_interrupted(), running.cancel())
            await asyncio.wait([running])
            print("ended", session, flush=True)

    async def write(path: str, text: str) -> str:
        await mesh.check_edit(path)
        await asyncio.to_thread(Path(path).write_text, text)
        return "Written."

    async def listen():
        async for prompt in mesh.wakes():
            await run(prompt)

    async with AsyncClient(session=session) as client, asyncio.TaskGroup() as tasks:
        mesh = Antline(client)
        agent = Agent(model, tools=[write], capabilities=[mesh])
        if client.name:
            tasks.create_task(listen())
        print("open", session, flush=True)
        while True:
            prompt = await prompts.get()
            mesh.person_spoke()
            await run(prompt)


async def main():
    queues = {}
    async with asyncio.TaskGroup() as tasks:
        while line := await asyncio.to_thread(sys.stdin.readline):
            order = json.loads(line)
            if (session := order["session"]) not in queues:
                queues[session] = asyncio.Queue()
                tasks.create_task(converse(session, queues[session]))
            if "prompt" in order:
                queues[session].put_nowait(order["prompt"])
            elif "interrupt" in order:
                stop_buttons[session]()
        raise SystemExit


asyncio.run(main())
