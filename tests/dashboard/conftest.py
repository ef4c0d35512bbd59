import pytest

from tests.rigs.browser import chromium, link


@pytest.fixture(scope="package")
def browser(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("browser")) as running:
        yield running


@pytest.fixture
def page(browser):
    """A script error, or a request to another machine, fails the test."""
    faults = []
    with browser.new_context(viewport={"width": 1400, "height": 900}) as context:
        context.on("weberror", lambda fault: faults.append(fault.error))
        context.on(
            "request",
            lambda r: r.url.startswith(("http://127.0.0.1:", "file:")) or faults.append(r),
        )
        yield context.new_page()
    assert not faults


@pytest.fixture
def visit(page):
    def visit(site):
        page.goto(link(site))
        page.locator("main").wait_for()
        return page

    return visit


@pytest.fixture
def office(site):
    return site.agent("ada", wake=["lily"], offline="keep").agent("lily", wake=["ada"]).start()
