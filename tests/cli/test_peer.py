import os
import shlex
import socket
import subprocess
import sys

import pytest

from antline.door.start import COMMAND


def test_two_nodes_pair_by_export_piped_to_add(new_site):
    here, there = new_site(), new_site()
    here.cli("agent", "add", "lily", "--offline", "keep", "--description", "審查 🐉")
    there.cli("agent", "add", "ada", "--offline", "keep")
    here.cli("peer", "add", "-", stdin=there.cli("peer", "export", "ada").stdout)
    there.cli("peer", "add", "-", stdin=here.cli("peer", "export", "lily").stdout)
    assert "審查 🐉" in there.cli("peer", "list").stdout

    text = "請審查\n  the plan 🐉\n"
    sent = here.json("send", "--as", "lily", "ada", "-", "--action", "do", stdin=text)
    (mail,) = there.json("inbox", "ada")
    expected = {
        "id": sent["message_id"],
        "from": "lily",
        "action": "do",
        "reply": "no",
        "ref": None,
    }
    assert mail.items() >= {**expected, "body": text.replace("\n", os.linesep)}.items()
    there.cli("peer", "remove", "lily")
    assert here.json("send", "--as", "lily", "ada", "hi", check=False)["status"] == "unauthorized"


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (("name: ada", "name: ../../ada"), "not a usable name"),
        (("127.0.0.1", "169.254.0.1"), "will not be dialled"),
        (("public_key", "secret"), "no public_key"),
        (("id: ada", "name: bob\nid: ada"), "several identities"),
        (("", ""), "own agents"),
    ],
)
def test_an_identity_that_cannot_be_used_is_refused_and_not_saved(site, edit, cause):
    identity = site.agent("ada").cli("peer", "export", "ada").stdout.replace(*edit)
    assert cause in site.cli("peer", "add", "-", stdin=identity, check=False).stderr
    assert not list(site.folder.rglob("identity.yaml"))


@pytest.mark.parametrize(
    "words",
    [
        "nonsense",
        "send ada",
        "send --as ada bob hi --action now",
        "inbox nobody",
        "thread nothing",
        "pause nobody",
        "agent remove nobody",
        "agent add ada --turns -1",
        "peer export nobody",
        "peer add no-such-file",
        "peer sync",
        "send --as ada ada hi --wait nan",
        "trace leave key title --ttl inf",
        "agent add bob --description caf\udce9",
        "register ada",
        "run ada -- no-such-program",
        "import dsh no-such-file",
    ],
)
def test_a_failure_is_one_line_and_a_non_zero_status(site, words):
    done = site.agent("ada").cli(*words.split(), check=False)
    assert done.returncode
    assert len(done.stderr.splitlines()) == 1


@pytest.mark.parametrize(("words", "meant"), [("stauts", "status"), ("pause adda", "ada")])
def test_a_typo_is_met_with_what_was_meant(site, words, meant):
    assert f"Did you mean {meant}?" in site.agent("ada").cli(*words.split(), check=False).stderr


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["send", "--as", "ada", "ada", "- one"], "Put -- before"),
        (["send", "--as", "ada", "ada", "caf\udce9"], "not UTF-8"),
        (["send", "--as", "ada", "ada", "hi"], "Start the recipient"),
        (["trace", "leave", "key", "title", "--ttl", "-5"], "--ttl"),
        (["run", "ada", "--", "../antline/antline.toml"], "not an executable"),
    ],
)
def test_a_failure_names_its_cause_in_the_terms_of_the_command(site, words, cause):
    assert cause in site.agent("ada").cli(*words, check=False).stderr


def test_a_home_that_cannot_be_made_names_the_variable(site):
    done = site.cli("log", check=False, env={"ANTLINE_HOME": str(site.home.settings)})
    assert "Set ANTLINE_HOME" in done.stderr


@pytest.mark.skipif(sys.platform == "win32", reason="Windows keeps a folder that is in use")
def test_a_working_folder_that_was_deleted_is_named_as_the_cause(site):
    script = f"rmdir {shlex.quote(str(site.work))}; {shlex.join(COMMAND)} trace read"
    done = subprocess.run(script, shell=True, env=site.env, cwd=site.work, capture_output=True)
    assert b"working folder no longer exists" in done.stderr


def test_a_name_that_is_not_ascii_is_refused_with_that_cause(site):
    said = site.cli("agent", "add", "审核员", check=False).stderr
    assert ("ASCII" in said, "--description" in said) == (True, True)


def test_a_home_whose_port_another_has_says_so_and_exports_no_url(site, new_site):
    site.agent("ada", offline="keep").start()
    second = new_site().set("mesh", port=site.port)
    taken = f"Cannot listen on 127.0.0.1:{site.port}"
    for _ in "without a node", "with one":
        assert taken in second.cli("agent", "add", "ada").stderr
        refused = second.cli("peer", "export", "ada", check=False)
        assert (refused.returncode, refused.stdout, taken in refused.stderr) == (1, "", True)
        second.cli("status")
    site.stop()
    assert site.url in second.cli("peer", "export", "ada").stdout
    with pytest.raises(OSError):
        socket.create_server(("127.0.0.1", site.port))


@pytest.mark.parametrize("dress", [str, lambda text: f"\ufeff# Us\n---\n{text}\n---\n\n"])
def test_several_agents_and_the_person_are_exported_and_added_at_once(new_site, dress):
    here, there = new_site().agent("lily", offline="keep"), new_site().set("fleet", name="Desk")
    there.agent("ada", description="One\n---\nTwo").agent("bob")
    exported = dress(there.cli("peer", "export", "ada", "Bob", "me", "ada").stdout)
    (here.work / "them.yaml").write_text(exported, encoding="utf-8", newline="\r\n")
    added = here.json("peer", "add", "them.yaml")
    assert [row["name"] for row in added] == ["ada", "bob", "me.desk"]
    there.knows(here.start().peer("lily")).cli("send", "--as", "me", "lily", "Hello.")
    assert [mail["from"] for mail in here.json("inbox", "lily")] == ["me.desk"]


def test_no_identity_of_a_file_is_added_if_one_cannot_be(new_site):
    here, there = new_site().agent("bob"), new_site().agent("ada").agent("bob")
    exported = there.cli("peer", "export", "ada", "bob").stdout
    assert "own agents" in here.cli("peer", "add", "-", stdin=exported, check=False).stderr
    assert not here.home.peers.exists()
