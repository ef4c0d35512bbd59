"""A join that does not succeed changes nothing."""

import signal
import socket
import subprocess
import sys

import pytest
from msgspec.structs import replace

from antline.door.start import COMMAND
from antline.fleet import hosting, invite
from antline.home import Home
from tests.rigs import fleet
from tests.rigs.waiting import until


def invite_to(port, folder):
    with hosting.editing(home := Home(folder / "elsewhere")) as hosted:
        hosted.port = port
        return hosted.invite(home, hosted.add_member(), ["127.0.0.1"])


def test_a_member_keeps_its_name_and_pin_after_a_refused_invite_and_is_removed_by_name(
    site, new_site, tmp_path
):
    line = fleet.host(site).cli("fleet", "invite").stdout
    guest = new_site()
    assert "--name" in guest.cli("fleet", "join", line, "--name", "笔记本", check=False).stderr
    guest.cli("fleet", "join", line, "--name", "laptop")
    until(lambda: "me.laptop" in site.call("peer_names"))
    wrong = replace(invite.parse(line), certificate=invite_to(1, tmp_path).certificate)
    assert guest.cli("fleet", "join", wrong.line(), "--name", "other", check=False).returncode
    assert guest.call("fleet")["name"] == "laptop"
    fleet.connected(guest)
    assert f"fleet remove {wrong.member}" in guest.cli("fleet", "leave").stdout
    until(lambda: len(site.call("fleet")["nodes"]) == 1)
    assert site.json("fleet", "remove", "laptop")["removed"] == wrong.member


@pytest.mark.skipif(sys.platform == "win32", reason="Ctrl-C cannot be sent to one process")
def test_a_join_that_is_interrupted_leaves_no_login(site, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.settimeout(60)
        line = invite_to(silent.getsockname()[1], tmp_path).line()
        with (
            subprocess.Popen([*COMMAND, "fleet", "join", line], env=site.start().env) as joining,
            silent.accept()[0],
        ):
            joining.send_signal(signal.SIGINT)
            joining.wait()
    assert not site.call("fleet")["url"]
    assert not site.home.resolve(invite.CERTIFICATE).exists()
