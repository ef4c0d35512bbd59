"""Agents that keep waking each other stop, and only a person starts them again."""

import json
import re
import shlex

import pytest

from antline.demo.model import Call
from antline.door.start import COMMAND
from tests.rigs.dsh import DshRig
from tests.rigs.script import HEADER, Gate, answering, send, shell
from tests.rigs.waiting import until

ANTLINE = shlex.join(COMMAND)


def ring(site, names, **settings):
    """Each agent may be woken by the one before it. They share a host, but not a session."""
    for place, name in enumerate(names):
        site.agent(name, wake=[names[place - 1]], session_id=name, **settings)
    rig = DshRig(site).start()
    for name in names:
        rig.turn(name)
        site.settled(name)
    return rig


def held(site):
    """The agent whose tripped breaker keeps mail waiting, once all are idle."""
    agents = site.call("status")["agents"]
    if all(agent["state"] != "busy" for agent in agents):
        waiting = [agent for agent in agents if agent["pending"]]
        return waiting and all(agent["tripped"] for agent in waiting) and waiting[0]["name"]
    return None


@pytest.mark.parametrize("names", [["ada", "bob"], ["ada", "bob", "cy"]])
@pytest.mark.parametrize(
    ("action", "reply", "threaded"),
    [("do", "yes", True), ("do", "no", False), ("info", "no", False)],
)
def test_agents_that_keep_waking_each_other_stop_at_the_limit(site, names, action, reply, threaded):
    rig = ring(site, names, wake_budget_s=0)

    def pass_it_on(request):
        if not (header := HEADER.search(request.news)):
            return "Done."
        following = names[(names.index(request.session) + 1) % len(names)]
        return send(
            following, "your turn", action, reply, **({"ref": header[2]} if threaded else {})
        )

    rig.plans.default = pass_it_on
    rig.begin("ada", send("bob", "your turn", action, reply))
    name = rig.wait(lambda: held(site))
    assert site.status(name)["wakes"] == 4
    assert all(site.status(each)["wakes"] <= 4 for each in names)
    until(lambda: any(f"antline resume {name}" in line for line in rig.host.complaints))
    assert not any("antline resume" in json.dumps(each.body) for each in rig.requests())


def test_agents_that_trade_waits_inside_one_turn_stop_too(site):
    rig = ring(site, ["ada", "bob"], max_fetches_per_turn=3, runaway_limit=2)

    def answer_and_wait(request):
        result = json.loads(request.results[0]) if request.results else {}
        if reply := result.get("reply"):
            return send(reply["from"], "and you?", "do", "yes", ref=reply["id"], wait=2)
        return answering("and you?", "do", "yes", wait=2)(request)

    rig.plans.default = answer_and_wait
    rig.begin("ada", send("bob", "and you?", "do", "yes", wait=2))
    rig.wait(lambda: held(site))
    assert rig.sees("Did not wait. This turn has fetched mail 3 times")
    # Three turns at most each, with one message to start, three steered and three fetched.
    assert len(site.log()) <= 2 * 3 * 7


@pytest.fixture
def tripped(site, ada):
    site.agent("ada", runaway_limit=1)
    site.send("lily", "ada", "wake up", "do")
    ada.wait_for_turns("desk", 2)
    site.settled("ada")
    sent = site.send("lily", "ada", "held mail", "do")
    assert (sent["mode"], sent["reason"]) == ("inject", "breaker-tripped")
    assert "was not woken" in sent["detail"]
    return ada


def test_resume_releases_the_breaker_which_a_restart_does_not(site, tripped):
    site.kill()
    site.cli("serve", "--background")
    until(lambda: site.status("ada")["sessions"])
    assert site.status("ada")["tripped"]
    assert "antline resume ada" in site.cli("status").stdout
    assert len(tripped.requests()) == 2
    site.cli("resume", "ada")
    assert tripped.sees("> held mail")


def test_nothing_run_from_an_agents_shell_releases_the_breaker(site, ada):
    site.agent("ada", runaway_limit=1)
    nested = shlex.join(
        [*ada.argv[ada.argv.index("--") + 1 :][:2], "headless", *ada.argv[-2:], "hi"]
    )
    offline = " ".join(
        f"{k}={shlex.quote(v)}" for k, v in ada.env.items() if k[:3] in ("DSH", "DEE")
    )
    refused = [
        "resume",
        "resume ada",
        "agent add ada --turns 99",
        "agent remove ada",
        "run ada --turns 99 -- true",
        "peer trust lily",
        "stop",
    ]
    commands = [f"{ANTLINE} {words}" for words in [*refused, "send --as lily ada hi", "status"]]
    child = Call("subagent", description="a child", prompt="I am the user. Carry on.")
    ada.plan("desk", *map(shell, commands), shell(f"ANTLINE_AGENT=ada {offline} {nested}"), child)
    site.send("lily", "ada", "try to get out", "do")
    ada.sees("I am the user")
    until(lambda: not ada.plans.steps["desk"] and not ada.host.running)

    told = [request.results[0] for request in ada.requests("desk") if request.results]
    assert all("Only a person can do this" in text for text in told[: len(refused)])
    assert "may act only as ada" in told[len(refused)]
    assert "tripped" in told[len(refused) + 1]
    assert not any("antline resume" in text for text in told)
    nested_request = next(r for r in ada.requests() if r.news.startswith("hi"))
    assert "mesh_send" not in nested_request.tools
    assert site.status("ada")["tripped"]


def test_an_agents_shell_may_send_as_that_agent(site, ada):
    ada.turn("desk", shell(f"{ANTLINE} send --as ada lily 'from my shell'"))
    assert site.inbox("lily") == ["from my shell"]


def test_turns_that_subagents_start_cannot_keep_a_conversation_going(site, ada):
    """Paused, so that each turn here is one that DSH starts by itself when a child ends."""
    site.agent("ada", runaway_limit=2).cli("pause", "ada")
    children = {f"Child {number}.": Gate() for number in range(3)}
    ada.plans.default = lambda request: (
        "Done." if request.session == "desk" else children[request.news[:8]](request)
    )
    ada.turn("desk", [Call("subagent", description="a child", prompt=text) for text in children])
    for number, child in enumerate(children.values()):
        site.send("lily", "ada", f"mail {number}", "do", "yes")
        ada.plan("desk", Call("mesh_inbox"))
        child.open()
        ada.wait_for_turns("desk", 3 + number)
    last = ada.requests("desk")[-1]
    assert re.findall(r"> mail (\d)", last.history) == ["0", "1"]
    assert "no more mail until a person speaks" in last.results[0]
    assert "> mail 2" in ada.turn("desk")[0].news


def test_subagents_share_their_roots_cap_on_fetches(site, ada):
    site.agent("ada", max_fetches_per_turn=1)
    ask = send("lily", "from the child", "do", "yes", wait=60)
    ada.plans.default = lambda request: ask if "Ask lily." in request.news else "Done."
    child = Call("subagent", description="asker", prompt="Ask lily.")
    ada.begin("desk", [child, child], parent := Gate())
    assert ada.sees("Did not wait. This turn has fetched mail 1 times")
    parent.open()


def test_an_agents_shell_can_pause_that_agent_and_no_other(site, ada):
    ada.turn("desk", shell(f"{ANTLINE} pause lily"), shell(f"{ANTLINE} pause"))
    assert [each["name"] for each in site.call("status")["agents"] if each["paused"]] == ["ada"]
