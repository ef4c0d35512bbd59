"""What was acknowledged is shown once and in order, whatever dies."""

import json
import re
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from antline.demo.model import Call
from antline.door.start import is_running
from tests.rigs.dsh import DshRig
from tests.rigs.script import Gate, another_step
from tests.rigs.waiting import until


def shown(request):
    return re.findall(r"^> (m\d)$", request.history, re.MULTILINE)


def queue_behind_a_turn(site, ada):
    """m0 is in a request that the model has not answered, and m1 to m3 wait behind it."""
    ada.plan("desk", stuck := Gate())
    site.send("lily", "ada", "m0", "do")
    stuck.wait()
    for number, action in enumerate(["info", "do", "info"], start=1):
        assert site.send("lily", "ada", f"m{number}", action, "yes")["state"] == "delivered"
    return stuck


def test_mail_survives_a_killed_node_which_the_adapter_starts_again(site, ada):
    stuck = queue_behind_a_turn(site, ada)
    site.kill()
    stuck.open()
    ada.sees("> m3")
    site.settled("ada")
    assert shown(ada.turn("desk")[0]) == ["m0", "m1", "m2", "m3"]


def test_one_failed_start_does_not_keep_the_node_down(site, ada):
    settings = site.home.settings.read_text()
    site.home.settings.write_text("[mesh]\nprot = 1\n")
    site.kill()
    until(lambda: any("could not start" in line for line in ada.host.complaints))
    site.home.settings.write_text(settings)
    until(lambda: is_running(site.home) and site.status("ada")["sessions"])


@pytest.mark.parametrize("ending", ["kill", "clean exit"])
def test_mail_survives_the_end_of_the_host_and_the_session_resumes(site, ada, ending):
    queue_behind_a_turn(site, ada)
    ada.kill() if ending == "kill" else ada.host.close()
    until(lambda: site.status("ada")["state"] == "offline")
    ada.start().resume("desk")
    ada.sees("> m3")
    site.settled("ada")
    assert shown(ada.turn("desk")[0]) == ["m0", "m1", "m2", "m3"]


@pytest.mark.parametrize("route", ["step", "mesh_inbox"])
def test_mail_whose_receipt_died_with_both_processes_is_not_shown_again(site, ada, route):
    site.agent("ada", max_injected_per_turn=int(route == "step"))
    working = Gate(another_step() if route == "step" else Call("mesh_inbox"))
    ada.begin("desk", working, last := Gate())
    working.wait()
    site.send("eve", "ada", "m0")
    working.open()
    last.wait()
    until(lambda: site.log()[0]["state"] == "seen")
    ada.kill()
    site.stop()
    site.sql("UPDATE messages SET state = 'pending'")  # As if the receipt had never come.
    ada.start().resume("desk")
    site.settled("ada")
    assert shown(ada.turn("desk")[0]) == ["m0"]


def test_mail_survives_a_cancelled_turn(site, ada):
    queue_behind_a_turn(site, ada)
    ada.press("cancel", sessionId="desk")
    until(lambda: site.status("ada")["state"] == "stopped")
    site.cli("resume", "ada")
    assert shown(ada.sees("> m3")) == ["m0", "m1", "m2", "m3"]


def test_pending_mail_moves_to_another_session_when_its_own_is_gone(site, ada):
    queue_behind_a_turn(site, ada)
    until(lambda: site.log()[0]["state"] == "seen")
    ada.kill()
    assert shown(ada.start().turn("another")[0]) == ["m1", "m2", "m3"]


def test_a_replayed_or_concurrent_copy_starts_no_second_turn(site, ada):
    site.agent("ada", wake=["hermes"])
    hermes = site.outsider("hermes")
    request = hermes.request("ada", "m1", action="do")
    with ThreadPoolExecutor(16) as pool:
        answers = list(pool.map(hermes.post, [request] * 16))
    assert sorted(body["delivered"] for _, body in answers) == [False] * 15 + [True]
    ada.sees("> m1")
    site.settled("ada")
    site.kill()
    until(lambda: is_running(site.home) and site.status("ada")["sessions"])
    assert hermes.post(request)[1]["code"] == "duplicate"
    assert shown(ada.turn("desk")[0]) == ["m1"]
    assert site.status("ada")["wakes"] == 1


def test_with_the_node_stopped_the_host_works_on_and_later_reconnects(site, ada):
    site.stop()
    requests = ada.turn("desk", Call("mesh_list"))
    assert "The antline node is not reachable" in requests[1].results[0]
    until(lambda: "It was stopped" in ada.turn("desk", Call("mesh_list"))[1].results[0])
    assert not is_running(site.home)
    site.start()
    site.settled("ada")
    site.send("lily", "ada", "m1", "do")
    assert ada.sees("> m1")


def test_a_stalled_node_does_not_stall_the_host_or_lose_mail(site, ada):
    site.send("eve", "ada", "m1")
    node = psutil.Process(site.pid)
    node.suspend()
    try:
        assert shown(ada.turn("desk")[0]) == []
    finally:
        node.resume()
    assert shown(ada.turn("desk")[0]) == ["m1"]


def test_half_a_character_in_a_tool_call_does_not_break_the_connection(site, ada):
    call = Call("mesh_send", agent="lily", message="a\ud83db", action="info", reply="no")
    assert json.loads(ada.turn("desk", call)[1].results[0])["state"] == "stored"
    assert site.inbox("lily") == ["a\ufffdb"]


def test_what_the_host_reports_during_a_stall_counts_afterwards(site, ada):
    ada.plan("desk", answering := Gate())
    site.send("lily", "ada", "m1", "do")
    answering.wait()
    node = psutil.Process(site.pid)
    node.suspend()
    try:
        answering.open()
        ada.turn("later")  # It waits out the adapter's patience, as the end of that turn does.
    finally:
        node.resume()
    site.settled("ada")
    assert site.send("lily", "ada", "m2", "do", session="desk")["reason"] == "idle"
    assert shown(ada.sees("> m2", "desk")) == ["m1", "m2"]
    assert "mesh_send" in ada.turn("later")[0].tools


def test_after_a_restart_mail_waits_a_moment_for_the_session_that_it_is_for(site, ada):
    other = DshRig(site, "ada").start()
    other.turn("newer")
    site.cli("pause", "ada")
    site.send("lily", "ada", "m1", "do", session="desk")
    slow = psutil.Process(ada.host.process.pid)
    slow.suspend()
    try:
        site.kill()
        until(lambda: is_running(site.home) and site.status("ada")["sessions"])
        site.call("resume")
    finally:
        slow.resume()
    assert ada.sees("> m1", "desk")
    assert len(other.requests()) == 1


def test_a_person_who_spoke_while_the_node_was_down_has_released_the_breaker(site, ada):
    site.agent("ada", runaway_limit=1).send("lily", "ada", "m1", "do")
    ada.sees("> m1")
    site.settled("ada")
    site.stop()
    ada.turn("desk")
    site.start()
    until(lambda: not site.status("ada")["tripped"])
    site.send("lily", "ada", "m2", "do")
    assert ada.sees("> m2")


def test_a_wake_that_a_stalled_node_answers_too_late_uses_up_no_turn(site, ada):
    host, node = psutil.Process(ada.host.process.pid), psutil.Process(site.pid)
    site.agent("ada", runaway_limit=1).cleanups.append(node.resume)
    host.suspend()
    site.send("lily", "ada", "m1", "do")
    site.call("ping")  # By now the wake is on its way.
    node.suspend()
    host.resume()
    ada.wait_for_turns("desk", 2)
    node.resume()
    assert shown(ada.sees("> m1")) == ["m1"]
    assert (len(ada.requests()), site.status("ada")["wakes"]) == (2, 1)


@pytest.mark.skipif(sys.platform != "linux", reason="it sets another process's limits")
def test_a_host_that_cannot_spawn_a_node_lives_and_tries_again(site, ada):
    host = psutil.Process(ada.host.process.pid)
    limits = host.rlimit(psutil.RLIMIT_NOFILE)
    host.rlimit(psutil.RLIMIT_NOFILE, (10, limits[1]))
    site.kill()
    until(lambda: any("EMFILE" in line for line in ada.host.complaints))
    host.rlimit(psutil.RLIMIT_NOFILE, limits)
    until(lambda: is_running(site.home) and site.status("ada")["sessions"])
