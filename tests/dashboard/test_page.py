"""The dashboard in a real Chromium."""

import re
import signal
import subprocess
import sys

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

from antline.demo.play import ANSWER, FINDING, QUESTION
from antline.door.start import COMMAND
from tests.rigs.dsh import DshRig
from tests.rigs.script import answering, send
from tests.rigs.waiting import until

MARKUP = '<img src=x onerror="alert(1)"><b id="bold">hi</b>&amp;</p>'


@pytest.fixture
def office(site):
    return site.agent("ada", wake=["lily"], offline="keep").agent("lily", wake=["ada"]).start()


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


@pytest.mark.skipif(sys.platform == "win32", reason="it ends the demo with SIGINT")
def test_the_page_shows_the_demo_as_it_happens_without_a_reload(site, page):
    command = [*COMMAND, "demo", "--dashboard", "--no-open"]
    demo = subprocess.Popen(
        command,
        env=site.env,
        stdout=subprocess.PIPE,
        encoding="utf-8",
        # Tests that a shell runs in the background would pass on its deafness to Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    site.cleanups.append(lambda: (demo.terminate(), demo.wait()))
    loads = []
    page.on("load", loads.append)
    page.goto(next(line for line in demo.stdout if line.startswith("http")).strip())

    expect(page.locator(".list")).to_contain_text(QUESTION)
    expect(page.locator("#field")).to_contain_text(FINDING)
    page.locator(".summary", has_text=QUESTION).click()
    question, answer = page.locator(".message").first, page.locator(".message").nth(1)
    expect(answer).to_contain_text(ANSWER)
    expect(question.locator(".verdict")).to_have_text(
        "answeredfollowupThe recipient was idle, so it starts a turn."
    )
    expect(page.locator(".line title", has_text="lily → ada")).to_have_count(1)

    # The breaker may trip first, and then takes the place of ada's own button.
    button(page, "Pause all").click()
    expect(page.locator("#answers")).to_contain_text(
        re.compile("1 message from lily: .*(paused|breaker)")
    )
    assert len(loads) == 1
    demo.send_signal(signal.SIGINT)
    assert "Everything is stopped and removed." in demo.communicate()[0]
    assert demo.returncode == 0
    assert not list((site.folder / "user" / "tmp").glob("antline-demo-*"))


def test_the_pause_button_stops_a_running_ping_pong_and_resume_starts_it_again(site, visit):
    site.agent("ada", wake=["lily"], runaway_limit=10**6)
    site.agent("lily", wake=["ada"], runaway_limit=10**6)
    rigs = ada, lily = DshRig(site, "ada").start(), DshRig(site, "lily").start()
    ada.turn("a")
    page = visit(site)
    ada.plans.default = lily.plans.default = answering("Again!", reply="yes")
    lily.begin("l", send("ada", "Ping", reply="yes"))
    expect(page.locator(".message").nth(4)).to_be_attached()

    button(page, "Pause all").click()
    expect(page.locator("#answers")).to_contain_text("the recipient is paused")

    def at_rest():
        agents = site.call("status")["agents"]
        return all(a["state"] == "idle" for a in agents) and any(a["waiting"] for a in agents)

    until(at_rest)
    spent, sent = sum(len(rig.requests()) for rig in rigs), len(site.log())
    page.reload()  # Time enough for many more turns, had they gone on.
    expect(page.locator(".verdict").last).to_have_text("pendinginjectThe recipient is paused.")
    assert (sum(len(rig.requests()) for rig in rigs), len(site.log())) == (spent, sent)

    button(page, "Resume all").click()
    until(lambda: len(site.log()) > sent + 2)


def test_a_tripped_breaker_and_its_cost_are_named_and_resume_releases_it(site, visit):
    site.agent("ada", wake=["lily"], runaway_limit=1).agent("lily")
    DshRig(site, "ada").start().turn("a")
    site.send("lily", "ada", "first", "do")
    site.settled("ada")
    site.send("lily", "ada", "second", "do")
    page = visit(site)
    expect(page.locator(".answer strong")).to_have_text(
        ["1 arrived 1 waiting", "ada: breaker tripped", re.compile(r"ada: 1 wake, \d+\sB")]
    )
    button(page, "Resume ada").click()
    expect(page.locator(".answer strong").first).to_have_text("2 arrived")


def test_after_a_restart_the_page_says_how_to_reopen_it_and_that_works(office, visit, page):
    office.send("lily", "ada", "before the restart")
    visit(office)
    office.kill()
    office.start()
    expect(page.locator("#connection")).to_contain_text("Run antline dashboard to open a new one")
    expect(page.locator("#node")).to_contain_text("not live")
    page.goto(office.json("dashboard")["url"])
    expect(page.locator(".body")).to_have_text("before the restart")


def test_the_page_recovers_by_itself_from_a_lost_request(office, visit):
    page = visit(office)
    page.route("**/api/overview", lambda route: route.abort())
    office.send("lily", "ada", "meanwhile")
    expect(page.locator("#node")).to_contain_text("not live")
    page.unroute("**/api/overview")
    expect(page.locator(".body")).to_have_text("meanwhile")
    expect(page.locator("#connection")).to_be_empty()


def test_markup_in_a_message_title_key_or_description_shows_as_text(office, visit):
    eve = office.outsider("eve")
    office.knows(
        replace(office.peer("eve"), public_key=bytes(eve.key.verify_key), description=MARKUP)
    )
    eve.send("ada", MARKUP)
    office.tool("stigmergy_leave", key=MARKUP, title=MARKUP, detail=MARKUP, author="<b id=bold>")
    page = visit(office)
    page.locator(".dot", has_text="eve").click()
    for place in (".body", ".preview", ".trace .title", ".trace code", ".trace .detail"):
        expect(page.locator(place)).to_have_text(MARKUP)
    expect(page.locator(".agent dd").first).to_have_text(MARKUP)
    page.locator(".trace button").click()
    expect(page.locator("#toast")).to_have_text(f"Cleared {MARKUP}.")
    expect(page.locator("#bold, img[src=x]")).to_have_count(0)
    with pytest.raises(Exception, match="TrustedHTML"):
        page.evaluate("() => { document.body.innerHTML = '<b>' }")


def test_a_person_sends_a_message_with_the_keyboard_alone(office, visit):
    page = visit(office)
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    page.keyboard.type("lily")
    page.keyboard.press("Tab")
    page.keyboard.type("Are you there?")
    page.keyboard.press("Control+Enter")
    expect(page.locator(".failure")).to_have_text("Not delivered: lily has no live session.")
    office.agent("lily", offline="keep")
    page.keyboard.press("Control+Enter")  # The draft is still there.
    expect(page.locator("#toast")).to_contain_text("The message is stored")
    assert office.inbox("lily") == ["Are you there?"]

    button(page, "Reply as lily").press("Enter")
    page.keyboard.type("Yes.")
    page.keyboard.press("Control+Enter")
    expect(page.locator(".body")).to_have_text(["Are you there?", "Yes."])
    assert office.log()[-1]["ref"] == office.log()[-2]["id"]


def test_focus_stays_where_it_is_while_the_page_changes(office, visit):
    page = visit(office)
    button(page, "Pause lily").press("Enter")  # Its row moves to the top.
    expect(page.locator(".agent").first).to_contain_text("paused")
    office.send("lily", "ada", "news")
    expect(page.locator(".body")).to_have_text("news")
    expect(button(page, "Resume lily")).to_be_focused()


def test_a_claim_shows_its_time_left_and_takes_a_second_click_to_clear(office, visit):
    office.tool("stigmergy_leave", "ada", key="db", title="Mine", claim=True, ttl_minutes=30)
    office.tool("stigmergy_leave", key="brief", title="Soon gone", ttl_minutes=0.02)
    page = visit(office)
    expect(page.locator(".trace")).to_have_text([re.compile("claim.*held by ada.*30 min left")])
    button(page, "Clear db").click()
    assert len(office.tool("stigmergy_read")["traces"]) == 1
    button(page, "Break the claim db").click()
    expect(page.locator("#field")).to_contain_text("No traces")
    assert not office.tool("stigmergy_read")["traces"]


def test_old_mail_is_found_by_its_id_and_a_long_body_opens_whole(office, visit):
    long = "word " * 1000 + "the end"
    old = office.send("ada", "lily", long)["message_id"]
    office.send("lily", "ada", "It has waited for long.")
    for number in range(200):
        office.send("ada", "lily", f"filler {number}")
    page = visit(office)
    button(page, "Waiting").click()
    expect(page.locator(".body")).to_have_text("It has waited for long.")
    page.keyboard.press("Escape")
    page.keyboard.type(f"/{old}")
    button(page, "Show all of it").click()
    expect(page.locator(".body")).to_have_text(long)


def test_an_empty_page_says_what_to_do_next(site, visit):
    page = visit(site.start())
    for command in ("antline run ada", "antline demo --dashboard", "antline trace leave"):
        expect(page.locator("main")).to_contain_text(command)


@pytest.mark.parametrize("width", [360, 800])
def test_long_names_and_words_do_not_widen_a_narrow_page(office, visit, page, width):
    office.agent("n" * 128).send("n" * 128, "ada", "m" * 3000)
    office.tool("stigmergy_leave", key="k" * 120, title="t" * 160, detail="d" * 4000)
    page.set_viewport_size({"width": width, "height": 800})
    visit(office)
    assert page.evaluate("() => document.documentElement.scrollWidth") == width


def test_a_quiet_node_is_asked_nothing_and_a_busy_one_once_for_many_messages(office, visit, page):
    asked = []
    page.on("request", lambda request: asked.append(request.url.rpartition("/")[2]))
    page.clock.install()
    with page.expect_request("**/api/changes"):
        visit(office)
    page.clock.run_for(10_000)
    assert (asked.count("overview"), asked.count("changes")) == (1, 1)
    for number in range(300):
        office.send("lily", "ada", f"message {number}")
    expect(page.locator(".body")).to_have_text("message 299")
    assert asked.count("overview") < 100


def test_a_broadcast_is_one_message_with_each_recipients_fate(office, visit):
    office.agent("noor", offline="keep").agent("omar").send("lily", "*", "All hands")
    page = visit(office)
    expect(page.locator(".body")).to_have_text(["All hands"])
    expect(page.locator(".verdict")).to_contain_text(["pending2 agents:", "failedomar:"])


def test_a_double_click_on_pause_does_not_resume(office, visit):
    page = visit(office)
    button(page, "Pause all").click()
    button(page, "Resume all").dispatch_event("click", {"detail": 2})
    page.reload()
    expect(button(page, "Resume all")).to_be_visible()


def test_a_long_thread_shows_its_end_and_says_where_the_rest_is(office, visit):
    last = None
    for number in range(160):
        last = office.send("lily", "ada", f"step {number}", ref=last)["message_id"]
    page = visit(office)
    expect(page.locator(".body")).to_have_text([f"step {number}" for number in range(10, 160)])
    expect(page.locator(".body").last).to_be_in_viewport()
    expect(page.locator(".conversation code")).to_have_text(f"antline thread {last}")


def test_the_second_click_does_not_carry_over_to_another_holders_claim(office, visit):
    office.tool("stigmergy_leave", "ada", key="db", title="Mine", claim=True)
    page = visit(office)
    button(page, "Clear db").click()
    expect(button(page, "Break the claim db")).to_be_visible()
    office.tool("stigmergy_clear", "ada", key="db")
    office.tool("stigmergy_leave", "lily", key="db", title="Now mine", claim=True)
    expect(page.locator(".trace")).to_contain_text("held by lily")
    expect(button(page, "Clear db")).to_be_visible()


def test_a_draft_of_one_answer_is_not_offered_as_another(office, visit):
    for question in ("Deploy?", "Delete it all?"):
        office.send("lily", "ada", question, "do", "yes")
    page = visit(office)
    for question, kept in (("Deploy?", ""), ("Deploy?", "Yes."), ("Delete it all?", "")):
        page.locator(".summary", has_text=question).click()
        expect(page.locator(".body")).to_have_text(question)
        button(page, "Reply as ada").click()
        expect(page.locator("textarea")).to_have_value(kept)
        page.locator("textarea").fill("Yes.")
        page.keyboard.press("Escape")


def test_escape_and_the_answers_clear_the_search(office, visit):
    office.send("lily", "ada", "news")
    page = visit(office)
    for clear in (lambda: page.keyboard.press("Escape"), page.locator(".answer").first.click):
        page.locator("#search").fill("nothing like it")
        expect(page.locator(".list")).to_contain_text("Nothing matches")
        clear()
        expect(page.locator("#search")).to_have_value("")
        expect(page.locator(".preview")).to_have_text("news")
