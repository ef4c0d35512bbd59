"""A host reduced to the field: its sessions step and call tools over a real adapter's link."""

import asyncio
import json
import os
import subprocess
import threading

from antline.door.link import Link
from antline.door.session import Session
from antline.field.trace import from_record
from tests.rigs.waiting import program, until


class BareHost:
    """Runs in a thread, so that tests need not be async."""

    def __init__(self, site):
        self.site = site
        self.link = Link("bare", site.home)
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self.run(self.link.__aenter__())
        site.cleanups.append(self.end)

    def run(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result(60)

    def end(self):
        """Hang up with no goodbye, as a host that was killed does."""
        if not self._loop.is_closed():
            self.run(self.link.__aexit__())
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    def session(self, name, cwd=None, **facts):
        facts = {"cwd": str(cwd or self.site.work), "label": name, **facts}
        session = Session(self.link, name, **facts)
        self.run(session.open())
        return Worker(self, session)


class Worker:
    def __init__(self, host, session):
        self.host = host
        self.session = session

    def step(self):
        """The field text of its next step."""
        until(lambda: self.host.link.connected)
        context = self.host.run(self.session.step())
        self.host.run(self.session.shown(context))
        return context.field

    def sees(self, text):
        """Step until it is told `text`, and return that step's whole text."""
        return until(lambda: text in (told := self.step()) and told)

    def idle(self):
        self.host.run(self.session.idle())

    def close(self):
        self.host.run(self.session.close())

    def tool(self, name, **arguments):
        return self.host.run(self.session.tool(f"stigmergy_{name}", arguments))

    def leave(self, key, title="A fact", **more):
        return self.tool("leave", key=key, title=title, **more).text

    def claim(self, key, title="Mine", **more):
        return self.leave(key, title, claim=True, **more)

    def may_edit(self, *paths):
        """The refusal, if there is one."""
        asking = self.host.link.call("may_edit", session=self.session.id, paths=[*map(str, paths)])
        return self.host.run(asking)["refusal"]

    def clear(self, key, **more):
        return self.tool("clear", key=key, **more).text


def traces(site, *keys):
    """What `antline trace read --json` gives, by key."""
    return {each["key"]: each for each in site.tool("stigmergy_read", keys=keys)["traces"]}


def record(key="k", **fields):
    """A trace as dsh-stigmergy writes it."""
    return {
        "key": key,
        "title": f"About {key}",
        "detail": "",
        "kind": "note",
        "author": "a1b2c3",
        "role": "root",
        "from": "session-a1b2c3",
        "createdAt": 1000,
        "updatedAt": 1000,
        "rev": 1,
        "expiresAt": None,
        **fields,
    }


def put_line(key="k", **fields):
    line = {"v": 1, "op": "put", "trace": record(key, **fields)}
    return json.dumps(line, separators=(",", ":"), ensure_ascii=False).encode() + b"\n"


def trace(key="k", **fields):
    return from_record(record(key, **fields))


def git(cwd, *arguments):
    unconfigured = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    who = "-c", "user.name=test", "-c", "user.email=test@localhost"
    command = [program("git"), *who, *arguments]
    return subprocess.check_output(command, cwd=cwd, env=unconfigured, text=True)


def repository(folder):
    folder.mkdir(exist_ok=True)
    git(folder, "init", "-q")
    git(folder, "commit", "--allow-empty", "-m", "Start")
    return folder
