import asyncio
import errno
import json
import os
import random
from codecs import BOM_UTF8

import pytest
from filelock import FileLock

from antline.errors import StoreFailed
from antline.field import mirror as module
from antline.field.folder import MirrorFolder, file_name
from antline.field.mirror import COMPACT_AFTER, Mirror
from antline.field.trace import Claim, End
from tests.rigs.field import put_line, trace

NOW = 10.0


@pytest.fixture
def path(tmp_path):
    return tmp_path / ".dsh-stigmergy" / "w_project.jsonl"


@pytest.fixture
def mirror(path):
    return opened(path)


def opened(path):
    return Mirror("workspace", path, path.parents[1])


def append(path, data):
    path.parent.mkdir(exist_ok=True)
    with path.open("ab") as file:
        file.write(data)


def titles(mirror):
    mirror.refresh(NOW)
    return {key: each.title for key, each in mirror.traces.items()}


def on_disk(path):
    return titles(opened(path))


async def leave(mirror, key, title="ours", **fields):
    await mirror.change(key, lambda _: trace(key, title=title, **fields), NOW)


async def clear(mirror, key):
    await mirror.change(key, lambda _: None, NOW)


def test_files_are_named_as_dsh_stigmergy_names_them():
    assert file_name("session", "session-1.a") == "s_session-1.a.jsonl"
    assert file_name("workspace", "/home/我 🐜/x") == "w__home______x.jsonl"


def test_paths_too_long_for_a_file_name_still_get_one_each():
    names = {file_name("workspace", "/deep" * 60 + end) for end in "ab"}
    assert [len(name) <= 255 for name in names] == [True, True]


def test_a_mirror_that_dsh_stigmergy_wrote_opens_whole(path, mirror):
    append(
        path,
        put_line("replaced", title="old")
        + put_line("cleared")
        + put_line("决定", title="用 SQLite 🐜", detail="a\nb\u2028c\x85d", expiresAt=99_000)
        + put_line("replaced", title="new", rev=2)
        + b'{"v":1,"op":"del","key":"cleared"}\n'
        + put_line("expired", expiresAt=0)
        + put_line("overlong", title="x" * 500),
    )
    assert titles(mirror) == {"replaced": "new", "决定": "用 SQLite 🐜", "overlong": "x" * 500}
    assert mirror.traces["决定"].detail == "a\nb\u2028c\x85d"
    assert mirror.problem is None


@pytest.mark.parametrize("line_end", [b"\r\n", b"\r"])
def test_a_file_as_an_editor_saves_it_gives_the_same_traces(path, mirror, line_end):
    lines = put_line("a") + b"\n \n" + put_line("b")
    append(path, BOM_UTF8 + lines.replace(b"\n", line_end).rstrip())
    assert list(titles(mirror)) == ["a", "b"]
    assert mirror.problem is None


@pytest.mark.parametrize("end", [b"\n", b""])
def test_why_a_claim_ended_is_read_from_another_nodes_line(path, mirror, end):
    claimed = put_line("a", claim={"holder": "kim", "node": "other"})
    append(path, claimed + b'{"v":1,"op":"del","key":"a","why":"session-ended"}' + end)
    assert (titles(mirror), mirror.endings["a"].why) == ({}, End.SESSION_ENDED)


async def test_broken_lines_are_skipped_and_counted(path, mirror):
    append(path, put_line("a") + b'{"op":"put"\n\xff\n[]\n' + put_line("b"))
    await leave(mirror, "c")
    assert list(titles(mirror)) == ["a", "b", "c"]
    assert "skipped 3 broken lines. Line 2 is" in mirror.problem


async def test_a_line_from_outside_is_adopted_once_it_is_complete(path, mirror):
    await leave(mirror, "a")
    line = put_line("外")
    append(path, line[:36])
    assert (list(titles(mirror)), mirror.problem) == (["a"], None)
    append(path, line[36:])
    assert (list(titles(mirror)), mirror.problem) == (["a", "外"], None)


@pytest.mark.parametrize(("end", "keys"), [(20, ["a"]), (-1, ["torn", "a"])])
async def test_a_last_line_without_its_newline_does_not_swallow_ours(path, mirror, end, keys):
    append(path, put_line("torn")[:end])
    await leave(mirror, "a")
    assert list(titles(mirror)) == list(on_disk(path)) == keys


def test_an_edit_in_place_is_seen_even_if_the_file_ends_as_before_and_then_grows(path, mirror):
    append(path, put_line("a", title="yes") + put_line("b"))
    assert titles(mirror)["a"] == "yes"
    path.write_bytes(put_line("a", title="no!") + put_line("b") + put_line("c"))
    assert titles(mirror) == {"a": "no!", "b": "About b", "c": "About c"}
    path.write_bytes(put_line("c"))
    assert list(titles(mirror)) == ["c"]
    path.unlink()
    assert titles(mirror) == {}


@pytest.mark.parametrize("seed", range(5))
async def test_two_mirrors_and_an_outside_writer_always_agree(path, seed, monkeypatch):
    monkeypatch.setattr(module, "COMPACT_AFTER", 3)
    dice, expected = random.Random(seed), {}
    mirrors = [opened(path), opened(path)]
    for number in range(150):
        key, title, mirror = dice.choice("abcde"), "x" * number, dice.choice(mirrors)
        expected[key] = title
        match dice.choice(["leave", "leave", "clear", "append", "rewrite"]):
            case "leave":
                await leave(mirror, key, title)
            case "clear":
                await clear(mirror, key)
                del expected[key]
            case "append":
                append(path, b"junk\n" + put_line(key, title=title))
            case "rewrite":
                append(path, b"")
                path.write_bytes(b"".join(put_line(k, title=t) for k, t in expected.items()))
        assert titles(dice.choice(mirrors)) == expected


async def test_compaction_keeps_the_live_traces_and_leaves_no_other_file(path, mirror):
    append(path, put_line("outside") + put_line("expired", expiresAt=1))
    for number in range(COMPACT_AFTER + 10):
        await leave(mirror, "busy", str(number))
    assert len(path.read_bytes().splitlines()) < 20
    assert on_disk(path) == {"outside": "About outside", "busy": str(COMPACT_AFTER + 9)}
    assert set(os.listdir(path.parent)) <= {".gitignore", ".lock", path.name}


async def test_a_line_that_is_added_during_compaction_is_not_lost(path, mirror, monkeypatch):
    append(path, put_line("busy") * 300)
    monkeypatch.setattr(os, "fsync", lambda _: append(path, put_line("meanwhile")))
    await leave(mirror, "a")
    assert sorted(on_disk(path)) == sorted(titles(mirror)) == ["a", "busy", "meanwhile"]


async def test_a_compaction_that_fails_loses_nothing(path, mirror, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    append(path, put_line("busy") * 300)
    monkeypatch.setattr(os, "fsync", full)
    await leave(mirror, "a")
    assert (list(on_disk(path)), mirror.only_in_memory) == (["busy", "a"], False)


async def test_reading_and_clearing_nothing_make_no_folder(path, mirror):
    await clear(mirror, "unknown")
    assert not path.parent.exists()


@pytest.mark.parametrize("name", ["w_project.jsonl", ".lock", ".gitignore", ".compacted", ""])
@pytest.mark.parametrize("exists", [True, False])
async def test_no_symbolic_link_is_followed(path, mirror, tmp_path, name, exists, monkeypatch):
    monkeypatch.setattr(module, "COMPACT_AFTER", -9)
    elsewhere = tmp_path / "elsewhere"
    elsewhere.mkdir()
    if exists:
        (elsewhere / path.name).write_bytes(put_line("private"))
    before = {each: each.read_bytes() for each in elsewhere.iterdir()}
    if name:
        path.parent.mkdir()
    (path.parent / name).symlink_to(elsewhere / path.name if name else elsewhere)
    await leave(mirror, "a")
    assert list(titles(mirror)) == ["a"]
    assert {each: each.read_bytes() for each in elsewhere.iterdir()} == before
    assert mirror.only_in_memory == ("symbolic link" in (mirror.problem or ""))


async def test_what_could_not_be_written_lives_in_memory_and_is_saved_later(path, mirror):
    path.parent.write_text("A file is in the way.")
    await leave(mirror, "a")
    await leave(mirror, "b")
    await clear(mirror, "b")
    assert (list(titles(mirror)), mirror.only_in_memory) == (["a"], True)
    assert "cannot be written" in mirror.problem
    path.parent.unlink()
    await leave(mirror, "c")
    assert (list(on_disk(path)), mirror.problem) == (["a", "c"], None)


async def test_a_file_past_the_limit_is_neither_read_nor_replaced(path, mirror, monkeypatch):
    append(path, data := put_line("busy") * 300)
    with monkeypatch.context() as patch:
        patch.setattr(module, "MAX_BYTES", 1000)
        await leave(mirror, "a")
        assert "larger than" in mirror.problem
        assert path.read_bytes() == data
    assert sorted(titles(mirror)) == ["a", "busy"]  # A read that failed is tried again.


async def test_a_file_that_is_nearly_full_of_dead_lines_makes_room(path, mirror, monkeypatch):
    append(path, data := put_line("busy") * 20)
    monkeypatch.setattr(module, "MAX_BYTES", len(data) + 10)
    await leave(mirror, "a")
    assert (list(on_disk(path)), mirror.problem) == (["busy", "a"], None)
    await leave(mirror, "b", detail="x" * len(data))
    assert (list(on_disk(path)), mirror.only_in_memory) == (["busy", "a"], True)
    await clear(mirror, "b")
    assert (mirror.only_in_memory, mirror.problem) == (False, None)


async def test_waiting_for_the_lock_holds_up_nothing_else(path, mirror, monkeypatch):
    await leave(mirror, "a")
    with FileLock(path.with_name(".lock")):
        waiting = asyncio.create_task(leave(mirror, "b"))
        await asyncio.sleep(0)
        assert not waiting.done()
        monkeypatch.setattr(module, "LOCK_S", 0.01)
        with pytest.raises(StoreFailed, match="locked"):
            await leave(mirror, "c")
    await waiting
    assert list(on_disk(path)) == ["a", "b"]


async def test_a_mirror_that_is_taken_over_gives_its_newer_traces_but_takes_no_claim(tmp_path):
    folder = MirrorFolder(tmp_path, ".dsh-stigmergy")
    mirror = opened(path := folder.workspace_file())
    await leave(mirror, "older", updatedAt=1)
    await leave(mirror, "newer", updatedAt=9000)
    await leave(mirror, "claimed", updatedAt=1, claim=Claim("ada", "node"))
    other = path.with_name("w_other.jsonl")
    append(other, b"".join(put_line(k, title="theirs") for k in ("older", "newer", "claimed")))
    assert folder.take_over(other, NOW) is None
    assert on_disk(path) == {"older": "theirs", "newer": "ours", "claimed": "ours"}
    assert json.loads(other.with_suffix(".moved").read_bytes().splitlines()[0])["op"] == "put"
