"""The adapter's end of hook.py. Qwen Code's hooks cannot call an MCP server."""

import asyncio
import json
import secrets
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from pathlib import Path

from antline.home import write_atomically
from antline.hosts.hooked.history import Json
from antline.hosts.hub.address import GREETING_S


async def listen(address_file: Path, answer: Callable[[Json], Awaitable[Json]]) -> asyncio.Server:
    token, proof = secrets.token_hex(16).encode(), secrets.token_hex(16).encode()

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError, EOFError):
            said = await asyncio.wait_for(reader.readexactly(len(token)), GREETING_S)
            if secrets.compare_digest(said, token):
                writer.write(proof)
                if output := await answer(json.loads(await reader.read())):
                    writer.write(json.dumps(output).encode())

    server = await asyncio.start_server(serve, "127.0.0.1", 0)
    write_atomically(address_file, b"%d %s %s" % (server.sockets[0].getsockname()[1], token, proof))
    return server
