"""`antline import dsh`"""

import json
import time

import pytest

from antline import settings
from antline.demo.model import Call
from antline.field.folder import file_name
from antline.home import Home
from antline.mesh import vault
from antline.mesh.identity import Peer
from antline.mesh.keys import agent_key, fingerprint
from tests.rigs.dsh import DshRig
from tests.rigs.field import BareHost, put_line, repository, traces
from tests.rigs.site import Outsider

PATCH = """\
# 我的設定
- id: sandbox-policy
  config:
    mode: !!js process.env.MODE ?? 'workspace-write'
- id: dsh-mesh
  config:
    port: PORT
    allow: [192.0.2.0/24]
    fleetRoot: vault
    replayWindowMs: '60000'
    durableRoute: !!js process.env.ROUTE
    cacheDir: somewhere
    maxBodyBytes: lots
    self: ada
    agents:
      Ada:
        sessionId: desk
        keyPath: keys/ada.pem  # Stays where it is.
        wake: [hermes, no]
        wakeBudgetMs: 1500
        url: http://elsewhere.test/
      bob:
- insert:
    - {id: viewer, name: '@acme/mesh-viewer', config: {host: 0.0.0.0}}
    - {id: old, name: dsh-fleet-mesh, disabled: true, config: {host: 0.0.0.0}}
    - id: traces
      name: '@local/dsh-stigmergy'
      config: {maxEntries: 3, promptSection: false}
- id: traces
  config: {directory: .traces, scope: tree, maxEntries: 500}
"""


@pytest.fixture
def patch(site):
    site.old_key = agent_key(Home(site.folder / "old"), "ada", None)
    path = site.folder / "old" / "cordis.patch.yml"
    path.write_text(PATCH.replace("PORT", str(site.port)), encoding="utf-8")
    return path


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_each_key_is_carried_over_or_named(site, patch, encoding):
    patch.write_text(patch.read_text(encoding="utf-8"), encoding=encoding, newline="\r\n")
    before = patch.read_bytes()
    report = site.json("import", "dsh", patch)
    left = ["durableRoute", "cacheDir", "maxBodyBytes", "self", "agents.Ada.url"]
    assert set(report["skipped"]) == {"old", *(f"dsh-mesh.{key}" for key in left)}
    assert report["new_keys"] == ["bob"]
    site.cli("import", "dsh", patch)

    got = settings.load(site.home.settings)
    assert (got.mesh.allow, got.mesh.replay_window_s) == (("192.0.2.0/24",), 60)
    assert got.mesh.host == "127.0.0.1"
    assert got.mesh.identity_dirs == (str(patch.parent / "vault"),)
    ada = got.agents["ada"]
    assert (ada.wake, ada.wake_budget_s, ada.session_id) == (("hermes", "no"), 1.5, "desk")
    assert got.agents["bob"].preset == "bob"
    assert got.field == settings.FieldSettings(scope="session", directory=".traces", max_entries=50)
    assert patch.read_bytes() == before
    assert not (site.home.keys / "ada.pem").exists()


def test_after_the_move_peers_key_and_traces_carry_on(site, patch):
    hermes = Outsider("hermes", site)
    vault.save(patch.parent / "vault", Peer("hermes", None, bytes(hermes.key.verify_key)))
    trace = {"key": "db", "title": "Use SQLite", "detail": "Why", "author": "a", "role": "root"}
    trace |= {"from": "desk", "updatedAt": time.time() * 1000, "expiresAt": None}
    (site.work / ".traces").mkdir()
    line = json.dumps({"v": 1, "op": "put", "trace": trace})
    (site.work / ".traces" / file_name("session", "desk")).write_text(line + "\n")

    site.cli("import", "dsh", patch)
    ada = DshRig(site).start()
    first, read = ada.turn("desk", Call("stigmergy_read"))
    assert "Use SQLite" in first.news
    assert "> Why" in read.results[0]
    site.settled("ada")
    assert hermes.send("ada", "as before", action="do")[1]["mode"] == "followup"
    assert ada.sees("> as before")
    assert site.status("ada")["fingerprint"] == fingerprint(bytes(site.old_key.verify_key))


@pytest.mark.parametrize(
    "text",
    [
        "",
        "a: b",
        "- id: other",
        "- [",
        "- 1\n- &a [*a]",
        "- !!bool maybe",
        "[{id: mesh}, {id: dsh-mesh}]",
    ],
)
def test_a_file_without_the_plugins_rows_is_an_error_and_changes_nothing(site, patch, text):
    patch.write_text(text)
    before = site.home.settings.read_bytes()
    assert str(patch) in site.cli("import", "dsh", patch, check=False).stderr
    assert site.home.settings.read_bytes() == before


def test_what_the_plugin_kept_in_a_subfolder_joins_the_workspace_when_it_is_imported(site):
    folder = repository(site.work) / "src"
    old = folder / ".dsh-stigmergy" / file_name("workspace", str(folder))
    old.parent.mkdir(parents=True)
    old.write_bytes(put_line("kept") + put_line("cleared") + put_line("expired", expiresAt=1))
    ada = BareHost(site.start()).session("ada", folder)
    assert (ada.step(), old.exists()) == ("", True)
    assert site.json("import", "traces") == [{"file": str(old), "problem": None}]
    assert "workspace note cleared" in ada.step()
    ada.clear("cleared")
    assert site.json("import", "traces") == []
    assert list(traces(site)) == ["kept"]


def test_a_plugin_that_had_no_scope_set_keeps_writing_to_the_session(site, patch):
    patch.write_text("- id: stigmergy")
    assert site.json("import", "dsh", patch)["field"] == {"scope": "session"}
