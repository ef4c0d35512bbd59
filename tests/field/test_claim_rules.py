"""The pure rules of claims, against the plainest statement of them."""

from pathlib import PurePosixPath

import pytest
from hypothesis import given
from hypothesis import strategies as st

from antline.field.board import Board
from antline.field.claims import Target, covers, plain, refusal, renewed, target_of
from antline.field.edits import WINDOW_S, RecentEdits
from antline.field.trace import Claim
from tests.rigs.field import trace

ADA, LILY, EVE = (Claim(name, "node", while_live=True) for name in ("ada", "lily", "eve"))
PARTS = st.lists(st.sampled_from(["a", "A", "b", "ab", "[a]", "*", "é"]), max_size=3)
TARGETS = st.builds(
    Target,
    st.builds(lambda top, parts: top + "/".join(parts) or ".", st.sampled_from(["", "/"]), PARTS),
    st.booleans(),
)


def contains(outer, inner):
    fold = str.casefold if outer.caseless or inner.caseless else str
    return PurePosixPath(fold(inner.path)).is_relative_to(fold(outer.path))


@given(PARTS, st.data())
def test_every_spelling_of_a_path_has_one_plain_form(parts, data):
    joints = st.sampled_from(["/", "//", "\\", "/./", "/x/../"])
    spelled = "." + "".join(data.draw(joints) + part for part in parts)
    spelled += data.draw(st.sampled_from(["", "/", "/**", "\\**", "/."]))
    assert plain(spelled.replace("é", "e\u0301")) == ("/".join(parts) or ".")


@given(st.text())
def test_any_key_covers_itself_and_no_other_file(key):
    target = target_of(trace(key))
    assert covers(target, target)
    assert not covers(Target("unrelated/file"), target)


@given(st.lists(st.tuples(st.booleans(), TARGETS), max_size=20), TARGETS)
def test_the_index_finds_exactly_the_claims_that_cover_or_overlap(changes, asked):
    board = Board("workspace")
    for is_taken, (path, caseless, _) in changes:
        board.set(path, trace(path, claim=ADA, caseless=caseless) if is_taken else None)
    held = {key: target_of(each) for key, each in board.traces.items()}
    above = {key for key, each in held.items() if contains(each, asked)}
    below = {key for key, each in held.items() if contains(asked, each)}
    assert {each.key for each in board.claims.covering(asked)} == above
    assert {each.key for each in board.claims.overlapping(asked)} == above | below
    assert bool(board.claims.exactly(asked)) == bool(above & below)


@pytest.mark.parametrize("outside", ["/etc/hosts", "C:/x/y", "//server/share/x", "https://a/b"])
def test_a_claim_on_the_whole_workspace_covers_nothing_outside_it(outside):
    assert not covers(Target("."), Target(outside))


def test_a_renewal_begins_the_same_lifetime_again_but_not_at_every_step():
    claim = trace(claim=ADA, renews=True, updatedAt=0, expiresAt=100_000)
    assert renewed(claim, 1) is claim
    again = renewed(claim, 60)
    assert (again.expires_at, again.rev, again.says_the_same(claim)) == (160_000, 1, True)
    for fields in ({"expiresAt": 100_000}, {"renews": True}):
        assert renewed(fixed := trace(claim=ADA, **fields), 60) is fixed


@given(st.text(), st.text(), st.text(), st.text())
def test_no_text_of_a_claim_breaks_out_of_its_refusal(path, title, author, agent):
    claim = trace(path, claim=ADA, title=title, author=author, agent=agent)
    assert len(refusal(path, claim, "lily").splitlines()) == 1


def test_editors_collide_within_five_minutes_and_are_told_again_only_after_a_pause():
    edits = RecentEdits()
    assert edits.note(ADA, "a", 0) == edits.note(LILY, "b", 0) == []
    assert edits.note(LILY, "a", WINDOW_S - 1) == [ADA]
    assert edits.note(ADA, "a", WINDOW_S) == []
    assert edits.note(EVE, "a", WINDOW_S) == [ADA, LILY]
    assert edits.note(ADA, "b", WINDOW_S + 1) == []
    assert edits.note(ADA, "a", 3 * WINDOW_S) == []
    assert edits.note(LILY, "a", 3 * WINDOW_S) == [ADA]
