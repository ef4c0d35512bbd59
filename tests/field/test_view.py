import random
import re
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from antline.field.board import REMEMBERED_CHANGES, Board, tier
from antline.field.trace import Claim
from antline.field.view import View, choose, headline
from antline.settings import FieldSettings
from antline.text import size
from tests.rigs.field import trace

ME, OTHER = Claim("me", "node", while_live=True), Claim("other", "node")
LOST = "(you no longer hold this claim)"


class Reader:
    """Believes what the text says, and nothing else."""

    def __init__(self, max_entries=12):
        self.boards = self.session, self.fleet = Board("session"), Board("fleet")
        self.view = View(ME)
        self.settings = FieldSettings(max_entries=max_entries)
        self.believes, self.hidden = {}, 0

    def step(self, running=(), room=8000):
        text = self.view.update(self.boards, list(running), self.settings, room)
        if text.startswith("[field] now"):
            self.believes, self.hidden = {}, 0
        for scope, key, title in re.findall(r'^- (\w+) \w+ (\w+) by \w+: "(.*)"', text, re.M):
            self.believes[scope, key] = title
        for place in re.findall(
            r"^- (\w+) (?:claim on )?(\w+) (?:is gone|by \w+ ended)", text, re.M
        ):
            self.believes.pop(place, None)
        if hidden := re.search(r"^(\d+) more hidden", text, re.M):
            self.hidden = int(hidden[1])
        return text

    def write(self, board, key, new):
        board.set(key, new)
        self.view.learn(board.scope, key, new)
        self.believes.pop((board.scope, key), None)
        if new:
            self.believes[board.scope, key] = new.title


@pytest.fixture
def reader():
    return Reader()


def test_first_comes_a_snapshot_of_titles_and_then_only_changes(reader):
    reader.session.set("db", trace("db", detail="a detail", kind="decision", author="ada"))
    reader.fleet.set("db", trace("db", author="kim", node="east"))
    assert reader.step(["ada"]) == (
        "[field] now:\n"
        "also running: ada\n"
        '- session decision db by ada: "About db"\n'
        '- fleet note db by kim@east: "About db"'
    )
    assert reader.step(["ada"]) == ""
    reader.fleet.set("db", None)
    assert reader.step() == "[field] changed:\nalso running: nobody\n- fleet db is gone"
    reader.view.forget()
    assert reader.step() == '[field] now:\n- session decision db by ada: "About db"'


def test_an_empty_field_its_own_writes_and_renewals_cost_a_reader_nothing(reader):
    assert reader.step() == ""
    reader.write(reader.session, "k", trace())
    assert reader.step() == ""
    reader.session.set("k", trace(updatedAt=5000, rev=2, expiresAt=9000))
    reader.session.set("brief", trace("brief"))
    reader.session.set("brief", None)
    assert reader.step() == ""
    reader.session.refresh(9)
    assert reader.step() == "[field] changed:\n- session k is gone"


def test_when_much_has_gone_one_snapshot_replaces_the_list(reader):
    for number in range(100):
        reader.write(reader.fleet, f"k{number}", trace(f"k{number}", expiresAt=1))
    reader.step()
    reader.fleet.refresh(1)
    assert reader.step() == "[field] now: empty"


def test_a_change_is_found_however_many_came_after_it(reader):
    reader.write(reader.fleet, "k", trace())
    reader.step()
    reader.fleet.set("k", None)
    for _ in range(REMEMBERED_CHANGES):
        reader.fleet.set("busy", trace("busy"))
        reader.fleet.set("busy", None)
    assert reader.step() == "[field] changed:\n- fleet k is gone"


@pytest.mark.parametrize("successor", [None, trace(claim=OTHER), trace()])
def test_a_lost_claim_comes_first_and_again_if_that_text_was_lost(reader, successor):
    reader.write(reader.fleet, "k", trace(claim=ME))
    reader.fleet.set("k", successor)
    reader.session.set("other", trace("other", claim=OTHER, updatedAt=9000))
    for _ in range(2):
        assert reader.step().splitlines()[1].endswith(LOST)
        reader.view.forget()
    reader.step()
    assert reader.step() == ""
    reader.view.forget()
    assert LOST not in reader.step()


def test_writing_or_reading_a_key_does_not_hide_that_its_claim_was_lost(reader):
    reader.write(reader.fleet, "k", trace(claim=ME))
    reader.write(reader.fleet, "k", trace(title="Half done"))
    assert reader.step().endswith(LOST)


def test_a_holder_is_warned_once_while_cut_off_and_told_the_outcome(reader):
    reader.write(reader.fleet, "k", trace(claim=ME))
    reader.step()
    reader.fleet.set_cut_off(True)
    assert reader.step().endswith("(cut off from the fleet: you may have lost this claim)")
    reader.session.set("news", trace("news"))
    assert "cut off" not in reader.step()
    reader.fleet.set_cut_off(False)
    assert reader.step().endswith("(yours)")
    assert reader.step() == ""


@given(st.text(min_size=1), st.text(), st.text())
def test_no_text_in_a_trace_can_pass_for_another_line(key, title, author):
    line = headline("session", trace(key, title=title, author=author), 280)
    word = r'([\w.@/:+-]+|"([^"\\]|\\.)*")'
    assert re.fullmatch(rf"session note {word} by {word}: {word}", line)
    assert len(line.splitlines()) == 1


KINDS = [{}, {"kind": "decision"}, {"kind": "question"}, {"claim": OTHER}]
AUTHORS = "aaaabcdefg"
ROWS = st.tuples(st.booleans(), st.sampled_from(AUTHORS), st.sampled_from(KINDS))


@given(st.lists(ROWS, max_size=60) | st.lists(ROWS, min_size=40, max_size=60), st.integers(1, 12))
def test_what_matters_is_chosen_first_and_no_author_crowds_out_the_rest(rows, limit):
    boards, everything = [Board("session"), Board("fleet")], set()
    for number, (which, author, kind) in enumerate(rows):
        new = trace(str(number), author=author, updatedAt=number, **kind)
        boards[which].set(new.key, new)
        everything.add(new)
    shown = {each for _, each in choose(boards, limit)}
    assert len(shown) == min(limit, len(rows))
    places, share = Counter(each.author for each in shown), max(1, limit // 2)
    for hidden in everything - shown:
        if places[hidden.author] < share:
            assert max(places.values()) <= share
            assert all(tier(each) <= tier(hidden) for each in shown)


@pytest.mark.parametrize("seed", range(10))
def test_a_reader_of_the_changes_knows_the_truth_and_each_text_keeps_to_its_room(seed):
    dice, reader = random.Random(seed), Reader(max_entries=3)
    reader.step()
    for number in range(300):
        for _ in range(dice.choice([1, 1, 3, 30])):
            board, key = dice.choice(reader.boards), f"k{dice.randrange(16)}"
            fields = {"title": dice.choice(["x", "z" * 150]), "author": dice.choice(AUTHORS)}
            new = dice.choice([None, trace(key, updatedAt=number, **fields, **dice.choice(KINDS))])
            if dice.random() < 0.2:
                reader.write(board, key, new)
            else:
                board.set(key, new)
        if dice.random() < 0.05:
            reader.view.forget()
            reader.believes, reader.hidden = {}, 0
        while text := reader.step(room=400):
            assert size(text) <= 400
        truth = {(b.scope, k): t.title for b in reader.boards for k, t in b.traces.items()}
        assert reader.believes.items() <= truth.items()
        assert {(s, t.key) for s, t in choose(reader.boards, 3)} <= reader.believes.keys()
        assert reader.hidden == len(truth) - len(reader.believes)
