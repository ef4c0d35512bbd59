"""The hub: for each relay, an MCP server with the host's adapter and its own link to the node."""

import asyncio
import json
import logging
import os
import secrets
from contextlib import closing, suppress
from importlib import import_module

from antline.door.request import MAX_REQUEST_BYTES
from antline.home import Home, private_opener
from antline.hosts.hooked.adapter import HostProcess
from antline.hosts.hub.address import GREETING_S, HubAddress, surroundings
from antline.loop import new_loop

log = logging.getLogger(__name__)

LINGER_S = 3  # With no relay. A host that is restarted at once finds the hub still there.


class Hub:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._token, self._proof = secrets.token_hex(16), secrets.token_hex(16)
        self._relays = 0
        self._left = asyncio.Event()

    async def run(self) -> None:
        """Print the address, and serve until no relay has been there for a moment."""
        server = await asyncio.start_server(
            self._serve, "127.0.0.1", 0, limit=2 * MAX_REQUEST_BYTES
        )
        port = server.sockets[0].getsockname()[1]
        address = HubAddress(port, self._token, self._proof, os.getpid(), surroundings())
        print(json.dumps(address._asdict()), flush=True)
        _write_output_to_log(self._home)
        with closing(server):
            while True:
                self._left.clear()
                try:
                    await asyncio.wait_for(self._left.wait(), None if self._relays else LINGER_S)
                except TimeoutError:
                    if not self._relays:
                        return

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer):
            if not await self._is_a_relay(reader):
                return
            self._relays += 1
            try:
                writer.write(self._proof.encode())
                if line := await reader.readline():
                    process = HostProcess(**json.loads(line))
                    await import_module(process.module).serve(self._home, process, (reader, writer))
            except Exception:  # The other hosts carry on, and this relay connects again.
                log.exception("adapter-failed")
            finally:
                self._relays -= 1
                self._left.set()

    async def _is_a_relay(self, reader: asyncio.StreamReader) -> bool:
        with suppress(OSError, EOFError):
            token = await asyncio.wait_for(reader.readexactly(len(self._token)), GREETING_S)
            return secrets.compare_digest(token, self._token.encode())
        return False


def _write_output_to_log(home: Home) -> None:
    """Whoever read the address has gone, so its pipe must not be written to again."""
    for path in os.devnull, home.path / "hub.log":
        with suppress(OSError), open(path, "ab", opener=private_opener) as file:
            os.dup2(file.fileno(), 1)
            os.dup2(file.fileno(), 2)


if __name__ == "__main__":
    logging.basicConfig(format="%(asctime)s %(message)s")
    with asyncio.Runner(loop_factory=new_loop) as runner:
        runner.run(Hub(Home()).run())
