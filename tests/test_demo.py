"""The environment that the demo gives its programs."""

import os
import platform
import subprocess
import sys
from unittest import mock

from antline.demo.dsh import scrubbed_environment

# From these, Python and DSH's launcher learn the platform, and Windows finds its own programs.
WINDOWS = {
    "PROCESSOR_ARCHITECTURE": "x86",
    "PROCESSOR_ARCHITEW6432": "AMD64",
    "SYSTEMROOT": r"C:\Windows",
    "SYSTEMDRIVE": "C:",
    "WINDIR": r"C:\Windows",
    "PROGRAMFILES": r"C:\Program Files",
    "PROGRAMFILES(X86)": r"C:\Program Files (x86)",
}
PERSONAL = ("DEEPSEEK_API_KEY", "HTTPS_PROXY", "PATH_TOKEN", "ANTLINE_HOME", "APPDATA", "HOME")


def test_the_machines_facts_are_kept_and_nothing_of_the_users(tmp_path):
    with mock.patch.dict(os.environ, WINDOWS | dict.fromkeys(PERSONAL, "mine")):
        environment = scrubbed_environment(tmp_path)
    assert WINDOWS.items() <= environment.items()
    assert "mine" not in environment.values()


def test_python_still_knows_its_processor(tmp_path):
    """DSH's launcher picks its program by that."""
    ask = [sys.executable, "-c", "import platform; print(platform.machine())"]
    answer = subprocess.check_output(ask, env=scrubbed_environment(tmp_path), text=True)
    assert answer.strip() == platform.machine() != ""
