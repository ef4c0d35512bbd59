"""`antline connect codex` and `disconnect codex`, on config.toml as people really keep it."""

import tomllib

import pytest
import tomlkit
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from antline.errors import InvalidInput
from antline.home import Home
from antline.hosts import codex
from tests.rigs.codex import CodexRig

TOP = ["# My settings", 'model = "决定"  # For now.', "thread_unload_delay_secs = 600", ""]
TABLES = [
    '[mcp_servers.docs]\ncommand = "docs"\n',
    '[[hooks.Stop]]\n[[hooks.Stop.hooks]]\ntype = "command"\ncommand = "say done"',
    '# Trusted.\n[projects."/a b"]\ntrust_level = "trusted"',
    '[hooks.state."x:stop:0:0"]\ntrusted_hash = "sha256:0"\n\n',
    '[[hooks.Stop]]\n# Two.\nhooks = [{type = "command", command = "date"}]\n# End.',
    '[shell_environment_policy]\ninherit = "core"',
    '[shell_environment_policy.set]\nEDITOR = "ed"\n',
]


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setenv("CODEX_HOME", str(tmp_path))
    return tmp_path / "config.toml"


def apply(command):
    (change,) = command(Home("/somewhere"))
    if change.after is None:
        change.path.unlink(missing_ok=True)
    else:
        change.path.write_bytes(change.after)
    return change.after and tomllib.loads(change.after.decode("utf-8-sig"))


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    top=st.lists(st.sampled_from(TOP), unique=True),
    tables=st.lists(st.sampled_from(TABLES), unique=True, min_size=1),
    ending=st.sampled_from(["", "\n", "\n\n"]),
    newline=st.sampled_from(["\n", "\r\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig"]),
)
def test_connect_keeps_every_line_and_disconnect_restores_every_byte(
    path, top, tables, ending, newline, encoding
):
    text = "\n".join(top + tables) + ending
    path.write_bytes(before := text.replace("\n", newline).encode(encoding))
    assert "antline" in apply(codex.connect)["mcp_servers"]
    connected = path.read_bytes()
    assert set(text.splitlines()) <= set(connected.decode(encoding).splitlines())
    apply(codex.connect)
    assert path.read_bytes() == connected
    apply(codex.disconnect)
    assert path.read_bytes() == before


def test_a_file_that_connect_made_is_removed_again(path):
    apply(codex.connect)
    apply(codex.disconnect)
    assert not path.exists()


@pytest.mark.parametrize(
    "text",
    [
        'mcp_servers = {docs = {command = "docs"}}\n',
        'mcp_servers.docs.command = "docs"\n',
        '[shell_environment_policy]\nset = {EDITOR = "ed"}\n',
        '[hooks]\nStop = [{hooks = [{type = "command", command = "say done"}]}]\n',
    ],
)
def test_inline_and_dotted_tables_keep_their_settings(path, text):
    path.write_text(text)
    connected = apply(codex.connect)
    assert connected["shell_environment_policy"]["set"]["ANTLINE_INSIDE"] == "-"
    assert connected["hooks"]["Stop"][-1]["hooks"][0]["server"] == "antline"
    assert apply(codex.disconnect) == tomllib.loads(text)


def test_comments_in_and_around_our_tables_outlive_them(path):
    apply(codex.connect)
    path.write_text(
        path.read_text().replace("[mcp_servers.antline]", "# A.\n[mcp_servers.antline]")
    )
    path.write_text(path.read_text().replace("\nargs =", "\n# B.\nenabled = false\nargs ="))
    apply(codex.disconnect)
    assert path.read_text().split("#")[1:] == [" A.\n", " B.\n"]


def test_disconnect_keeps_what_was_added_since(path):
    apply(codex.connect)
    document = tomlkit.parse(path.read_text())
    document["shell_environment_policy"]["set"]["EDITOR"] = "ed"
    document["mcp_servers"]["antline"]["enabled"] = False
    document["mcp_servers"]["docs"] = {"command": "docs"}
    path.write_text(tomlkit.dumps(document))
    assert apply(codex.disconnect) == {
        "shell_environment_policy": {"set": {"EDITOR": "ed"}},
        "mcp_servers": {"docs": {"command": "docs"}},
    }
    assert "antline" not in path.read_text()


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"model = ", "Invalid value"),
        ('model = "x"'.encode("utf-16"), "utf-8"),
        (b"hooks = 3", "Expected `object`.*hooks"),
        (b"[hooks]\nStop = 3", "got `int`.*hooks"),
        (b'[mcp_servers.antline]\ncommand = "antline"', "already has an MCP server named antline"),
    ],
)
def test_a_file_that_cannot_be_edited_is_refused_with_the_cause(path, data, cause):
    path.write_bytes(data)
    with pytest.raises(InvalidInput, match=cause):
        codex.connect(Home("/somewhere"))


def test_a_server_of_that_name_which_the_user_added_is_not_ours_to_remove(path):
    path.write_text(text := '[mcp_servers.antline]\ncommand = "antline"\n')
    assert apply(codex.disconnect) == tomllib.loads(text)


def test_codex_keeps_its_own_edits_through_a_disconnect(site):
    host = CodexRig(site.start())
    host.start().turn()
    host.kill()
    site.cli("disconnect", "codex", env=host.env)
    assert "antline" not in (text := host.settings.read_text()).replace(str(site.folder), "")
    assert tomllib.loads(text)["tui"]["screen_reader_detection_done"]


def test_a_file_that_was_empty_is_left_empty(path):
    path.touch()
    apply(codex.connect)
    apply(codex.disconnect)
    assert path.read_bytes() == b""


@pytest.mark.parametrize("quote", ['"', "'"])
def test_hooks_that_the_user_adds_after_ours_keep_their_approvals(path, quote):
    def approvals(settings):
        state = settings["hooks"]["state"]
        return {
            hook["command"]: state[f"{path}:stop:{place}:0"]["trusted_hash"]
            for place, group in enumerate(settings["hooks"]["Stop"])
            if "command" in (hook := group["hooks"][0])
        }

    apply(codex.connect)
    with path.open("a") as file:
        for place, name in enumerate(["one", "two"], 1):
            file.write(f'\n\n[[hooks.Stop]]\nhooks = [{{type = "command", command = "{name}"}}]\n')
            file.write(
                f'[hooks.state.{quote}{path}:stop:{place}:0{quote}]\ntrusted_hash = "{name}"'
            )
    edited, approved = path.read_bytes(), {"one": "one", "two": "two"}
    apply(codex.connect)
    assert path.read_bytes() == edited

    (moved,) = codex.connect(Home("/elsewhere"))
    assert approvals(tomllib.loads(moved.after.decode())) == approved
    disconnected = apply(codex.disconnect)
    assert (approvals(disconnected), len(disconnected["hooks"]["state"])) == (approved, 2)
