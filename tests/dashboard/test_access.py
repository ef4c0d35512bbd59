"""Who gets the page and its data: a person with a fresh link, and nobody else."""

import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from antline.door.request import address
from antline.errors import NotAllowed
from tests.rigs.browser import button, link
from tests.rigs.mock_peer import MockPeer
from tests.rigs.waiting import until

SECRET = "the launch code"
FILES = ["/dashboard/", "/dashboard/main.js", "/dashboard/base.css", "/dashboard/?ticket=guess"]


@pytest.fixture
def office(site):
    site.agent("ada", offline="keep").start().send("ada", "ada", SECRET)
    return site


def door(site):
    return f"http://127.0.0.1:{address(site.home).port}"


def key_of(page):
    return {"Authorization": "Bearer " + page.evaluate("() => localStorage.getItem('key')")}


def test_without_a_token_the_page_and_its_api_give_nothing(office, page):
    for path in (*FILES, "/", "/metrics", "/link", "/dashboard/%2e%2e/api/log"):
        answer = page.request.get(door(office) + path)
        assert answer.status == 401 and len(answer.text()) < 100, path
    for headers in ({}, {"Authorization": "Bearer "}, {"Authorization": "Bearer null"}):
        assert page.request.post(f"{door(office)}/api/overview", headers=headers).status == 401


def test_a_link_works_once_and_leaves_no_secret_in_the_address_bar(office, page, browser):
    page.goto(url := link(office))
    expect(page.locator(".body")).to_have_text(SECRET)
    assert page.url.partition("#")[0] == f"{door(office)}/dashboard/"
    assert address(office.home).token not in url + page.content() + str(key_of(page))
    with browser.new_context() as stranger:
        assert [stranger.request.get(each).status for each in (url, page.url)] == [401, 401]
    page.goto(url)  # The browser that used it may come back.
    expect(page.locator(".body")).to_have_text(SECRET)


def test_the_key_of_the_page_opens_only_what_the_page_uses(office, visit):
    page = visit(office)
    ask = {"headers": key_of(page), "data": "{}"}
    assert SECRET in page.request.post(f"{door(office)}/api/overview", **ask).text()
    for op in ("stop", "tool", "trust", "prune", "page_link"):
        assert page.request.post(f"{door(office)}/api/{op}", **ask).status == 401
    for path in ("/link", "/metrics"):
        assert page.request.get(door(office) + path, headers=key_of(page)).status == 401
    for name in ("..%2Fhome.py", "..%2Fhosts%2Fdsh%2Fadapter.mjs", "index.html"):
        assert page.request.get(f"{door(office)}/dashboard/{name}").status == 404


def test_another_origin_gets_nothing_even_with_the_cookie_that_ports_share(office, visit):
    page = visit(office)
    key = key_of(page)
    other = MockPeer(office, (200, b"<p>another program", {"Content-Type": "text/html"}))
    page.goto(f"{other.origin}/dashboard/")
    cookie = {"Cookie": other.requests[0][1]["Cookie"]}
    assert page.evaluate("() => localStorage.length") == 0
    bearer = {"Authorization": f"Bearer {cookie['Cookie'].partition('=')[2]}"}
    assert page.request.post(f"{door(office)}/api/overview", headers=cookie | bearer).status == 401
    shell = page.request.get(f"{door(office)}/dashboard/", headers=cookie).text()
    assert '<meta name="key" content="">' in shell

    read = """([url, method]) => fetch(url, {method, credentials: "include"})
        .then((answer) => answer.text(), () => "blocked")"""
    for path, method in (("/dashboard/", "GET"), ("/api/overview", "POST"), ("/api/pause", "POST")):
        assert page.evaluate(read, [door(office) + path, method]) == "blocked"
    for header in ({"Origin": other.origin}, {"Origin": "null"}, {"Host": "rebound.example"}):
        assert page.request.post(f"{door(office)}/api/pause", headers=key | header).status == 403
        assert page.request.get(link(office), headers=header).status == 403
    assert not office.status("ada")["paused"]

    with page.expect_console_message(lambda message: "frame-ancestors" in message.text):
        page.set_content(f'<iframe src="{door(office)}/dashboard/"></iframe>')


def test_the_mesh_listener_serves_none_of_it(office):
    token = {"Authorization": f"Bearer {address(office.home).token}"}
    for path in (*FILES, "/", "/metrics", "/link", f"/dashboard/?{urlsplit(link(office)).query}"):
        assert office.http("GET", path, headers=token)[0] == 404
    assert office.http("POST", "/api/overview", b"{}", token)[0] == 404


@pytest.mark.skipif(sys.platform == "win32", reason="the stand-in browser is a shell script")
def test_the_browser_is_started_with_no_secret_in_its_arguments(office, page):
    arguments, program = office.folder / "arguments", office.folder / "browser"
    program.write_text(f'#!/bin/sh\necho "$@" > "{arguments}"\n')
    program.chmod(0o700)
    arguments.touch()
    office.cli("dashboard", env={"BROWSER": str(program)})
    file = office.home.path / "dashboard.html"
    assert until(arguments.read_text).strip() == file.as_uri()
    assert file.stat().st_mode & 0o777 == 0o600
    page.goto(file.as_uri())
    expect(page.locator(".body")).to_have_text(SECRET)
    page.reload()
    expect(page.locator(".body")).to_have_text(SECRET)


def test_an_agents_shell_gets_no_link(office):
    refused = office.cli("dashboard", env={"ANTLINE_INSIDE": "ada"}, check=False)
    assert (refused.returncode, refused.stdout) == (1, "")
    assert "Only a person" in refused.stderr
    for op, arguments in (("page_link", {"cwd": "."}), ("overview", {}), ("message", {"seq": 1})):
        with pytest.raises(NotAllowed):
            office.call(op, inside={"agent": "ada"}, **arguments)


def test_after_a_restart_the_page_carries_on_at_a_new_port_with_a_new_key(office, visit):
    page = visit(office)
    old_door, old_key = door(office), key_of(page)
    page.locator("#search").fill("launch")
    expect(page.locator(".marked .body")).to_have_text(SECRET)
    button(page, "Send a message").click()
    page.locator("textarea").fill("Half a thought")
    office.kill()
    page.mouse.wheel(0, 2000)
    expect(page.locator("#connection")).to_contain_text("carries on by itself")
    expect(page.locator("#connection")).to_be_in_viewport()

    office.start()
    page.wait_for_url(f"{door(office)}/dashboard/#*")
    expect(page.locator("textarea")).to_have_value("Half a thought")
    assert "thought" not in page.url and door(office) != old_door
    for origin in (old_door, door(office)):
        assert page.request.post(f"{origin}/api/overview", headers=old_key).status == 401
    guess = {"nonce": "0" * 36, "proof": "0" * 64}
    assert page.request.post(f"{old_door}/dashboard/rejoin", data=guess).status == 401
    page.reload()
    expect(page.locator(".marked .body")).to_have_text(SECRET)


def test_a_program_that_takes_the_port_meanwhile_is_told_nothing_and_not_believed(office, visit):
    page, heard = visit(office), []
    old_door, port = door(office), address(office.home).port

    class Other(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            if "Origin" in self.headers:  # A starting node asks too, whether the last one lives.
                heard.append((self.path, f"{self.headers}{body}"))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"port": port, "proof": "0" * 64}).encode())

    office.kill()
    expect(page.locator("#node")).to_contain_text("not live")
    with ThreadingHTTPServer(("127.0.0.1", port), Other) as other:
        threading.Thread(target=other.serve_forever, args=[0.02], daemon=True).start()
        office.start()
        expect(page.locator("#connection")).to_contain_text("That is not the node")
        other.shutdown()
    expect(button(page, "Pause all")).to_be_disabled()
    assert {path for path, _ in heard} == {"/dashboard/rejoin"} and page.url.startswith(old_door)
    secret = json.loads((office.home.path / "dashboard.json").read_bytes())["secret"]
    stored = page.evaluate("() => JSON.stringify([localStorage, sessionStorage, location.href])")
    assert secret not in stored + str(heard)
    assert "Authorization" not in str(heard) and "Cookie" not in str(heard)


@pytest.mark.parametrize("left", [b"", b'{"port": 1, "secret": "\xff", "folders": []}'])
def test_a_damaged_record_of_the_last_page_does_not_keep_the_node_from_starting(site, left):
    (site.home.path / "dashboard.json").write_bytes(left)
    assert site.start().call("status")["running"]
