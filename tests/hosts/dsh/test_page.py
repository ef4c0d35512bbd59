"""DSH's own web page, in a real Chromium."""

import json

import pytest
from playwright.sync_api import expect

from antline.demo.model import Call
from tests.rigs.browser import chromium
from tests.rigs.dsh import DshRig
from tests.rigs.dsh_page import DshPage
from tests.rigs.script import Gate, answering
from tests.rigs.waiting import until

NOTICE = "antline resume ada"
PICKER = "@deepseek-ai/dsh-host-directory-picker"


@pytest.fixture
def tab(tmp_path):
    with chromium(tmp_path / "browser") as browser:
        yield browser.new_page()


def test_a_person_types_sees_a_wake_and_alone_is_told_of_the_breaker(site, tab):
    site.agent("ada", wake=["lily"], runaway_limit=1).agent("lily", offline="keep")
    ada = DshRig(site, "ada", profile="web")
    ada.plans.default = answering("The plan is sound.")
    web = ada.start_web()
    page = DshPage(tab, web.url).open_session(site.work)
    page.say("Stand by.")
    assert "You are ada" in ada.sees("Stand by.").system
    page.shows("Done.")
    site.settled("ada")

    site.send("lily", "ada", "Review <b>the plan</b>.", "do", "yes")
    page.shows(NOTICE)
    assert site.inbox("lily") == ["The plan is sound."]
    tab.locator("[data-chat-flow-kind=turn-trigger]").get_by_role("button").click()
    page.shows("> Review <b>the plan</b>.")
    tab.get_by_text(NOTICE).click()
    expect(tab.locator("pre", has_text=NOTICE)).to_be_visible()
    assert site.send("lily", "ada", "And the tests?", "do")["reason"] == "breaker-tripped"

    # The conversation, with the notice in it, still opens in a new process.
    web.stop()
    page = DshPage(tab, ada.start_web().url)
    tab.get_by_role("treeitem", name="Stand by.").click()
    page.shows(NOTICE)
    page.say("Go on.")
    assert "> And the tests?" in ada.sees("Go on.").news
    assert not site.status("ada")["tripped"]
    assert not any(NOTICE in json.dumps(request.body) for request in ada.requests())
    assert "workspace-controller" not in web.complaints


def test_the_pages_prompts_block_the_agent_and_its_stop_button_holds_it(site, tab):
    site.agent("ada", wake=["lily"]).agent("lily")
    ada = DshRig(site, "ada", profile="web", env={"DSH_PERMISSION_MODE": "read-only"})
    wider = {"sandbox_permissions": "workspace-write", "justification": "To save the plan."}
    question = {"id": "db", "question": "Which store?", "options": [{"label": "SQLite"}]}
    answers = [
        Call("write", file_path="plan.md", content="A plan.", **wider),
        Call("ask_user_question", questions=[question]),
        working := Gate(),
    ]
    ada.plans.default = lambda request: (
        step(request) if callable(step := answers.pop(0) if answers else "Done.") else step
    )
    page = DshPage(tab, ada.start_web().url).open_session(site.work)

    def reaches(state):
        until(lambda: site.status("ada")["state"] == state)

    page.say("Write a plan.")
    page.shows("To save the plan.")
    reaches("blocked")
    assert "next step" not in site.send("lily", "ada", "Hurry.", "do")["detail"]
    assert not (site.work / "plan.md").exists()
    page.button("Allow once").click()
    page.shows("Which store?")
    assert (site.work / "plan.md").exists()
    reaches("blocked")
    tab.get_by_text("SQLite").click()
    page.button("Submit").click()
    working.wait()
    assert site.status("ada")["state"] == "busy"

    site.send("lily", "ada", "Queued.", "do")
    page.button("Stop generating").click()
    reaches("stopped")
    page.say("Go on.")
    assert "> Queued." in ada.sees("Go on.").news
    assert len(ada.requests()) == 4


def with_resolver(hook):
    """A row whose `disabled` expression changes where DSH finds packages, before it loads any."""
    register = f"process.getBuiltinModule('module').registerHooks({{resolve: {hook}}})"
    disabled = {"__jsExpr": f"globalThis.hooked ??= {register}"}
    return {"insert": [{"id": "resolver", "name": "none", "disabled": disabled}]}


def test_a_dsh_that_finds_the_package_by_itself_is_left_alone(site):
    whole = with_resolver(f"""(name, context, next) => name !== '{PICKER}' ? next(name, context)
        : next(name, {{...context, parentURL: next('{PICKER}-browse', context).url}})""")
    complaints = DshRig(site, "ada", profile="web", rows=[whole]).start_web().complaints
    assert "workspace-controller" not in complaints
    assert "antline:" not in complaints


def test_run_names_the_cause_when_the_page_cannot_be_repaired(site):
    broken = with_resolver(
        f"(name, context, next) => next(name.replace('{PICKER}', 'gone'), context)"
    )
    complaints = DshRig(site, "ada", profile="web", rows=[broken]).start_web().complaints
    (line,) = [line for line in complaints.splitlines() if line.startswith("antline:")]
    assert "page cannot work" in line and "Cannot find package 'gone-browse'" in line
