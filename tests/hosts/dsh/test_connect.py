"""`antline connect dsh` edits a file that is the user's."""

import json
import subprocess
from pathlib import Path

import pytest

import antline
from antline.door.start import COMMAND
from antline.hosts.launch import find_program
from tests.rigs.dsh import DshRig

ROW = "- id: tool-web  # mine\n  disabled: !!js process.platform === 'win32'\n"
FILES = {
    "missing": None,
    "as DSH makes it": "# Your patch layer\n[]\n",
    "rows and tags": f"# 我的\n{ROW}\n\n",
    "no last newline": ROW.rstrip(),
    "from Windows": "\ufeff" + ROW.replace("\n", "\r\n"),
    "empty list from Windows": "\ufeff[]\r\n",
    "indented": "".join(f"  {line}\n" for line in ROW.splitlines()),
    "blank": "\n\n",
}


@pytest.fixture
def patch(site):
    site.env["DSH_HOME"] = str(site.folder / "dsh")
    site.env["DSH_TELEMETRY_DISABLED"] = "1"
    (site.folder / "dsh").mkdir()
    return site.folder / "dsh" / "cordis.patch.yml"


@pytest.mark.parametrize("text", FILES.values(), ids=FILES)
def test_dsh_reads_the_connected_file_and_disconnect_restores_every_byte(site, patch, text):
    if text is not None:
        patch.write_bytes(text.encode())
    site.cli("connect", "dsh")
    once = patch.read_bytes()
    assert site.json("connect", "dsh")["changes"] == []
    assert patch.read_bytes() == once
    dump = [find_program("dsh"), "--profile", "sdk", "--dump-config"]
    assert b"adapter.mjs" in subprocess.check_output(dump, env=site.env, cwd=site.work)
    site.cli("disconnect", "dsh")
    assert (patch.read_bytes().decode() if patch.exists() else None) == text


def test_a_dry_run_shows_the_change_and_makes_none(site, patch):
    assert "+- insert:" in site.cli("connect", "dsh", "--dry-run").stdout
    assert not patch.exists()


@pytest.mark.parametrize("text", ["rows: 1\n", "- [\n", "[{id: x}]\n", f"{ROW}...\n"])
def test_a_file_that_cannot_take_a_row_is_named_and_left_alone(site, patch, text):
    patch.write_text(text)
    assert str(patch) in site.cli("connect", "dsh", check=False).stderr
    assert patch.read_text() == text


def test_run_gives_dsh_a_home_if_the_user_has_set_none(site):
    env = {"DSH_TELEMETRY_DISABLED": "1"}
    dumped = site.cli("run", "ada", "--", find_program("dsh"), "sdk", "--dump-config", env=env)
    assert "adapter.mjs" in dumped.stdout
    assert (site.folder / "user" / ".dsh" / "profiles").is_dir()


def test_the_row_that_version_0_1_wrote_still_works_and_is_removed(site):
    host = DshRig(site.agent("ada"), env={"ANTLINE_AGENT": "ada"})
    adapter = Path(antline.__file__).parent / "hosts" / "dsh" / "adapter.mjs"
    config = {"home": str(site.home.path), "command": COMMAND}
    row = json.dumps({"id": "antline", "name": adapter.as_uri(), "config": config})
    patch = Path(host.env["DSH_HOME"], "cordis.patch.yml")
    begin = "# antline: begin (`antline disconnect dsh` removes this)"
    patch.write_text(f"{begin}\n- insert: [{row}]\n# antline: end")
    del host.env["ANTLINE_HOME"]
    assert "You are ada" in host.start().turn("desk")[0].system
    site.cli("disconnect", "dsh", env=host.env)
    assert not patch.exists()
