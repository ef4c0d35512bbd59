"""Claude Code's own ways to end a turn, to ask the person, and to edit a file."""

import json

import pytest

from antline.demo.model import Call
from antline.hosts.claude_code.transcript import RootTranscript
from tests.rigs.claude import ClaudeRig
from tests.rigs.script import Gate, another_step, send
from tests.rigs.terminal import SUBAGENT
from tests.rigs.waiting import until


@pytest.fixture
def ada(site):
    site.agent("ada", wake=["lily"], runaway_limit=20).agent("lily", offline="keep").start()
    return ClaudeRig(site, "ada")


def reaches(site, state):
    until(lambda: site.status("ada")["state"] == state)


def hook(command):
    return [{"hooks": [{"type": "command", "command": command}]}]


def test_ctrl_c_and_esc_in_a_tool_or_at_a_question_stop_the_agent(ada, site):
    ada.start().begin(another_step(), working := Gate())
    working.wait()
    ada.press("C-c")
    reaches(site, "stopped")

    ada.begin(ada.guarded(then="sleep 60"))
    reaches(site, "blocked")
    ada.allow()
    reaches(site, "busy")  # No hook has run since the prompt.
    ada.interrupt()
    reaches(site, "stopped")

    options = [{"label": label, "description": label} for label in ("Red", "Green")]
    question = {"question": "Which?", "header": "Colour", "multiSelect": False, "options": options}
    ada.begin(Call("AskUserQuestion", questions=[question]))
    reaches(site, "blocked")
    ada.interrupt()
    reaches(site, "stopped")


def test_the_users_hooks_may_halt_prolong_or_block_a_turn_and_that_is_no_interrupt(ada, site):
    hooks = {
        "PostToolUse": hook("""grep -q HALT && echo '{"continue": false}'; exit 0"""),
        "Stop": hook("grep -q AGAIN && exit 2; exit 0"),
        "UserPromptSubmit": hook("grep -q BLOCK && exit 2; exit 0"),
    }
    ada.set(hooks=hooks).start().plan(ada.shell("echo HALT"))
    site.send("lily", "ada", "First.", "do")
    site.settled("ada")

    ada.plan("AGAIN", prolonged := Gate(send("lily", "8080")))
    site.send("lily", "ada", "Which port?", "do", "yes")
    prolonged.wait()
    until(lambda: site.sql("SELECT count(*) FROM usage") == [(2,)])
    prolonged.open()
    assert until(lambda: site.inbox("lily")) == ["8080"]
    site.settled("ada")
    assert (len(ada.requests()), site.status("ada")["wakes"]) == (4, 2)
    until(lambda: site.sql("SELECT count(*) FROM turns") == [(2,)])

    ada.begin(text="BLOCK")
    until(lambda: site.sql("SELECT count(*) FROM turns") == [(3,)])
    assert site.status("ada")["state"] == "idle"


def test_a_notice_shows_in_an_idle_terminal_at_no_cost_and_spares_a_draft(ada, site):
    ada.start().type("I was just about to")
    site.send("ada", "me", "Look here.", "do", "yes")
    ada.shows("antline: ")
    assert (ada.requests(), site.status("ada")["turns"]) == ([], 0)
    (request,) = ada.turn(text=" say this")
    assert "I was just about to say this" in request.news
    assert not any(words in request.history for words in ("antline: ", "You have mail"))


def test_no_edit_is_approved_and_each_edit_tool_is_refused_before_the_person_is_asked(ada, site):
    (site.work / "src").mkdir()
    (file := site.work / "src" / "a.py").write_text("as it was")
    cell = {"id": "one", "cell_type": "code", "source": "as it was", "metadata": {}}
    (notebook := file.with_name("a.ipynb")).write_text(
        json.dumps({"cells": [cell], "metadata": {}})
    )
    site.tool("stigmergy_leave", "lily", key="src", title="Mine", claim=True)
    ada.start().begin(
        [Call("Read", file_path=str(each)) for each in (file, notebook)],
        Call("Edit", file_path=str(file), old_string="as it was", new_string="changed"),
        Call("NotebookEdit", notebook_path=str(notebook), cell_id="one", new_source="changed"),
        ada.write("free.py"),
    )
    ada.shows("Do you want to create free.py?")
    assert ["is reserved" in each.news for each in ada.requests()[2:]] == [True, True]
    assert not (site.work / "free.py").exists()
    assert "changed" not in file.read_text() + notebook.read_text()


def test_a_holders_own_subagent_may_edit_and_its_root_may_not(ada, site):
    holding = Gate()
    site.cleanups.append(holding.open)
    holder = [
        Call("stigmergy_leave", key="c.py", title="Mine", claim=True),
        ada.delegate("Edit it."),
    ]

    def below(request):
        if "Hold it." in request.history:
            return holder.pop(0) if holder else holding(request)
        return "Done." if request.results else ada.write("c.py")

    ada.arguments = list(ada.may_write)
    ada.start().plan(*[below] * 6, session=SUBAGENT)
    ada.turn(ada.delegate("Hold it."))
    until((site.work / "c.py").exists)
    ada.begin(Call("Read", file_path="c.py"), ada.write("c.py"))
    assert ada.sees("is reserved")


def test_an_answer_whose_blocks_are_recorded_as_they_stream_is_counted_once_in_full(tmp_path):
    def record(answer_id, output, year=2030):
        usage = {"input_tokens": 1, "cache_creation_input_tokens": 10, "output_tokens": output}
        message = {"id": answer_id, "content": [], "usage": usage}
        about = {"type": "assistant", "timestamp": f"{year}-01-01T00:00:00.000Z"}
        return json.dumps(about | {"message": message})

    lines = [
        record("old", 5, 2020),
        record("a", 1),
        record("a", 1),
        record("a", 40),
        record("b", 2),
    ]
    (path := tmp_path / "session.jsonl").write_text("\r\n\r\n".join(lines) + "\r\n")
    transcript = RootTranscript(path)
    transcript.since = 1_700_000_000
    transcript.read()
    counted = {each.id: (each.input_tokens, each.output_tokens) for each in transcript.requests}
    assert [sum(column) for column in zip(*counted.values(), strict=True)] == [22, 42]


def test_esc_holds_mail_though_a_finished_task_starts_the_next_turn_at_once(ada, site):
    ada.start().plan(below := Gate(), session=SUBAGENT)
    ada.begin(ada.delegate("Look around."), above := Gate())
    above.wait()
    below.open()
    until(lambda: ada.requests(SUBAGENT) and not site.call("status")["other_sessions"])
    site.send("lily", "ada", "Queued.", "do")
    ada.interrupt()
    assert "Queued." not in ada.sees("<task-notification>").history
    reaches(site, "stopped")
    assert site.inbox("ada") == ["Queued."]
