import copy
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from antline.toml_text import rewrite

TOP = ["n = 1  # One.", "d.e.'f=g' = 'x'", "i = {l = [1]}", "# Top.", ""]
TABLES = [
    '[a.b]\ns = """\n# Text.\n[a.c]\n"""\nv = [\n  1,  # Item.\n  [2],\n]',
    '# Heading.\n  [ a . "c]#" ]  # Beside.\nx.y = true\n# Tail.',
    "[a]\nz = 2.5\n\n# Loose.\n",
    "[[e.list]]\nn = 1\n[[e.list.inner]]\nm = 1",
    "# Second.\n[[e.list]]\nn = 2\n[e.list.sub]\nm = 2",
    "[e.state]\n'决' = 1979-05-27",
]
texts = st.builds(
    lambda top, tables, ending, newline: ("\n".join(top + tables) + ending).replace("\n", newline),
    st.lists(st.sampled_from(TOP), unique=True),
    st.lists(st.sampled_from(TABLES), unique=True),
    st.sampled_from(["", "\n", "\n\n"]),
    st.sampled_from(["\n", "\r\n"]),
)
scalars = st.integers(0, 2) | st.text(st.sampled_from("a\"'\\#=\n\x1b\x7f决"), max_size=3)
values = scalars | st.lists(scalars, max_size=3)
additions = values | st.fixed_dictionaries({"k": values, "t.u": st.builds(dict, w=scalars)})


def tables_in(table):
    yield table
    for value in table.values():
        if isinstance(value, dict):
            yield from tables_in(value)


def without_empty(table):
    kept = {key: without_empty(v) if isinstance(v, dict) else v for key, v in table.items()}
    return {key: value for key, value in kept.items() if value not in ({}, [])}


def comments(text):
    return [line for line in text.splitlines() if line.startswith("#") and line != "# Text."]


@given(texts, st.data())
def test_any_edit_gives_the_settings_and_keeps_the_comments(text, data):
    settings = tomllib.loads(text)
    for _ in range(3):
        table = data.draw(st.sampled_from(list(tables_in(settings))))
        key = data.draw(st.sampled_from([*table, "new"]))
        old = table.pop(key, None)
        if key == "list":
            table[key] = [*old[1:], {"n": 3, "inner": [{"m": 3}]}]
        elif not isinstance(old, dict) and data.draw(st.booleans()):
            table[key] = data.draw(additions if key == "new" else values)
    edited = rewrite(text, settings)
    assert without_empty(tomllib.loads(edited)) == without_empty(settings)
    assert comments(edited) == comments(text)


@given(texts, additions, st.data())
def test_taking_an_addition_out_again_restores_every_byte(text, addition, data):
    before = tomllib.loads(text)
    settings = copy.deepcopy(before)
    written = [each for each in tables_in(settings) if {int, str} & set(map(type, each.values()))]
    data.draw(st.sampled_from([settings, *written]))["new"] = addition
    settings.setdefault("e", {}).setdefault("list", []).append({"n": 3})
    added = rewrite(text, settings, "  # ours")
    assert tomllib.loads(added) == settings
    assert rewrite(added, before, "  # ours") == text


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_changed_value_keeps_the_comments_beside_it_and_its_items(newline):
    text = "n = 1  # One.\nwake = [\n  'a',  # Reviews.\n  'b',\n]\n".replace("\n", newline)
    edited = rewrite(text, {"n": 2, "wake": ("a", "c")})
    assert edited == text.replace("1", "2").replace("'b'", '"c"')
