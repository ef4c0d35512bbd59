"""Installed outside the checkout, the demo runs and leaves nothing behind."""

import os
import shutil
import subprocess
from pathlib import Path

import psutil
import pytest

from antline.demo.dsh import scrubbed_environment
from antline.hosts.launch import find_program

CHECKOUT = Path(__file__).parents[1]
SCRIPTS = "Scripts" if os.name == "nt" else "bin"


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, encoding="utf-8", **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.timeout(900)
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs_from_a_clean_install(tmp_path, source):
    uv, venv = find_program("uv"), tmp_path / "venv"
    if source == "wheel":
        run(uv, "build", "--wheel", "--out-dir", tmp_path, CHECKOUT)
        url = next(tmp_path.glob("*.whl")).as_uri()
    else:
        url = f"git+{CHECKOUT.as_uri()}"
    run(uv, "venv", venv, cwd=CHECKOUT)
    run(uv, "pip", "install", "--python", venv, f"antline[dsh] @ {url}", cwd=tmp_path)

    home = tmp_path / "user"
    env = scrubbed_environment(home) | {"PYTHONUTF8": "1"}
    shown = run(shutil.which("antline", path=venv / SCRIPTS), "demo", env=env, cwd=home)
    for event in ("no API key", "w1 was woken", "has claimed it", "Stalled (silent)"):
        assert event in shown
    assert [path.name for path in home.rglob("*")] == ["tmp"]
    commands = (" ".join(each.info["cmdline"] or ()) for each in psutil.process_iter(["cmdline"]))
    assert [command for command in commands if str(venv) in command] == []
