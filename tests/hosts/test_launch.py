"""On Windows, a host's arguments must not pass through cmd.exe, which would parse them again."""

import json
import os
import subprocess

import pytest

from antline.errors import InvalidInput
from antline.hosts.launch import command_line
from tests.rigs.install import TOOLS
from tests.rigs.waiting import missing

ARGUMENTS = ["-c", 'hooks = {"/<session-flags>/a b" = "%PATH% & ^ | !"}', "two\nlines"]


@pytest.fixture
def npm_launcher(tmp_path, monkeypatch):
    """Has npm's own code write the .cmd file for a program."""
    if not (shim := TOOLS.parent / "lib/node_modules/npm/node_modules/cmd-shim").exists():
        missing("npm")
    monkeypatch.setenv("PATH", f"{TOOLS}{os.pathsep}{os.environ['PATH']}")

    def write(name, text):
        (folder := tmp_path / "my 程序" / "node_modules" / "@maker").mkdir(parents=True)
        (folder / name).write_text(text)
        launcher = folder.parents[1] / "codex"
        script = "const [, shim, from, to] = process.argv; require(shim)(from, to)"
        subprocess.run(["node", "-e", script, shim, folder / name, launcher], check=True)
        return f"{launcher}.cmd", str(folder / name)

    return write


def test_a_script_behind_npms_launcher_gets_its_arguments_as_they_are(npm_launcher):
    script = "#!/usr/bin/env node\nconsole.log(JSON.stringify(process.argv.slice(2)))"
    launcher, _ = npm_launcher("codex.js", script)
    assert json.loads(subprocess.check_output(command_line([launcher, *ARGUMENTS]))) == ARGUMENTS


def test_a_native_program_behind_npms_launcher_is_run_itself(npm_launcher):
    launcher, program = npm_launcher("claude.exe", "MZ")
    assert command_line([launcher, *ARGUMENTS]) == [program, *ARGUMENTS]


def test_another_batch_file_is_given_only_what_cmd_leaves_alone(tmp_path):
    (batch := tmp_path / "codex.BAT").write_text("@echo off\r\nset A=1\r\nreal-codex %*\r\n")
    batch.chmod(0o755)
    assert command_line([str(batch), "a b"]) == [str(batch), "a b"]
    with pytest.raises(InvalidInput, match="is a batch file"):
        command_line([str(batch), "a > b"])
