import json

import pytest

from antline.errors import InvalidInput
from antline.home import Home
from antline.hosts import qwen_code

OWN = {
    "hooks": {"Stop": [{"hooks": [{"type": "command", "command": "say 完成"}]}]},
    "mcpServers": {"other": {"command": "other"}},
    "dualOutput": {"inputFile": "/my/own"},
    "ui": {},
}


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.setenv("QWEN_HOME", str(tmp_path))
    return tmp_path / "settings.json"


def test_connect_keeps_the_users_settings_and_disconnect_leaves_only_those(file):
    file.write_bytes(b"\xef\xbb\xbf" + json.dumps(OWN, indent=1).replace("\n", "\r\n").encode())
    assert qwen_code.disconnect(Home()) == []
    file.write_bytes(qwen_code.connect(Home())[0].after)
    connected = json.loads(file.read_bytes())
    assert connected["hooks"]["Stop"][0] == OWN["hooks"]["Stop"][0]
    assert connected["dualOutput"] == OWN["dualOutput"]
    assert json.loads(qwen_code.connect(Home())[0].after) == connected
    assert json.loads(qwen_code.disconnect(Home())[0].after) == OWN


def test_disconnect_removes_a_file_that_holds_only_our_settings(file):
    file.write_bytes(qwen_code.connect(Home())[0].after)
    assert qwen_code.disconnect(Home())[0].after is None


@pytest.mark.parametrize("text", ["// Mine.\n{}", "[]", '{"hooks": 1}', '{"env": null}'])
def test_settings_that_cannot_be_rewritten_whole_are_refused(file, text):
    file.write_text(text)
    with pytest.raises(InvalidInput, match="plain JSON"):
        qwen_code.connect(Home())
