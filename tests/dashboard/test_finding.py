"""Finding a message, and reading it in peace."""

from playwright.sync_api import expect

from tests.rigs.browser import button
from tests.rigs.mock_peer import MockPeer


def test_an_id_or_a_word_finds_its_message_at_any_age(office, visit):
    failed = office.send("ada", "lily", "padding " * 40 + "zeppelin")["message_id"]
    office.send("lily", "ada", "It has waited for long.")
    for number in range(205):
        office.send("ada", "lily", f"filler {number}")
    office.send("lily", "ada", f"What became of {failed}?")
    page = visit(office)
    for text in (failed, f"id:{failed[:6]}…", failed[:5], "ZEPPELIN"):
        page.keyboard.press("Escape")
        expect(page.locator(".marked")).to_have_count(0)
        page.locator("#search").fill(text)
        expect(page.locator(".marked .header")).to_contain_text(failed)
        expect(page.locator(".marked .verdict")).to_contain_text("failed")
    expect(page.locator(".preview")).to_contain_text("zeppelin")

    page.locator("#search").fill("filler")
    expect(page.locator(".list")).to_contain_text("Older messages match too")
    button(page, "Look further back").click()
    expect(page.locator(".preview").last).to_have_text("filler 0")
    page.keyboard.press("Escape")
    button(page, "Waiting").click()
    expect(page.locator(".preview").last).to_have_text("It has waited for long.")


def test_any_message_of_a_long_thread_is_marked_and_in_view_also_after_a_reload(office, visit):
    ids = [None]
    for number in range(1, 181):
        ids.append(office.send("lily", "ada", f"step {number}", ref=ids[-1])["message_id"])
    page = visit(office)
    expect(page.locator(".body").last).to_have_text("step 180")
    expect(page.locator(".body").last).to_be_in_viewport()
    expect(button(page, "Earlier messages")).to_be_attached()
    for number in (100, 6):
        page.locator("#search").fill(ids[number])
        expect(page.locator(".marked .body")).to_have_text(f"step {number}")
        expect(page.locator(".marked .verdict")).to_be_in_viewport()
    page.reload()
    expect(page.locator("#search")).to_have_value(ids[6])
    expect(page.locator(".marked .body")).to_have_text("step 6")
    button(page, "Later messages").click()
    expect(page.locator(".marked .body")).to_have_text("step 80")


def test_other_mail_replaces_neither_the_open_thread_nor_the_row_under_the_pointer(office, visit):
    office.send("lily", "ada", "Read me")
    page = visit(office)
    expect(page.locator(".body")).to_have_text("Read me")
    page.locator(".summary").hover()
    office.send("lily", "ada", "Something else")
    expect(page.locator(".preview")).to_have_text(["Read me", "Something else"])
    expect(page.locator(".body")).to_have_text("Read me")
    page.reload()
    expect(page.locator(".body")).to_have_text("Read me")


def test_a_failed_send_keeps_its_cause_on_the_page_and_in_the_log(office, visit):
    office.outsider("ci", MockPeer(office, (500, {"error": "the disk is full"})).url)
    office.send("ada", "ci", "Build it.")
    expect(visit(office).locator(".verdict")).to_contain_text("The disk is full.")
    assert "the disk is full" in office.cli("log").stdout
