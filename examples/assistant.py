"""A pydantic-ai agent that runs whenever ada writes to it.

python assistant.py anthropic:claude-sonnet-5-5
"""

import asyncio
import sys

from pydantic_ai import Agent, ModelAPIError, ModelMessage

import antline
from antline.hosts.pydantic_ai import Antline


async def main(model: str) -> None:
    async with antline.AsyncClient("assistant", wake=["ada"]) as client:
        mesh = Antline(client)
        agent = Agent(model, capabilities=[mesh])
        history: list[ModelMessage] = []
        async for prompt in mesh.wakes():
            try:
                async with agent.run_stream(prompt, message_history=history) as result:
                    print(await result.get_output(), flush=True)
                    history = result.all_messages()
            except ModelAPIError as error:  # antline wakes the agent again, after a while.
                print(error, file=sys.stderr)


asyncio.run(main(sys.argv[1]))
