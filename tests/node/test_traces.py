"""Leaving, reading and clearing, through a real node. Tests of a `team` run on every store."""

import json

import pytest

from antline.errors import InvalidInput
from antline.field.folder import file_name
from tests.rigs.field import BareHost, git, put_line, repository, traces
from tests.rigs.nats import with_scope
from tests.rigs.site import Site


@pytest.fixture(scope="module", params=["session", "workspace", "fleet", "memory"])
def store(request, tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("site").resolve())
    scope = request.param.replace("memory", "workspace")
    try:
        host = BareHost(with_scope(site, scope))
        site.set("field", scope=scope, directory="" if request.param == "memory" else ".field")
        yield host, scope
    finally:
        site.close()


@pytest.fixture
def team(store, request):
    """A root session and its subagent, on an empty field, and the scope that they write to."""
    host, scope = store
    ada = host.session(request.node.originalname, label="ada")
    kim = host.session("kim", root=ada.session.id)
    yield ada, kim, scope
    for key in traces(host.site):
        host.site.tool("stigmergy_clear", key=key, scope=None if scope == "session" else scope)
    kim.close()
    ada.close()


def read(worker, *keys):
    return worker.tool("read", keys=keys).data["traces"]


def test_a_trace_is_shown_once_to_others_and_never_to_its_writer(team):
    ada, kim, scope = team
    assert ada.leave("db", "Use SQLite", detail="See db.py") == f'Left "db" in the {scope} field.'
    text = kim.step()
    assert f"- {scope} note db by ada" in text
    assert "db.py" not in text
    assert kim.step() == ""
    assert "db" not in ada.step()
    assert "\n> See db.py" in kim.tool("read").text
    assert kim.clear("db") == f'Cleared "db" from the {scope} field.'
    assert f"- {scope} db is gone" in ada.step()
    assert "db" not in kim.step()
    assert kim.clear("db") == 'There is no trace "db".'


def test_a_replacement_counts_up_and_text_is_tidied(team):
    ada, kim, _ = team
    ada.leave("db")
    kim.leave(" db\n", " Use\n\tSQLite ", detail=" a\n b ", kind="decision", author="x" * 50)
    (found,) = read(ada)
    assert [
        found[name] for name in ("key", "title", "detail", "kind", "author", "role", "rev")
    ] == [*("db", "Use SQLite", "a\n b", "decision", "x" * 40, "subagent", 2)]


def test_any_key_works_and_stands_only_for_itself(team):
    ada, kim, _ = team
    keys = ["决定 a", "a.b", "a.*", "*", ">", "../x", "A.B", "a\nb", "🐜" * 60, "中" * 120]
    for key in keys:
        ada.leave(key)
    assert [[each["key"] for each in read(kim, key)] for key in keys] == [[key] for key in keys]
    kim.clear("*")
    assert len(read(ada)) == len(keys) - 1


def test_text_past_a_limit_is_refused_and_replaces_nothing(team):
    ada, _, _ = team
    ada.leave("k", "x" * 160, detail="\x01" * 4000)
    for change, limit in (({"title": "x" * 161}, 160), ({"detail": "x" * 4001}, 4000)):
        with pytest.raises(InvalidInput, match=f"the limit is {limit}"):
            ada.leave("k", **change)
    assert read(ada)[0]["rev"] == 1


def test_traces_live_for_as_long_as_they_were_asked_to(team):
    ada, kim, _ = team
    for key, minutes in (("default", None), ("stays", 0), ("clamped", 10**9), ("brief", 0.001)):
        ada.leave(key, ttl_minutes=minutes)
    ada.sees("brief is gone")
    lives = {
        each["key"]: each["expires_at"] and round((each["expires_at"] - each["updated_at"]) / 60)
        for each in read(kim)
    }
    assert lives == {"default": 90, "stays": None, "clamped": 10_080}
    kim.leave("brief")
    assert read(kim, "brief")[0]["rev"] == 1


def test_a_crowded_field_shows_the_decision_and_counts_the_rest(team):
    ada, kim, _ = team
    ada.leave("old", kind="decision")
    for number in range(30):
        ada.leave(f"k{number}")
    lines = [line for line in kim.step().splitlines()[1:] if "running" not in line]
    assert "decision old" in lines[0]
    assert lines[12:] == ["19 more hidden: stigmergy_read lists them"]


def test_scopes_nest_and_clear_takes_the_narrowest(site, tmp_path):
    host = BareHost(with_scope(site, "fleet"))
    ada, neighbour, far = host.session("ada"), host.session("kim"), host.session("far", tmp_path)
    for scope in (None, "workspace", "fleet"):
        ada.leave("k", scope=scope)
    seen = [sorted(each["scope"] for each in read(who)) for who in (ada, neighbour, far)]
    assert seen == [["fleet", "session", "workspace"], ["fleet", "workspace"], ["fleet"]]
    cleared = [ada.tool("clear", key="k").data["scope"] for _ in range(4)]
    assert cleared == ["session", "workspace", "fleet", None]


@pytest.mark.parametrize(
    ("setting", "scope"), [({}, "workspace"), ({"scope": "session"}, "session")]
)
def test_by_default_agents_write_to_the_workspace_and_other_sessions_to_their_own(
    site, setting, scope
):
    host = BareHost(site.agent("lead").agent("lily").set("field", **setting).start())
    lead, lily = host.session("desk", agent="lead"), host.session("other", agent="lily")
    assert lead.leave("db", kind="decision") == f'Left "db" in the {scope} field.'
    assert host.session("helper", root="desk").leave("k") == f'Left "k" in the {scope} field.'
    assert host.session("stranger").leave("mine") == 'Left "mine" in the session field.'
    assert len(read(lily)) == (2 if scope == "workspace" else 0)


def test_the_commands_write_a_mirror_that_git_ignores_and_a_restart_keeps(site):
    repository(site.work)
    site.cli("trace", "leave", "决定", "Use \x1b[2J SQLite", "--detail", "a\nb", "--as", "kim")
    BareHost(site).session("desk").leave("private")
    site.stop()
    found = site.json("trace", "read")
    assert [(each["key"], each["scope"], each["author"]) for each in found] == [
        ("private", "session", "desk"),
        ("决定", "workspace", "kim"),
    ]
    assert "\x1b" not in site.cli("trace", "read").stdout
    assert git(site.work, "status", "--porcelain") == ""
    mirrors = sorted((site.work / ".dsh-stigmergy").glob("*.jsonl"))
    assert [each.name for each in mirrors] == ["s_desk.jsonl", file_name("w", str(site.work))]
    for mirror in mirrors:  # By dsh-stigmergy's rule for required fields.
        written = json.loads(mirror.read_bytes())["trace"]
        texts = [written[name] for name in ("key", "title", "detail", "author", "role", "from")]
        assert {type(each) for each in texts} == {str}
        assert type(written["updatedAt"]) is int


def test_a_line_added_from_outside_is_in_the_next_step(site):
    ada = BareHost(site.start()).session("ada")
    ada.leave("first")
    with (site.work / ".dsh-stigmergy" / "s_ada.jsonl").open("ab") as file:
        file.write(b"broken\n" + put_line("ci"))
    assert 'ci by a1b2c3: "About ci"' in ada.step()
    assert "skipped 1 broken line" in ada.tool("read").text


def test_sessions_whose_ids_differ_only_outside_ascii_have_a_mirror_each(site):
    host = BareHost(site.start())
    host.session("任务一").leave("private")
    assert read(host.session("任务二")) == []


def test_a_mirror_that_two_such_sessions_shared_gives_each_its_own_traces(site):
    old = site.work / ".dsh-stigmergy" / "s____.jsonl"
    old.parent.mkdir()
    writers = {"one": "任务一", "helped": "a-subagent", "two": "任务二"}
    old.write_bytes(b"".join(put_line(key, **{"from": who}) for key, who in writers.items()))
    host = BareHost(site.start())
    found = [[each["key"] for each in read(host.session(name))] for name in ("任务一", "任务二")]
    assert found == [["helped", "one"], ["two"]]
    assert len(site.tool("stigmergy_read")["traces"]) == 3


def test_a_worktree_that_was_removed_is_not_made_again(site, tmp_path):
    git(repository(site.work), "worktree", "add", worktree := tmp_path / "task")
    ada = BareHost(site.start()).session("ada", worktree)
    ada.leave("before", scope="session")
    git(site.work, "worktree", "remove", worktree)
    assert "in memory only" in ada.leave("after", scope="session")
    git(site.work, "worktree", "add", worktree)


def test_a_project_that_is_renamed_keeps_its_field_and_what_is_then_cleared_stays_so(site):
    site.cli("trace", "leave", "kept", "A fact", "--claim", "--as", "kim")
    site.cli("trace", "leave", "cleared", "A fact")
    moved = site.work.rename(site.folder / "renamed")
    site.work.mkdir()
    site.cli("trace", "clear", "cleared", cwd=moved)
    site.stop()
    (trace,) = site.json("trace", "read", cwd=moved)
    assert (trace["key"], trace["author"], trace["claim"]) == ("kept", "kim", True)


def test_a_trace_that_cannot_be_saved_says_so_and_outlives_many_other_boards(site, tmp_path):
    (site.work / ".dsh-stigmergy").write_text("A file is in the way.")
    assert "in memory only" in site.cli("trace", "leave", "k", "A fact").stdout
    for number in range(100):
        site.call("tool", name="stigmergy_read", arguments={}, cwd=str(tmp_path / str(number)))
    assert list(traces(site)) == ["k"]


def test_a_session_sees_who_runs_in_its_tree_and_named_agents_in_its_workspace(site):
    host = BareHost(site.agent("lily").start())
    ada, stranger = host.session("ada"), host.session("stranger")
    others = [host.session("kim", root="ada"), host.session("desk", agent="lily")]
    for each in (stranger, *others):
        each.step()
    assert ada.step() == "[field] now:\nalso running: kim, lily"
    for each in others:
        each.idle()
    assert ada.step() == "[field] changed:\nalso running: nobody"


def test_workspaces_whose_names_look_alike_stay_apart_in_a_shared_folder(site):
    site.set("field", directory=str(site.folder / "all-traces"))
    for name in ("项目", "工程"):
        (site.work / name).mkdir()
        site.cli("trace", "leave", name, "A fact", cwd=site.work / name)
    assert [each["key"] for each in site.json("trace", "read", cwd=site.work / "项目")] == ["项目"]
