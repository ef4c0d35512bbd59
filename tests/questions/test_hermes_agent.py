"""Asking the real hermes-agent, which never shows its model our id."""

import re

from antline.demo.model import Call
from tests.rigs.by_hand import Host, fate
from tests.rigs.hermes_agent import HermesAgent

HINT = re.compile(r"\[Reply via mesh to (\w+) — action: (\w+), reply: (\w+)\]")


def script(request):
    """It follows the tool's description, unless it is told to copy the hint under the mail."""
    if "mesh_send" not in request.tools or not (hint := HINT.search(request.news)):
        return "Done."
    action, reply = (hint[2], hint[3]) if "Copy" in request.news else ("info", "no")
    return Call("mesh_send", agent=hint[1], message="42", action=action, reply=reply)


def test_its_answer_has_no_ref_and_still_ends_the_wait(site):
    site.agent("lead", wake=["hermes"]).start()
    hermes = HermesAgent(site).knows("lead").start(script)
    site.set("mesh", identity_dirs=[str(hermes.agents)])
    lead = Host(site, "lead")
    lead.prompted()
    for _ in range(2):
        result = lead.send("hermes", "What is the answer?", "do", "yes", wait=55)
        question = result["message_id"]
        assert (result["reply"]["body"], result["reply"]["ref"]) == ("42", question)
        assert fate(site, question) == "answered"
        assert not any(question in each.history + each.system for each in hermes.model.requests)

    # That asks for an answer itself, so it is none. The lead still need not sit out its wait.
    result = lead.send("hermes", "Copy the hint.", "do", "yes", wait=55)
    assert [result["mail"][key] for key in ("body", "action", "reply")] == ["42", "do", "yes"]
    assert fate(site, result["message_id"]) == "open"
