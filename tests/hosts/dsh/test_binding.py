"""Which agent a session is, under each of DSH's profiles."""

import json
import os
import subprocess
from unittest import mock

import pytest
from deepseek_harness import DeepSeekHarness

from antline.demo.model import Call
from tests.rigs.dsh import DshRig
from tests.rigs.script import Gate, another_step, send
from tests.rigs.waiting import free_port, until


def test_sessions_bind_by_session_id_before_workspace(site):
    site.agent("ada", session_id="pinned").agent("bob", workspace=str(site.work))
    host = DshRig(site).start()
    assert "You are ada" in host.turn("pinned")[0].system
    assert "You are bob" in host.turn("any")[0].system


def test_antline_agent_comes_before_every_other_rule(site):
    site.agent("ada", session_id="pinned").agent("bob")
    host = DshRig(site, env={"ANTLINE_AGENT": "Bob"}).start()
    assert "You are bob" in host.turn("pinned")[0].system


def test_a_session_with_no_agent_has_the_field_but_not_the_mesh(site):
    site.agent("ada", workspace=str(site.work)).agent("bob", workspace=str(site.work))
    host = DshRig(site).start()
    first, refused = host.turn("desk", send("ada", "hello"))
    assert "stigmergy_leave" in first.tools
    assert not [tool for tool in first.tools if tool.startswith("mesh_")]
    assert '"status":"not-configured"' in refused.results[0]
    assert "ada and bob match its workspace equally" in refused.results[0]
    site.cli("agent", "remove", "bob")
    assert "mesh_send" in host.turn("desk")[0].tools


def test_the_web_profile_binds_by_preset_and_follows_a_switch(site):
    site.agent("ada", preset="minimal", wake=["lily"]).agent("lily")
    host = DshRig(site, profile="web")
    host.start_web()
    host.press("create", sessionId="tab", cwd=str(site.work))
    assert site.status("ada")["state"] == "offline"
    host.press("preset", sessionId="tab", preset="minimal")
    site.settled("ada")
    site.send("lily", "ada", "hello", "do")
    assert "mesh_send" in host.sees("> hello", "tab").tools
    site.settled("ada")
    assert site.status("ada")["turns"] == 1
    host.press("prompt", sessionId="tab", text="A person here.")
    host.sees("A person here.")
    assert site.status("ada")["turns"] == 0


def test_an_empty_session_that_the_page_opens_takes_no_mail_from_a_conversation(site):
    host = DshRig(site.agent("ada", wake=["lily"]).agent("lily"), "ada", profile="web")
    host.start_web()
    for session in ("first", "second"):
        host.press("create", sessionId=session, cwd=str(site.work))
    for session in ("first", "second"):
        host.press("prompt", sessionId=session, text=f"Hello, {session}.")
        host.sees(f"Hello, {session}.")
        site.settled("ada")
        site.send("lily", "ada", f"After {session}.", "do")
        assert host.sees(f"> After {session}.").session == session


@pytest.fixture
def remembered(site):
    """A web host that has ended, and whose session "pinned" holds a conversation."""
    host = DshRig(site.agent("ada", wake=["lily"]).agent("lily"), profile="web")
    web = host.start_web()
    host.press("create", sessionId="pinned", cwd=str(site.work))
    host.press("prompt", sessionId="pinned", text="Remember the milk.")
    host.sees("Remember the milk.")
    until(lambda: not site.call("status")["other_sessions"][0]["busy"])
    web.stop()
    return host


@pytest.mark.parametrize("pinned", ["before it starts", "while it runs"])
def test_the_web_profile_resumes_a_pinned_session(site, remembered, pinned):
    steps = [lambda: site.agent("ada", session_id="pinned"), remembered.start_web]
    for step in steps if pinned == "before it starts" else reversed(steps):
        step()
    site.settled("ada")
    site.send("lily", "ada", "hello", "do")
    assert "Remember the milk." in remembered.sees("> hello", "pinned").history


def test_a_host_that_is_one_agent_leaves_anothers_pinned_session_alone(site, remembered):
    site.agent("lily", session_id="pinned")
    remembered.env["ANTLINE_AGENT"] = "ada"
    remembered.start_web()
    remembered.press("create", sessionId="own", cwd=str(site.work))
    remembered.press("prompt", sessionId="own", text="Hello.")
    remembered.sees("Hello.")
    assert [session["id"] for session in site.status("ada")["sessions"]] == ["own"]


def test_the_headless_profile_is_steered_never_woken_and_exits(site):
    site.agent("ada", wake=["lily"]).agent("lily")
    host = DshRig(site, "ada", profile="headless")
    answers = [working := Gate(another_step()), final := Gate("The answer.")]
    host.plans.default = lambda request: answers.pop(0)(request)
    # The launcher takes a profile's name as its first word too.
    argv = [word for word in host.argv if word != "--profile"]
    with subprocess.Popen(
        [*argv, "Do it."], env=host.env, cwd=site.work, stdout=subprocess.PIPE
    ) as dsh:
        site.cleanups.append(dsh.kill)
        working.wait()
        assert site.send("lily", "ada", "in time", "do")["mode"] == "steer"
        working.open()
        final.wait()
        assert site.send("lily", "ada", "too late", reply="yes")["reason"] == "cannot-wake"
        final.open()
        assert dsh.communicate(timeout=30)[0].strip() == b"The answer."
    assert host.sees("> in time")
    assert site.inbox("ada") == ["too late"]


@pytest.mark.parametrize("profile", ["sdk", "sdk-minimal"])
def test_the_official_sdk_gets_antline_through_connect(site, profile):
    site.agent("ada").agent("lily", offline="keep")
    host = DshRig(site, env={"ANTLINE_AGENT": "ada"})
    host.plan("desk", send("lily", "hello"), "Sent.")
    options = {"cwd": str(site.work), "profile": profile, "patches": (host.argv[-1],)}
    with mock.patch.dict(os.environ, host.env, clear=True), DeepSeekHarness(**options) as sdk:
        assert sdk.run("Greet lily.", session_id="desk").final_response == "Sent."
    assert site.inbox("lily") == ["hello"]


def test_run_on_a_connected_host_loads_one_adapter_and_needs_no_proxy(site):
    dead_proxy = f"http://127.0.0.1:{free_port()}"
    host = DshRig(site, "ada", env={"HTTP_PROXY": dead_proxy, "http_proxy": dead_proxy})
    site.cli("connect", "dsh", env=host.env)
    listed = host.start().turn("desk", Call("mesh_list"))[1].results[0]
    assert json.loads(listed)["count"] == 0
    assert len(site.status("ada")["sessions"]) == 1
    assert host.host.complaints == []
