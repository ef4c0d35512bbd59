"""The filters of `log`, and search of whole bodies, before and after they are indexed."""

import random

import pytest

from antline.store import search
from antline.store.search import Filter
from tests.rigs.in_process import InProcess
from tests.rigs.waiting import until

BODIES = [
    "The RELEASE is blocked by src/app/[id]/page.tsx",
    "请审查数据库迁移，然后部署v2版本",
    'Straße "quoted" AND NOT near* 100%_done',
    f"{'Padding. ' * 500}The needle is at the end.",
]
FOUND_BY = {
    0: ["release", "blocked RELEASE", "[id]/page", "leas"],
    1: ["数据库", "部署", "审", "署v2版", "v2", "迁移，然"],
    2: ["STRASSE", '"quoted"', "NOT near*", "%_", '"'],
    3: ["needle"],
    None: ["部审", "release needle", "near**", "OR", "库迁移部"],
}


@pytest.fixture
def office(site):
    site.agent("ada", offline="keep").agent("lily", offline="keep").agent("eve").start()
    for body in BODIES:
        site.send("lily", "ada", body)
    return site


def indexed(site):
    site.send("eve", "lily", "z" * search.STEP_CHARS)
    until(lambda: site.sql("SELECT seq FROM searched")[0][0])


def bodies(site, **filters):
    return [each["body"] for each in site.call("log", **filters)]


def test_any_part_of_a_body_is_found_in_any_script_whether_or_not_it_is_indexed_yet(office):
    for prepare in (lambda site: None, indexed):
        prepare(office)
        for place, texts in FOUND_BY.items():
            for text in texts:
                assert bodies(office, search=text) == ([] if place is None else [BODIES[place]])
    assert "The needle is at the end." in office.cli("log", "--search", "NEEDLE").stdout


def test_the_filters_combine(office):
    question = office.send("eve", "lily", "Is the release out?", reply="yes")["message_id"]
    office.sql("UPDATE messages SET at = at - 7200 WHERE body LIKE '%blocked%'")
    for arguments in ("--agent EVE", "--since 1h --search release", "--open --agent lily"):
        assert [each["id"] for each in office.json("log", *arguments.split())] == [question]
    assert len(office.json("log", "--since", "3h", "--search", "release")) == 2
    assert office.cli("log", "--agent", "nobody").stdout == "No message matches.\n"
    assert office.cli("log", "--open", "--agent", "ada").stdout == "No message matches.\n"
    assert "no length of time" in office.cli("log", "--since", "2", check=False).stderr
    assert "--search is empty" in office.cli("log", "--search", " ", check=False).stderr


def test_the_page_finds_a_body_or_the_start_of_an_id(office):
    first = office.log()[0]["id"]
    assert [each["id"] for each in office.call("search", text=first[:6])] == [first]
    (found,) = office.call("search", text="needle")
    assert found["clipped"]


def test_a_prune_leaves_nothing_of_a_body_in_the_index_and_the_rest_is_still_found(office):
    indexed(office)
    office.call("receipt", receipts=[office.log()[1]["seq"]])
    office.call("prune", older_than_s=0)
    stored = b"".join(path.read_bytes() for path in office.home.path.glob("store.db*"))
    assert not any(each.encode() in stored for each in "审据迁署")
    until(lambda: office.sql("SELECT seq FROM searched")[0][0])
    assert (bodies(office, search="部署"), bodies(office, search="needle")) == ([], BODIES[3:])


async def test_the_index_finds_what_reading_every_body_would(site, monkeypatch):
    monkeypatch.setattr(search, "STEP_ROWS", 7)
    door, chance = InProcess(site.agent("ada", offline="keep").home), random.Random(1)

    def text(length):
        return "".join(chance.choices('aAß数据の|"* \n\0é🐉', k=length))

    texts = [f"x{text(20)}" for _ in range(60)]
    for each in texts:
        message = {"agent": "ada", "message": each, "action": "info", "reply": "no"}
        await door.call("tool", name="mesh_send", arguments=message, agent="ada")
    while await door.node.index.step():
        pass
    rows = door.node.ledger.before(None, 100)
    for words in (text(chance.randint(1, 5)).split() for _ in range(300)):
        fits = [x for x in rows if all(word.casefold() in x.body.casefold() for word in words)]
        assert await door.node.index.find(Filter(words), 5) == fits[-5:]
        assert await door.node.index.find(Filter(words, after=1), 5) == fits[:5]
    await door.node.close()
