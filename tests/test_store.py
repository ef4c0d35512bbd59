import asyncio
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
