"""The real mesh-peer-registry server."""

import json
import sqlite3
import subprocess
import time
import urllib.error
import urllib.request
from contextlib import closing

from nacl.signing import SigningKey

from antline.demo.dsh import scrubbed_environment
from antline.hosts.launch import find_program
from antline.mesh.keys import public_pem, sign
from antline.mesh.registry import canonical
from tests.rigs.waiting import free_port, is_listening, until


class RegistryServer:
    def __init__(self, site, *, insecure=True, options=()):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.store = site.folder / f"registry-{self.port}.sqlite"
        env = scrubbed_environment(site.folder / "registry")
        env |= {"MESH_REGISTRY_ALLOW_INSECURE": str(int(insecure))}
        options = ["--reaper-interval", "0.1", *options]
        program = find_program("mesh-peer-registry")
        command = [program, "--port", str(self.port), "--store", self.store, *options]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self.process = subprocess.Popen(command, env=env, **quiet)
        site.cleanups.append(self.kill)
        until(lambda: is_listening(self.port))

    def kill(self):
        self.process.kill()
        self.process.wait()

    def publish(self, name, url="http://127.0.0.1:9/mesh/receive", key=None, **more):
        """Write a row as anyone can, and return its key."""
        key = key or SigningKey.generate()
        row = canonical(
            {"name": name, "url": url, "public_key": public_pem(bytes(key.verify_key)), **more}
        )
        self._open(
            urllib.request.Request(
                f"{self.url}/register", row, {"X-Mesh-Signature": sign(key, row)}
            )
        )
        return key

    def fill(self, number):
        """Many rows at once, straight into its database."""
        keys = (public_pem(bytes(SigningKey.generate().verify_key)) for _ in range(number))
        rows = [
            (f"peer-{n:05}", "http://127.0.0.1:9/", key, time.time()) for n, key in enumerate(keys)
        ]
        self.sql(
            "INSERT INTO peers (name, url, public_key, last_seen) VALUES (?, ?, ?, ?)",
            rows,
        )

    def sql(self, statement, rows=((),)):
        with closing(sqlite3.connect(self.store)) as database, database:
            database.executemany(statement, rows)

    def row(self, name):
        try:
            return self._open(f"{self.url}/peers/{name}")
        except urllib.error.HTTPError:
            return None

    def _open(self, request):
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
            return json.load(response)
