import asyncio
import os
import shutil
import sqlite3
from contextlib import closing
from importlib.resources import files
from pathlib import Path

import pytest

from antline.errors import StoreFailed
from antline.store.database import Store

DUMPS = sorted((Path(__file__).parent / "data" / "stores").glob("*.sql"))
SCHEMA = "SELECT type, name FROM sqlite_master ORDER BY name"
ADD = "INSERT INTO removed_peers VALUES (?)"


def test_every_format_has_a_dump():
    assert len(DUMPS) == len(list((files("antline.store") / "migrations").iterdir()))


@pytest.mark.parametrize("dump", DUMPS, ids=lambda dump: dump.stem)
def test_a_store_of_each_format_opens_whole(site, new_site, dump):
    with closing(sqlite3.connect(site.home.store)) as store:
        store.executescript(dump.read_text(encoding="utf-8"))
    site.agent("ada").agent("lily").start()
    assert [(each["body"], each["state"]) for each in site.log()] == [
        ("請審查 the plan", "answered"),
        ("Looks good 🐉", "pending"),
    ]
    assert [each["question"] for each in site.log()] == ["answered", None]
    assert site.inbox("lily") == ["Looks good 🐉"]
    assert site.status("ada")["paused"]
    assert [each["name"] for each in site.call("status")["conflicts"]] == ["hermes"]
    assert site.sql("SELECT direction, origin FROM messages") == [("local", None)] * 2
    assert site.sql(SCHEMA) == new_site().start().sql(SCHEMA)


@pytest.fixture
async def store(tmp_path):
    commits = []
    store = Store(tmp_path / "store.db", lambda: commits.append(1))
    store.commits = commits
    yield store
    await store.close()


async def test_writes_that_gather_share_one_commit_and_keep_their_order(store):
    lingering = store.write((ADD, ["first"]), urgent=False)
    await asyncio.gather(lingering, *(store.write((ADD, [str(n)])) for n in range(100)))
    names = [name for (name,) in store.read("SELECT name FROM removed_peers ORDER BY rowid")]
    assert (names, len(store.commits)) == (["first", *map(str, range(100))], 1)


async def test_a_write_that_is_not_urgent_is_committed_without_being_asked(store):
    await store.write((ADD, ["alone"]), urgent=False)
    assert store.read("SELECT name FROM removed_peers") == [("alone",)]


async def test_a_failed_commit_fails_all_who_shared_it_and_no_later_one(store):
    writes = [store.write((ADD, ["a"])), store.write((ADD, ["a"]))]
    results = await asyncio.gather(*writes, return_exceptions=True)
    assert [type(each) for each in results] == [StoreFailed, StoreFailed]
    assert store.fault
    await store.write((ADD, ["b"]))
    assert (store.read("SELECT name FROM removed_peers"), store.fault) == ([("b",)], None)


async def test_a_commit_reaches_the_drive_on_macos_too(store):
    assert store.read("PRAGMA fullfsync") == [(1,)]


@pytest.mark.skipif(os.name == "nt", reason="Windows keeps an open file in its place")
@pytest.mark.parametrize(
    ("mishap", "kept"),
    [
        (lambda path, _: path.unlink(), []),
        (lambda path, _: [each.unlink() for each in path.parent.glob("store.db*")], []),
        (lambda path, _: path.with_name("store.db-wal").unlink(), ["old", "new", "unsure"]),
        (lambda path, backup: backup.replace(path), ["old"]),
        (lambda path, backup: shutil.copy(backup, path), ["old"]),
        (lambda path, _: os.utime(path, (1, 1)), ["old", "new"]),
    ],
    ids=["deleted", "all deleted", "log deleted", "moved over", "copied over", "touched"],
)
async def test_no_write_is_acknowledged_into_a_file_that_was_replaced(tmp_path, mishap, kept):
    path, backup, told = tmp_path / "store.db", tmp_path / "backup", []
    store = Store(path)
    await store.write((ADD, ["old"]))
    await store.close()
    shutil.copy(path, backup)
    store = Store(path, on_replaced=lambda: told.append(1))
    await store.write(*[("INSERT INTO registrations VALUES (?, 1)", [n]) for n in range(5000)])
    await store.erase_deleted()
    await store.write((ADD, ["new"]), ("DELETE FROM registrations WHERE name = '7'", ()))
    mishap(path, backup)
    for _ in range(2):
        with pytest.raises(StoreFailed, match="deleted or replaced"):
            await store.write((ADD, ["unsure"]))
    await store.close()
    store = Store(path)
    names = [name for (name,) in store.read("SELECT name FROM removed_peers ORDER BY rowid")]
    assert (names, told, store.read("PRAGMA integrity_check")) == (kept, [1], [("ok",)])
    await store.close()
