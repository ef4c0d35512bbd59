"""status, log and thread, as a person reads them."""

import os
import re
import subprocess
import sys
from contextlib import suppress

import pytest

from antline.core.policy import REASONS
from antline.door.start import COMMAND
from antline.mesh.identity import Peer
from tests.rigs.mock_peer import MockPeer

# A new title, a cleared screen, a write to the clipboard, the 8-bit CSI, a return, and a reversal.
ESCAPES = "a\x1b]0;title\x07b\x1b[2Jc\x1b]52;c;aGk=\x07d\x9b31me\rf\u202eg[red]"
OUR_COLOURS = re.compile(r"\x1b\[[\d;]*m|\r\n")


@pytest.fixture
def office(site):
    return site.agent("ada", offline="keep").agent("lily").start()


def test_status_log_thread_and_the_page_give_the_same_reason(office):
    sent = office.send("lily", "ada", "line one\nline two")["message_id"]
    why = REASONS["no-session"]
    assert f"ada has 1 message waiting from lily: {why}." in office.cli("status").stdout
    assert f"> line one line two\n  pending ({why})" in office.cli("log").stdout
    assert f"> line one\n> line two\n  pending ({why})" in office.cli("thread", sent).stdout
    assert office.call("overview")["thread"][0]["why"] == why


def test_a_failed_send_is_logged_with_its_cause_in_words(office):
    office.send("ada", "lily", "anyone?")
    assert "failed (the recipient could not be reached" in office.cli("log").stdout


def test_follow_shows_new_mail_and_its_changes_and_outlives_a_restart(office):
    office.send("lily", "ada", "earlier")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "encoding": "utf-8"}
    follow = subprocess.Popen(
        [*COMMAND, "log", "-f"], env=office.env | {"PYTHONUTF8": "1"}, **pipes
    )
    office.cleanups.append(lambda: (follow.kill(), follow.wait()))

    def read_up_to(text):
        lines = [next(follow.stdout)]
        while text not in lines[-1]:
            lines.append(next(follow.stdout))
        return "".join(lines)

    read_up_to("> earlier")
    later = office.send("lily", "ada", "later")["message_id"]
    read_up_to("> later")
    office.call("receipt", receipts=[office.log()[-1]["seq"]])
    read_up_to(f"lily → ada {later} is now seen")
    office.stop()
    read_up_to("The node has gone")
    office.start().send("lily", "ada", "after the restart")
    assert read_up_to("> after the restart").count("\n") == 2


def on_a_terminal(site, *arguments):
    import pty

    ours, theirs = pty.openpty()
    env = site.env | {"TERM": "xterm-256color", "PYTHONUTF8": "1"}
    command = subprocess.Popen(
        [*COMMAND, *arguments], env=env, cwd=site.work, stdout=theirs, stderr=subprocess.DEVNULL
    )
    os.close(theirs)
    shown = b""
    with suppress(OSError):  # Linux ends a terminal's output with an error.
        while more := os.read(ours, 65_536):
            shown += more
    os.close(ours)
    command.wait()
    return shown.decode()


@pytest.mark.skipif(sys.platform == "win32", reason="it needs a pseudo-terminal")
def test_escapes_in_a_message_title_key_or_description_do_nothing_in_a_terminal(office):
    answer = {"status": "ok", "delivered": True, "mode": ESCAPES, "reason": ESCAPES}
    eve = office.outsider("eve")
    url = MockPeer(office, (200, answer)).url
    office.knows(Peer("eve", url, bytes(eve.key.verify_key), description=ESCAPES))
    eve.send("ada", ESCAPES, id="m1")
    office.send("ada", "eve", "and you", ref="m1")
    office.tool("stigmergy_leave", key=ESCAPES, title=ESCAPES, detail=ESCAPES, author=ESCAPES)
    office.set("mesh", identity_dirs=[ESCAPES])
    for command in (
        "log",
        "thread m1",
        "inbox ada",
        "trace read",
        "peer list",
        "doctor",
        "log --json",
    ):
        shown = OUR_COLOURS.sub("\n", on_a_terminal(office, *command.split()))
        assert "\\u001b" in shown, command
        assert not re.search("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e]", shown), command


@pytest.mark.parametrize("command", ["send --as ada ada hello", "trace read"])
def test_the_quick_commands_import_none_of_the_heavy_libraries(office, command):
    timings = office.cli(*command.split(), env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    imported = {line.rpartition("|")[2].strip() for line in timings.splitlines()}
    assert "click" in imported
    assert not imported & {"rich", "msgspec", "aiohttp", "asyncio", "yaml", "antline.node"}
