"""What a person does from the page."""

import re

import pytest
from playwright.sync_api import expect

from antline import configure
from tests.rigs.browser import button, write
from tests.rigs.by_hand import Host, fate
from tests.rigs.hosts import HOSTS
from tests.rigs.mock_peer import MockPeer
from tests.rigs.script import answering
from tests.rigs.waiting import until


@pytest.mark.parametrize("host", ["dsh", "claude", "codex"])
def test_a_task_and_an_answer_from_the_page_reach_a_real_agent(site, visit, host):
    ada = HOSTS[host](site.agent("ada").start(), "ada").start()
    ada.turn()
    until(lambda: site.status("ada")["wakeable"])
    site.settled("ada")
    ada.plans.default = answering("Which branch?", reply="yes")
    page = visit(site)
    button(page, "Send a message").click()
    page.get_by_label("To", exact=True).fill("ada")
    write(page, "Ship it.")
    question = page.locator("#needs li", has_text="Which branch?")
    expect(question).to_be_visible()
    site.settled("ada")

    ada.plans.default = answering("Shipped.")
    button(question, "Answer ada").click()
    write(page, "The main one.")
    expect(page.locator("#needs")).to_contain_text("Shipped.")
    assert "from your user" in ada.sees("> The main one.").news
    expect(question).to_have_count(0)


def test_a_click_never_clears_a_trace_that_slid_under_the_pointer(office, visit):
    office.tool("stigmergy_leave", key="old", title="Old")
    page = visit(office)
    button(page, "Clear old").click()
    office.tool("stigmergy_leave", key="new", title="New")
    expect(page.locator(".trace .title")).to_have_text(["New", "Old"])
    page.mouse.down()
    page.mouse.up()
    expect(page.locator("#toast")).to_contain_text("nothing was done")
    button(page, "Clear old").dblclick()
    assert len(office.tool("stigmergy_read")["traces"]) == 2
    button(page, "Clear for good old").click()
    expect(page.locator(".trace .title")).to_have_text(["New"])


def test_a_renewed_claim_can_be_broken_but_only_by_two_clicks_on_that_claim(office, visit):
    def claim(agent):
        office.tool("stigmergy_leave", agent, key="db.py", title="Mine", claim=True, ttl_minutes=30)

    claim("ada")
    page = visit(office)
    expect(page.locator(".trace")).to_have_text([re.compile("db.py held by ada.*30 min left")])
    button(page, "Clear db.py").click()
    page.locator("h1").click()
    button(page, "Clear db.py").click()
    expect(button(page, "Break the claim db.py")).to_be_visible()
    office.tool("stigmergy_clear", "ada", key="db.py")
    claim("lily")
    expect(page.locator(".trace")).to_contain_text("held by lily")
    button(page, "Clear db.py").click()
    claim("lily")
    button(page, "Break the claim db.py").click()
    expect(page.locator("#field")).to_contain_text("No traces")
    assert not office.tool("stigmergy_read")["traces"]


def test_a_follow_up_is_the_persons_own_wakes_the_agent_and_answers_nothing(office, visit):
    ada = Host(office, "ada")
    task = office.send("me", "ada", "Fix it.", "do", "yes")["message_id"]
    ada.woken()
    ada.idle("interrupted")
    page = visit(office)
    page.locator(".summary", has_text="Fix it.").click()
    button(page.locator(".conversation"), "Follow up with ada").click()
    write(page, "And test it.")
    assert "And test it." in ada.woken()
    (sent,) = [each for each in office.log() if each["body"] == "And test it."]
    assert (sent["from"], sent["to"], sent["ref"]) == ("me", "ada", task)
    assert fate(office, task) != "answered"


def test_mail_that_woke_nobody_names_its_fix_and_the_answer_follows_the_open_thread(office, visit):
    lily = Host(office.agent("gone", offline="keep").agent("eve"), "lily")
    said = {"status": "ok", "mode": "inject", "reason": "not-in-wake-list"}
    office.outsider("far", MockPeer(office, (200, said)).url)
    office.send("ada", "lily", "First note")
    lily.woken()
    lily.idle()
    office.send("ada", "gone", "To the removed")
    configure.remove_agent(office.home, "gone")
    office.send("eve", "lily", "From a stranger", "do")
    office.send("ada", "lily", "Second note")
    office.send("ada", "far", "To another node", "do")
    page = visit(office)
    for body, fix in {
        "To the removed": "antline agent add gone",
        "From a stranger": "antline agent add lily --wake ada --wake eve",
        "Second note": "wake_budget_s",
        "To another node": "On far's node: Its owner can add ada",
    }.items():
        page.locator(".summary", has_text=body).click()
        expect(page.locator(".fix")).to_contain_text(fix)
        expect(page.locator(".answer").nth(1)).to_contain_text(fix)


def test_each_draft_outlives_new_mail_and_other_forms(office, visit):
    asked = [office.send("ada", "me", text, "do", "yes") for text in ("Deploy?", "Delete it all?")]
    page = visit(office)

    def answer(question):
        button(page.locator("#needs li", has_text=question), "Answer ada").click()
        return page.locator("textarea")

    answer("Deploy?").fill("Yes.")
    office.send("ada", "me", "Well?", ref=asked[0]["message_id"])
    expect(page.locator("#needs")).to_contain_text("Well?")
    expect(page.locator("textarea")).to_have_value("Yes.")
    page.keyboard.press("Escape")
    expect(answer("Delete it all?")).to_have_value("")
    button(page, "Close").click()
    expect(answer("Deploy?")).to_have_value("Yes.")
    button(page, "Send").click()
    until(lambda: fate(office, asked[0]["message_id"]) == "answered")
    expect(page.locator("#needs")).not_to_contain_text("Deploy?")

    button(page, f"Dismiss {office.log()[2]['id']}").click()
    expect(page.locator("#needs")).not_to_contain_text("Well?")
    button(page, f"Decline {asked[1]['message_id']}").click()
    button(page, f"Yes, close it {asked[1]['message_id']}").click()
    expect(page.locator("#needs")).not_to_contain_text("Delete it all?")
    assert fate(office, asked[1]["message_id"]) == "cancelled"


def test_a_slow_send_reports_after_its_form_closes_and_spares_the_next_draft(office, visit):
    page, held = visit(office), []
    page.route("**/api/send_message", lambda route: held.append(route))
    button(page, "Send a message").click()
    page.get_by_label("To", exact=True).fill("lily")
    write(page, "Slow")
    button(page, "Close").click()
    expect(page.locator("#toast")).to_contain_text("Still sending to lily")
    button(page, "Send a message").click()
    page.locator("textarea").fill("Next")
    until(lambda: page.title() and held)[0].continue_()  # Handlers run only during a call.
    expect(page.locator("#needs li", has_text="not sent")).to_contain_text("Slow")
    expect(page.locator("#toast")).to_contain_text("To lily: ")
    expect(page.locator("textarea")).to_have_value("Next")


def test_pause_all_covers_new_agents_and_ending_it_releases_no_breaker(site, visit):
    ada = Host(site.agent("ada", wake=["lily"], runaway_limit=1).agent("lily").start(), "ada")
    site.send("lily", "ada", "Go.", "do")
    ada.woken()
    page = visit(site)
    button(page, "Pause all").press("Enter")
    row = page.locator(".agent").first
    expect(row.locator(".chip")).to_have_text(["tripped", "paused", "in a turn"])
    page.keyboard.press("Enter")
    with configure.editing(site.home) as document:
        document["agents"] |= {f"new{number}": {"wake": []} for number in range(11)}
    expect(page.locator(".agent", has_text="paused")).to_have_count(13)

    names = page.locator(".who strong").all_text_contents()
    button(page, "Unpause new10").press("Enter")
    expect(button(page, "Pause new10")).to_be_focused()
    assert page.locator(".who strong").all_text_contents() == names
    button(page, "Unpause all").click()
    expect(page.locator(".agent", has_text="paused")).to_have_count(0)
    assert site.status("ada")["tripped"] and not site.agent("last").status("last")["paused"]


def test_a_pause_of_all_outlives_the_node_and_so_does_one_agents_release(office):
    office.call("pause")
    office.call("resume", agent="lily")
    office.kill()
    office.agent("noor").start()
    paused = {each["name"]: each["paused"] for each in office.call("status")["agents"]}
    assert paused == {"ada": True, "lily": False, "noor": True}
