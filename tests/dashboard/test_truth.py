"""What the page says is so, and stops saying when it no longer is."""

import sys
import time

import psutil
import pytest
from playwright.sync_api import expect

import antline
from tests.rigs import fleet
from tests.rigs.browser import button
from tests.rigs.by_hand import Host


def test_what_needs_the_person_comes_first_with_its_cause_and_its_fix(site, visit):
    site.agent("ada", team="shop").agent("lily", team="shop").agent("noor").start()
    ada, lily, noor = (Host(site, name) for name in ("ada", "lily", "noor"))
    ada.prompted()
    ada.ask("lily", "Run the tests.")
    lily.woken()
    lily.tell("usage", requests=[{"id": "1", "input_tokens": 12_000, "output_tokens": 300}])
    lily.idle("interrupted")
    ada.ask("me", "May I deploy?")
    noor.prompted()
    noor.facts(blocked=True)
    page = visit(site)
    needs = page.locator("main > :first-child .need")
    expect(needs.locator(".chip").first).to_have_text("question")
    expect(needs.filter(has_text="Run the tests.")).to_contain_text("stalled")
    expect(page.locator(".team")).to_have_text(["Team shop", "In no team"])
    expect(page.locator("#questions .need")).to_contain_text(["ada → lily, ", "ada → me, "])
    expect(page.locator("#tokens rect title")).to_contain_text("12,000 in, 300 out")
    expect(page.locator("#alerts")).to_contain_text("ada")

    button(needs.filter(has_text="noor has been blocked"), "Show its session").click()
    expect(page.locator(".agent.open dl")).to_contain_text("hand noor-desk")
    button(needs.filter(has_text="was stopped by a person"), "Resume lily").click()
    expect(page.locator("#needs")).not_to_contain_text("was stopped by a person")


@pytest.mark.skipif(sys.platform == "win32", reason="it freezes the node with SIGSTOP")
def test_a_frozen_node_is_not_live_and_does_not_act_later(office, visit):
    page, node = visit(office), psutil.Process(office.pid)
    node.suspend()
    try:
        button(page, "Pause all").click()
        expect(page.locator("#node")).to_contain_text("not live")
        expect(page.locator("#toast")).to_contain_text("it will not do this when it thaws")
    finally:
        node.resume()
    expect(page.locator("#toast")).to_contain_text("nothing was done")
    expect(page.locator("#connection")).to_be_empty()
    assert not office.status("ada")["paused"]


def test_every_workspace_and_trace_can_be_reached_and_told_apart(office, visit):
    folders = [office.folder / parent / "app" for parent in ("one", "two")]
    for folder, agent in zip(folders, ("ada", "lily"), strict=True):
        folder.mkdir(parents=True)
        office.work, work = folder, office.work
        host = Host(office, agent)
        host._run(
            host.session.tool("stigmergy_leave", {"key": "a.py", "title": "Mine", "claim": True})
        )
        office.work = work
    for number in range(110):
        office.tool("stigmergy_leave", key=f"note-{number}", title=f"Note {number}")

    def crowd_out():
        for number in range(70):
            (elsewhere := office.folder / f"elsewhere{number}").mkdir(exist_ok=True)
            office.call("tool", name="stigmergy_read", arguments={}, cwd=str(elsewhere))

    crowd_out()
    page = visit(office)
    claims = page.locator(".trace", has_text="held by")
    expect(claims.locator(".place")).to_have_text([str(each) for each in reversed(folders)])
    crowd_out()
    button(page, "Show more of the other 12").click()
    expect(page.locator(".trace")).to_have_count(112)
    page.get_by_label("Search the field").fill("note-109")
    expect(page.locator(".trace .title")).to_have_text(["Note 109"])


def test_findings_are_those_of_the_doctor_and_end_with_their_cause(office, visit):
    late = office.agent("lily", wake=["ada", "noorr"]).outsider("late")
    late.send("ada", at=time.time() - 1000)
    with antline.Client("ada", home=office.home.path):
        page = visit(office)
        needs = page.locator("#needs")
        expect(needs).to_contain_text("clock skew")
        expect(needs).to_contain_text("wake list names noorr")
        expect(needs).to_contain_text("until the script reads mail()")
        expect(page.locator(".agent .chip").first).to_have_text("cannot be woken")
    late.send("ada")
    expect(needs).not_to_contain_text("clock skew")
    office.outsider("noorr")  # Only a file changes, of which nobody tells the node.
    expect(needs).not_to_contain_text("noorr")


def test_the_fleets_nodes_are_listed_with_their_agents(new_site, visit):
    server = fleet.host(new_site().agent("ada"))
    laptop = fleet.join(new_site().agent("lily"), server, "laptop")
    fleet.acquainted(server, laptop)
    nodes = visit(server).locator("#fleet li")
    expect(nodes).to_contain_text(["laptop onlinelily", "server this nodeada"])
    laptop.stop()
    expect(nodes.first).to_contain_text("away")
