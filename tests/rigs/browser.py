"""A real Chromium that talks to nothing but the pages it is sent to."""

from contextlib import contextmanager
from tempfile import TemporaryDirectory

from playwright.sync_api import expect, sync_playwright

from antline.demo.dsh import scrubbed_environment
from tests.rigs.waiting import program

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]

expect.set_options(timeout=60_000)


@contextmanager
def chromium(home):
    """Playwright keeps an event loop in this thread, so no async test can run meanwhile."""
    # Chromium puts a socket in TMPDIR, and a test's own folder can be too long a path for that.
    with TemporaryDirectory(ignore_cleanup_errors=True) as short, sync_playwright() as playwright:
        options = {"args": QUIET, "env": scrubbed_environment(home) | {"TMPDIR": short}}
        yield playwright.chromium.launch(executable_path=program("chromium"), **options)


def link(site):
    return site.call("page_link", cwd=str(site.work))["url"]


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def write(page, text):
    """Fill in the open form, and send it."""
    page.locator("textarea").fill(text)
    button(page, "Send").click()
