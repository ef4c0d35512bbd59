import pytest
from hypothesis import given
from hypothesis import strategies as st

from antline.errors import ClaimHeld, InvalidInput
from antline.field.claims import overwrite
from antline.field.trace import Claim, check_limits, cut, units
from tests.rigs.field import trace

ADA, LILY = Claim("ada", "node1"), Claim("lily", "node1")


@pytest.mark.parametrize(("name", "limit"), [("key", 120), ("title", 160), ("detail", 4000)])
def test_limits_count_as_javascript_does_and_are_named(name, limit):
    texts = {"key": "k", "title": "t", "detail": ""}
    check_limits(**texts | {name: "中" * limit})
    check_limits(**texts | {name: "🐜" * (limit // 2)})
    with pytest.raises(InvalidInput, match=f"{name} has {limit + 1} .* the limit is {limit}"):
        check_limits(**texts | {name: "🐜" * (limit // 2) + "x"})


@pytest.mark.parametrize(("key", "title"), [("", "t"), ("k", "")])
def test_a_key_and_a_title_are_required(key, title):
    with pytest.raises(InvalidInput, match="is empty"):
        check_limits(key, title, "")


@given(st.text(), st.integers(1, 40))
def test_a_cut_name_is_one_line_of_whole_characters(text, limit):
    name = cut(text, limit)
    assert units(name) <= limit
    assert " ".join(text.split()).startswith(name)


def test_a_replacement_keeps_the_time_of_creation_and_counts_the_revision():
    stored = overwrite(trace(createdAt=5, rev=3), trace(createdAt=9, updatedAt=9), [ADA])
    assert (stored.created_at, stored.updated_at, stored.rev) == (5, 9, 4)


def test_a_holders_rewrite_keeps_its_claim():
    assert overwrite(trace(claim=ADA), trace(title="Half done"), [ADA]).claim == ADA


@pytest.mark.parametrize("other", [LILY, Claim("ada", "node2")])
def test_anyone_else_is_told_who_holds_it(other):
    with pytest.raises(ClaimHeld, match='"k" is claimed by "ada": "About k"'):
        overwrite(trace(claim=ADA, author="ada"), trace(), [other])


def test_null_never_expires_and_zero_has_expired():
    assert not trace(expiresAt=None).expired(10**10)
    assert trace(expiresAt=0).expired(0)
