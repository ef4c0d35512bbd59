"""A Codex whose wake route has changed. No such release exists, so a mock stands in for it."""

import asyncio
import os
import tempfile

import pytest
from aiohttp import web

from antline.door.link import Link
from antline.hosts.codex.adapter import Codex
from antline.hosts.codex.app_server import connected
from antline.hosts.hooked.adapter import HostProcess
from tests.rigs.eventually import eventually


@pytest.fixture
async def changed_server():
    """Yields its socket, and the methods that it has refused."""
    refused = []
    known = {
        "initialize": {},
        "server/diagnostics": {"process": {"id": os.getpid()}},
        "thread/read": {"thread": {"status": {"type": "idle"}}},
    }

    async def serve(request):
        await (socket := web.WebSocketResponse()).prepare(request)
        async for message in socket:
            if (call := message.json())["method"] in known:
                await socket.send_json({"id": call["id"], "result": known[call["method"]]})
            elif "id" in call:
                refused.append(call["method"])
                await socket.send_json({"id": call["id"], "error": {"message": "unknown method"}})
        return socket

    app = web.Application()
    app.router.add_get("/", serve)
    await (runner := web.AppRunner(app)).setup()
    with tempfile.TemporaryDirectory() as folder:
        await web.UnixSite(runner, path := f"{folder}/codex.sock").start()
        yield path, refused
        await runner.cleanup()


async def test_a_prompt_blocks_though_a_call_beside_it_ends(site, changed_server):
    """The real Codex holds back the results of its own tools then, so it cannot show this."""
    site.agent("ada").start()
    async with (
        Link("codex", site.home) as link,
        connected(changed_server[0], os.getpid()) as server,
    ):
        process = HostProcess("", os.getpid(), 0, str(site.work), "", [], {}, {}, False)
        adapter = Codex(link, process, "ada", server)
        event, meta = (
            {"session_id": "t", "transcript_path": None, "turn_id": "1"},
            {"threadId": "t"},
        )
        await adapter.hook(event | {"name": "UserPromptSubmit"}, meta)
        watching = asyncio.create_task(adapter.watch_host())
        server.news.put_nowait(("t", "blocked"))
        await eventually(lambda: site.status("ada")["state"] == "blocked")
        await adapter.hook(event | {"name": "PostToolUse"}, meta)
        assert site.status("ada")["state"] == "blocked"
        server.news.put_nowait(None)
        await watching
        assert site.status("ada")["state"] == "busy"
        await adapter.close("t")


async def test_refused_wakes_are_bounded_and_the_mail_waits_for_a_prompt(site, changed_server):
    path, refused = changed_server
    site.agent("ada", wake=["lily"]).agent("lily").start()
    async with Link("codex", site.home) as link, connected(path, os.getpid()) as server:
        process = HostProcess("", os.getpid(), 0, str(site.work), "", [], {}, {}, False)
        adapter = Codex(link, process, "ada", server)
        event, meta = {"session_id": "t", "transcript_path": None}, {"threadId": "t"}
        await adapter.hook(event | {"name": ""}, meta)
        await asyncio.to_thread(site.send, "lily", "ada", "Knock.", "do")
        await eventually(lambda: not site.status("ada")["wakeable"])
        assert refused == ["turn/start"] * 3
        assert "was not woken" in site.send("lily", "ada", "Again.", "do")["detail"]
        assert site.inbox("ada") == ["Knock.", "Again."]

        output = await adapter.hook(event | {"name": "UserPromptSubmit", "turn_id": "1"}, meta)
        context = output["hookSpecificOutput"]["additionalContext"]
        assert "> Knock." in context
        assert "You are ada" in context
        assert "Codex refused turn/start (unknown method)" in output["systemMessage"]
        await adapter.close("t")
