"""What is particular to Codex, in its real terminal UI."""

import subprocess

import pytest

from antline.demo.model import Call
from antline.tools import FIELD_PROMPT, TOOLS
from tests.rigs.codex import CodexRig, DefaultModelRig
from tests.rigs.script import Gate, another_step, send
from tests.rigs.terminal import SUBAGENT
from tests.rigs.waiting import until


@pytest.fixture(autouse=True)
def agents(site):
    site.agent("ada", wake=["lily"]).agent("lily", offline="keep").start()


def test_two_sessions_of_the_shared_server_in_one_folder_get_only_their_own_mail(site):
    first = CodexRig(site)
    first.env["ANTLINE_AGENT"] = "lily"  # The server inherits it, and must not pass it on.
    threads = {}
    for name, terminal in (("ada", first), ("bob", CodexRig(site, env=first.env))):
        terminal.start()
        (session,) = until(lambda: site.call("status")["other_sessions"])
        site.agent(name, session_id=session["id"], wake=["lily"])
        threads[name] = session["id"]
    assert site.status("lily")["state"] == "offline"
    for name in threads:
        site.send("lily", name, f"For {name}.", "do")
    for name, thread in threads.items():
        assert first.sees(f"> For {name}.").body["about"]["thread_id"] == thread
        site.settled(name)
    assert [request.history.count("> For ") for request in first.requests()] == [1, 1]


def test_without_an_app_server_mail_stays_pending_and_everyone_is_told(site):
    ada = without_an_app_server(site)
    ada.start().turn()
    site.settled("ada")
    sent = site.send("lily", "ada", "Knock.", "do")
    assert sent["mode"] == "inject"
    assert "cannot be woken" in sent["detail"]
    assert "without an app-server" in site.cli("status").stdout
    assert (site.inbox("ada"), len(ada.requests())) == (["Knock."], 1)
    assert "> Knock." in ada.turn()[0].news
    site.settled("ada")


def test_a_goal_that_the_model_sets_itself_does_not_release_the_breaker(site):
    ada = CodexRig(site, "ada").start()
    site.agent("ada", runaway_limit=1)
    ada.model.check = lambda body: None  # Codex itself goes on with a result that has no call.
    ada.plan(Call("goals.create_goal", objective="Keep going"), "Paused.")
    ada.plan(Call("goals.update_goal", status="complete"), "Finished.")
    site.send("lily", "ada", "Work.", "do")
    ada.shows("Finished.")
    site.settled("ada")
    assert len({request.body["about"]["turn_id"] for request in ada.requests()}) == 2
    assert site.status("ada")["tripped"]


def test_a_prompt_from_codex_exec_does_not_release_the_breaker(site):
    ada = CodexRig(site, "ada").start()
    site.agent("ada", runaway_limit=1).send("lily", "ada", "Work.", "do")
    site.settled("ada")
    ada.plan(send("lily", "From a script."))
    command = ada.command(*ada.one_shot, "Go on.")
    subprocess.run(command, env=ada.env, cwd=ada.cwd, input=b"", check=True, timeout=90)
    assert site.inbox("lily") == ["From a script."]
    assert site.status("ada")["tripped"]


def test_a_turn_that_fails_still_ends(site):
    ada = CodexRig(site, "ada").start()
    ada.plans.default = ada.model.refusal
    site.send("lily", "ada", "Try.", "do")
    ada.shows("No credit")
    site.settled("ada")
    assert site.status("ada")["wakes"] == 1
    ada.plans.default = "Done."
    site.send("lily", "ada", "Try again.", "do")
    assert ada.sees("> Try again.").history.count("> Try.") == 1


def test_mail_that_arrives_during_a_compaction_wakes_the_agent_after_it(site):
    ada = CodexRig(site, "ada").start()
    ada.turn()
    gate = ada.model.hold_errands()
    ada.enter("/compact")
    gate.wait()
    site.send("lily", "ada", "Meanwhile.", "do")
    until(lambda: site.status("ada")["state"] == "busy")
    gate.open()
    assert "A summary." in ada.sees("> Meanwhile.").history
    site.settled("ada")


def test_mail_goes_to_the_main_thread_and_not_to_a_side_conversation(site):
    ada = CodexRig(site, "ada").start()
    main = ada.turn()[0].body["about"]["thread_id"]
    ada.enter("/side A quick question.")
    assert ada.sees("A quick question.").body["about"]["thread_id"] != main
    ada.rest()
    site.send("lily", "ada", "Knock.", "do")
    assert ada.sees("> Knock.").body["about"]["thread_id"] == main


def test_a_stalled_app_server_is_given_the_mail_once(site):
    ada = CodexRig(site, "ada").start()
    ada.turn()
    site.settled("ada")
    servers = [each for each in ada.processes() if "app-server" in each.cmdline()]
    assert servers
    for server in servers:
        server.suspend()
    try:
        site.send("lily", "ada", "Deploy.", "do")
        until(lambda: not site.status("ada")["wakeable"], timeout=60)
    finally:
        for server in servers:
            server.resume()
    ada.sees("> Deploy.")
    site.settled("ada")
    assert ada.turn()[0].history.count("> Deploy.") == 1
    assert site.status("ada")["wakes"] == 1


@pytest.mark.parametrize("rig", [CodexRig, DefaultModelRig], ids=["unknown", "default"])
def test_a_woken_model_has_the_tools_and_a_steer_follows_the_results_of_parallel_calls(site, rig):
    ada = rig(site, "ada", arguments=rig.unconfined).start()
    ada.plan(gate := Gate([another_step(), ada.shell("echo one"), ada.shell("echo two")]))
    site.send("lily", "ada", "Wake up.", "do")
    gate.wait()
    woken = ada.sees("> Wake up.")
    assert set(TOOLS) <= set(woken.tools)
    assert FIELD_PROMPT in woken.system
    site.send("lily", "ada", "Stop that.", "do")
    gate.open()
    assert len(ada.sees("> Stop that.").results) == 3
    site.settled("ada")
    assert len(ada.requests()) == 2


def test_a_script_of_the_default_model_cannot_take_mail_that_the_model_never_sees(site):
    ada = DefaultModelRig(site, "ada").start()
    ada.begin(gate := Gate(Call("exec", script="await tools.mcp__antline__mesh_inbox({})")))
    gate.wait()
    site.send("lily", "ada", "When you can.", "info", "yes")
    gate.open()
    assert ada.sees("> When you can.")


def test_a_subagent_of_the_default_model_gets_the_field_with_a_result_of_our_tools(site):
    site.cli("trace", "leave", "db", "The schema is frozen")
    ada = DefaultModelRig(site, "ada", arguments=CodexRig.unconfined).start()
    ada.plan(ada.shell("true"), another_step(), session=SUBAGENT)
    ada.begin(ada.delegate("Look around."))
    assert "The schema is frozen" in ada.sees("The schema is frozen", SUBAGENT).results[0]


def without_an_app_server(site):
    ada = CodexRig(site, arguments=["--no-daemon", *CodexRig.unconfined])
    ada.env["ANTLINE_AGENT"] = "ada"
    return ada


def steer(ada, site, step):
    """Run a turn of one step, during which a steer arrives. Returns the request after it."""
    ada.begin(gate := Gate(step))
    gate.wait()
    site.send("lily", "ada", "Stop that.", "do")
    asked = len(ada.requests())
    gate.open()
    until(lambda: len(ada.requests()) > asked and site.status("ada")["state"] == "idle")
    return ada.requests()[asked]


def test_without_an_app_server_a_steer_comes_with_a_result_of_our_tools_or_stays_pending(site):
    ada = without_an_app_server(site).start()
    assert "> Stop that." in steer(ada, site, another_step()).results[0]
    site.settled("ada")
    assert "> Stop that." not in steer(ada, site, ada.shell("true")).news
    assert site.inbox("ada") == ["Stop that."]
    assert ada.turn()[0].history.count("> Stop that.") == 2
    site.settled("ada")


def test_without_an_app_server_openai_gets_a_steer_after_any_tool(site):
    ada = without_an_app_server(site)
    ada.model.check = lambda body: None  # OpenAI takes text between a call and its result.
    ada.use_provider_openai()
    assert "> Stop that." in steer(ada.start(), site, ada.shell("true")).news
    site.settled("ada")
