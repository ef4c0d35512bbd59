"""The real nats-server on loopback: alone, as a cluster, and behind a cable that can be pulled."""

import asyncio
import json
import socket
import subprocess
import threading
from contextlib import asynccontextmanager, closing, suppress
from http.client import HTTPConnection

import nats

from tests.rigs.nats_install import NEW_SERVER
from tests.rigs.waiting import free_port, is_listening, missing, program, until

STREAM = "KV_antline"


class Nats:
    """`config` is what the server's own configuration file takes. `new` is for a cluster."""

    def __init__(self, folder, *, new=False, **config):
        folder.mkdir(parents=True)
        self.folder = folder
        self.port = config.pop("port", None) or free_port()
        self.url = f"nats://127.0.0.1:{self.port}"
        self.process = None
        self._program = new_server() if new else program("nats-server")
        self._monitor = f"127.0.0.1:{free_port()}"
        self._config = {
            "listen": f"127.0.0.1:{self.port}",
            "http": self._monitor,
            "jetstream": {"store_dir": str(folder / "store")},
            **config,
        }

    def start(self):
        path = self.folder / "nats.conf"
        path.write_text(json.dumps({k: v for k, v in self._config.items() if v}, indent=1))
        log = self.folder / "nats.log"
        self.process = subprocess.Popen([self._program, "-c", path, "-l", log])
        until(lambda: is_listening(self.port) or self.process.poll() is not None)
        assert self.process.poll() is None, log.read_text()
        return self

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    __enter__ = start

    def __exit__(self, *_):
        self.kill()

    @asynccontextmanager
    async def jetstream(self):
        """A client that is not ours."""
        async with await nats.connect(self.url, allow_reconnect=False) as client:
            yield client.jetstream()

    def ask(self, question):
        """Run `question(jetstream)` from code that is not async."""

        async def ask():
            async with self.jetstream() as jetstream:
                return await question(jetstream)

        return asyncio.run(ask())

    def replica(self):
        """This server's own copy of the bucket: how many entries, and the last revision."""
        with closing(HTTPConnection(self._monitor)) as connection:
            connection.request("GET", "/jsz?streams=true")
            accounts = json.load(connection.getresponse()).get("account_details", ())
        streams = [each for account in accounts for each in account.get("stream_detail", ())]
        states = (each["state"] for each in streams if each["name"] == STREAM)
        return next(((each["messages"], each["last_seq"]) for each in states), None)

    def keys(self, pattern=">"):
        """The bucket's keys that hold anything, be it only a delete marker."""
        info = self.ask(lambda js: js.stream_info(STREAM, f"$KV.antline.{pattern}"))
        return sorted(key.removeprefix("$KV.antline.") for key in info.state.subjects or ())


def new_server():
    return NEW_SERVER if NEW_SERVER.exists() else missing("a nats-server of 2.11 or later")


def cluster(folder, *, new=True):
    """Three servers, not yet started, named "0", "1" and "2"."""
    ports = [free_port() for _ in range(3)]
    routes = [f"nats://127.0.0.1:{port}" for port in ports]
    return [
        Nats(
            folder / f"nats{number}",
            new=new,
            server_name=str(number),
            cluster={"name": "test", "listen": f"127.0.0.1:{port}", "routes": routes},
        )
        for number, port in enumerate(ports)
    ]


class Cable:
    """Relays to a server. Pulled, it swallows all bytes in silence, as a dead network does."""

    def __init__(self, server):
        self.pulled = False
        self.carried = 0  # Bytes, both ways.
        self._server = server
        self._listener = socket.create_server(("127.0.0.1", free_port()))
        self._sockets = [self._listener]
        self.url = f"nats://127.0.0.1:{self._listener.getsockname()[1]}"

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        for each in self._sockets:
            _hang_up(each)
            each.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                near = self._listener.accept()[0]
                far = socket.create_connection(("127.0.0.1", self._server.port))
                self._sockets += [near, far]
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=self._carry, args=ends, daemon=True).start()

    def _carry(self, source, sink):
        dead = False  # TCP never leaves a gap, so a connection that lost bytes carries no more.
        with suppress(OSError):
            while data := source.recv(65_536):
                if not (dead := dead or self.pulled):
                    self.carried += len(data)
                    sink.sendall(data)
        _hang_up(sink)


def _hang_up(connection):
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


def join(site, url, name, **settings):
    """Start the site's node in the fleet at `url`, and wait until it is connected."""
    site.set("fleet", nats_url=url, name=name, **settings).start()
    until(lambda: not problems(site))
    return site


def problems(site):
    return " ".join(site.call("status")["problems"])


def with_scope(site, scope):
    """Start the site's node with all that the scope needs."""
    if scope != "fleet":
        return site.start()
    server = Nats(site.folder / "nats").start()
    site.cleanups.append(server.kill)
    return join(site, server.url, "east")
