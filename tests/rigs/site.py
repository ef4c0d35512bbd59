"""A home folder with its real node, and the ways in which users and peers reach it."""

import http.client
import json
import re
import sqlite3
import subprocess
import time
import uuid
from contextlib import ExitStack, closing, suppress

import psutil
from nacl.signing import SigningKey

from antline import configure
from antline.demo.dsh import scrubbed_environment
from antline.door.request import NotRunning, address, call_running
from antline.door.start import COMMAND, is_running
from antline.home import Home
from antline.mesh import vault
from antline.mesh.identity import Peer
from antline.mesh.keys import agent_key, sign
from tests.rigs.waiting import free_port, until

# Python's own loop logs this when a connection comes just as a server closes. It is only dropped.
ACCEPTED_WHILE_CLOSING = re.compile(r"Traceback.*\n(?:  .*\n)*? +assert self._sockets is not None")


class Site:
    def __init__(self, folder):
        self.folder = folder
        self.home = Home(folder / "antline")
        self.work = folder / "work"
        self.work.mkdir(parents=True)
        self.env = scrubbed_environment(folder / "user") | {"ANTLINE_HOME": str(self.home.path)}
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}/mesh/receive"
        self.cleanups = []
        self.set("mesh", port=self.port)

    # Settings.

    def set(self, table, **keys):
        with configure.editing(self.home) as document:
            document.setdefault(table, {}).update(keys)
        self._apply()
        return self

    def agent(self, name, **keys):
        configure.save_agent(self.home, name, keys)
        self._apply()
        return self

    def _apply(self):
        with suppress(NotRunning):
            self.call("ping")

    def peer(self, name):
        """One of our agents, as another node should know it."""
        key = bytes(agent_key(self.home, name, None).verify_key)
        return Peer(name, self.url, key, platform="antline")

    def knows(self, *peers):
        for peer in peers:
            vault.save(self.home.peers, peer)
        return self

    def outsider(self, name, url=None):
        """A peer that is only a key, for requests made by hand."""
        outsider = Outsider(name, self)
        self.knows(Peer(name, url, bytes(outsider.key.verify_key)))
        return outsider

    # The node.

    def start(self, **popen):
        command = [*popen.pop("prefix", ()), *COMMAND, "serve"]
        node = subprocess.Popen(command, env=self.env, stdout=subprocess.DEVNULL, **popen)
        self.cleanups.append(lambda: (node.kill(), node.wait()))
        until(lambda: is_running(self.home) or node.poll() is not None)
        assert is_running(self.home), "the node did not start"
        return self

    @property
    def pid(self):
        return address(self.home).pid

    def kill(self):
        node = psutil.Process(self.pid)
        assert "antline" in node.cmdline()
        node.kill()
        until(lambda: has_ended(node))

    def stop(self):
        node = psutil.Process(self.pid) if is_running(self.home) else None
        self.cli("stop")
        until(lambda: not node or has_ended(node))

    def sql(self, statement, *values):
        with closing(sqlite3.connect(self.home.store)) as store, store:
            return store.execute(statement, values).fetchall()

    def close(self):
        with ExitStack() as closing_all:  # One that fails must not keep the others from running.
            for cleanup in (self._end_node, *self.cleanups):
                closing_all.callback(cleanup)

    def _end_node(self):
        with suppress(OSError):
            self.home.stopped.touch()  # Or a start that is under way would replace the node.
        if is_running(self.home):
            self.kill()
        log = self.home.log.read_text(encoding="utf-8") if self.home.log.is_file() else ""
        assert "Traceback" not in ACCEPTED_WHILE_CLOSING.sub("", log), log

    # Commands.

    def cli(self, *arguments, check=True, stdin=None, cwd=None, env=None):
        done = subprocess.run(
            [*COMMAND, *map(str, arguments)],
            env=self.env | (env or {}),
            cwd=cwd or self.work,
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            timeout=120,
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert not (check and done.returncode), done.stderr
        return done

    def json(self, *arguments, **options):
        return json.loads(self.cli(*arguments, "--json", **options).stdout)

    # The same through the door, which is quicker.

    def call(self, op, **arguments):
        return call_running(self.home, op, **arguments)

    def tool(self, name, as_agent=None, /, **arguments):
        call = {"name": name, "arguments": arguments, "agent": as_agent, "cwd": str(self.work)}
        return self.call("tool", **call)["data"]

    def send(self, sender, to, message, action="info", reply="no", **more):
        arguments = {"agent": to, "message": message, "action": action, "reply": reply, **more}
        return self.tool("mesh_send", sender, **arguments)

    def status(self, name):
        return next(agent for agent in self.call("status")["agents"] if agent["name"] == name)

    def inbox(self, name):
        return [message["body"] for message in self.call("inbox", agent=name)]

    def log(self):
        return self.call("log", limit=10_000)

    def settled(self, name):
        """Wait until the agent is idle with all of its mail confirmed."""
        until(lambda: (now := self.status(name))["state"] == "idle" and not now["pending"])

    def http(self, method, path, body=None, headers=None):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=30)
        try:
            connection.request(method, path, body, headers or {})
            response = connection.getresponse()
            return response.status, json.loads(response.read())
        finally:
            connection.close()


class Outsider:
    def __init__(self, name, site):
        self.name = name
        self.site = site
        self.key = SigningKey.generate()

    def request(self, to, body="hello", *, at=None, timeless=False, **tokens):
        """The body and headers of a signed message."""
        tokens = {"from": self.name, "to": to, "id": uuid.uuid4().hex, **tokens}
        text = "[mesh]" + "".join(f"[{key}:{value}]" for key, value in tokens.items()) + f" {body}"
        return self.signed(json.dumps({"from": self.name, "text": text}).encode(), at, timeless)

    def signed(self, data, at=None, timeless=False):
        stamp = str(time.time() if at is None else at)
        signature = sign(self.key, data if timeless else f"{stamp}\n".encode() + data)
        return data, {"X-Mesh-Timestamp": stamp, "X-Mesh-Signature": signature}

    def post(self, request):
        return self.site.http("POST", "/mesh/receive", *request)

    def send(self, to, body="hello", **tokens):
        return self.post(self.request(to, body, **tokens))


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE and process.num_threads() <= 1
    except psutil.NoSuchProcess:
        return True
