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
from tests.rigs.browser import button
from tests.rigs.by_hand import Host
from tests.rigs.dsh import DshRig
from tests.rigs.script import answering, send
from tests.rigs.waiting import until

MARKUP = '<img src=x onerror="alert(1)"><b id="bold">hi</b>&amp;</p>'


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
    expect(page.locator("#answers")).to_contain_text(re.compile("paused|breaker"))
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
    expect(page.locator(".verdict").last).to_contain_text("The recipient is paused.")
    assert (sum(len(rig.requests()) for rig in rigs), len(site.log())) == (spent, sent)

    button(page, "Unpause all").click()
    until(lambda: len(site.log()) > sent + 2)


def test_a_tripped_breaker_and_its_cost_are_named_and_resume_releases_it(site, visit):
    site.agent("ada", wake=["lily"], runaway_limit=1).agent("lily")
    ada = Host(site.start(), "ada")
    site.send("lily", "ada", "first", "do")
    ada.woken()
    ada.idle()
    site.settled("ada")
    site.send("lily", "ada", "second", "do")
    page = visit(site)
    expect(page.locator(".answer strong")).to_have_text(
        ["1 arrived 1 waiting", "ada: breaker tripped", re.compile(r"ada: 1 wake, \S+\sB")]
    )
    button(page.locator("#needs"), "Resume ada").click()
    assert "second" in ada.woken()
    expect(page.locator(".answer strong").first).to_have_text("2 arrived")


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
    assert [(x["from"], x["body"]) for x in office.call("inbox", agent="lily")] == [
        ("me", "Are you there?")
    ]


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


def test_a_broadcast_is_one_message_with_each_recipients_fate(office, visit):
    office.agent("noor", offline="keep").agent("omar").send("lily", "*", "All hands")
    page = visit(office)
    expect(page.locator(".body")).to_have_text(["All hands"])
    expect(page.locator(".verdict")).to_contain_text(["pending2 agents:", "failedomar:"])


def test_escape_and_the_answers_clear_the_search(office, visit):
    office.send("lily", "ada", "news")
    page = visit(office)
    for clear in (lambda: page.keyboard.press("Escape"), page.locator(".answer").first.click):
        page.locator("#search").fill("nothing like it")
        expect(page.locator(".list")).to_contain_text("Nothing matches")
        clear()
        expect(page.locator("#search")).to_have_value("")
        expect(page.locator(".preview")).to_have_text("news")


def test_a_hidden_page_asks_nothing_and_a_busy_one_once_for_many_messages(office, visit, page):
    asked = []
    page.on("request", lambda request: asked.append(request.url.rpartition("/")[2]))
    page.clock.install()
    visit(office)
    for number in range(300):
        office.send("lily", "ada", f"message {number}")
    expect(page.locator(".preview").first).to_have_text("message 299")
    assert asked.count("overview") < 100

    # A page that is hidden makes sure of the node, and looks once more.
    with page.expect_request(lambda _: asked[-2:] == ["rejoin", "overview"]) as last_look:
        page.evaluate("""() => {
            Object.defineProperty(document, "hidden", {value: true});
            document.dispatchEvent(new Event("visibilitychange"));
        }""")
    last_look.value.response().finished()
    asked.clear()
    page.clock.run_for(60_000)
    assert not asked


def test_code_keeps_its_font_and_direction_and_a_long_body_opens_where_it_is(office, visit):
    code = "שלום\n" + "if (a < b) { return [1, 2]; }\n" * 200
    office.send("lily", "ada", code + "the end")
    page = visit(office)
    body = page.locator(".body")
    expect(body).to_have_css("direction", "ltr")
    expect(body).to_have_css("font-family", re.compile("monospace"))
    button(page, "Show all of it").scroll_into_view_if_needed()
    top = page.locator(".conversation").evaluate("box => box.scrollTop")
    button(page, "Show all of it").click()
    expect(body).to_contain_text("the end")
    assert page.locator(".conversation").evaluate("box => box.scrollTop") == top


def test_the_map_tells_long_names_apart_and_no_line_passes_behind_one(site, visit):
    names = [f"payments-service-worker-{number}-eu-west" for number in range(10)]
    for name in names:
        site.agent(name)
    site.start()
    for at, name in enumerate(names):
        for step in (1, 2):
            site.send(name, names[(at + step) % len(names)], "hello")
    page = visit(site)
    expect(page.locator(".line")).to_have_count(20)
    assert len(set(page.locator(".dot .name").all_text_contents())) == len(names)
    assert not page.evaluate("""() => {
        const names = [...document.querySelectorAll(".dot .name, .dot .disc")];
        const boxes = names.map((each) => each.getBoundingClientRect());
        return [...document.querySelectorAll(".track")].some((path) =>
            [0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8].some((share) => {
                const point = path.getPointAtLength(share * path.getTotalLength());
                const {x, y} = point.matrixTransform(path.getScreenCTM());
                return boxes.some((b) => x > b.left && x < b.right && y > b.top && y < b.bottom);
            }));
    }""")


def test_on_a_phone_a_card_leads_to_its_message_and_the_form_fits(office, visit, page):
    for number in range(5):
        office.send("ada", "me", f"Note {number}")
    office.send("ada", "lily", "Are you there?")
    page.set_viewport_size({"width": 390, "height": 700})
    visit(office).locator(".answer").first.click()
    expect(page.locator(".marked .body")).to_be_in_viewport()
    button(page, "Send a message").click()
    expect(page.locator("select")).to_have_count(2)
    for select in page.locator("select").all():
        expect(select).to_be_visible()
        given = select.bounding_box()["width"]
        assert select.evaluate("x => (x.style.width = 'max-content', x.offsetWidth)") <= given
