"""Text goes into a command and comes out of it unchanged, whatever the system's habits."""

import pytest

# What Python on Windows takes for a pipe, in Western Europe and in China.
CODE_PAGES = ["cp1252", "cp936"]


@pytest.mark.parametrize("code_page", CODE_PAGES)
def test_a_pipe_gets_utf_8(site, code_page):
    site.agent("ada").agent("lily", offline="keep").start().send("ada", "lily", "审查 🐉")
    env = {"PYTHONIOENCODING": code_page}
    assert all(text in site.cli("log", env=env).stdout for text in ("ada → lily", "审查 🐉"))
    assert "审查" in site.cli("agent", "remove", "审查", env=env, check=False).stderr


@pytest.mark.parametrize("text", ["*", "~", "$SECRET or %SECRET%"])
def test_an_argument_is_not_expanded(site, text):
    (site.work / "notes.txt").touch()
    site.agent("ada").agent("lily", offline="keep").start()
    site.cli("send", "--as", "ada", "lily", text, env={"SECRET": "hunter2"})
    assert site.inbox("lily") == [text]
