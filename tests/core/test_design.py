"""What the import contracts cannot hold: who writes the core's state, and that the docs agree."""

import ast
import re
from pathlib import Path
from typing import get_type_hints

import antline.node.door  # noqa: F401  (publishes the operations)
from antline.core.agent import Agent
from antline.core.session import TRANSITIONS, SessionState
from antline.node.dispatch import HANDLERS
from antline.protocol.adapters import Open
from antline.protocol.operations import OPERATIONS

ROOT = Path(__file__).parents[2]


def test_the_manual_shows_the_table_of_phases():
    page = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
    shown = set()
    for phases, inputs, after in re.findall(
        r"^\| (\*.+) \| (.+) \| \*(.+)\* \|", page, re.MULTILINE
    ):
        for phase in re.findall(r"\*(.+?)\*", phases):
            shown |= {
                (phase, x, phase if after == "the same" else after) for x in inputs.split("; ")
            }
    rows = TRANSITIONS.items()
    assert shown == {(x.value, by.value, to.value) for x, row in rows for by, to in row.items()}


def test_nothing_in_the_node_assigns_to_the_state_of_the_core():
    ours = {*vars(Agent()), *vars(SessionState(Open("s", "/"), 0))} - {"effects"}
    for path in (ROOT / "src" / "antline" / "node").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
                owner = ast.unparse(node.value).split(".")[-1]
                assert node.attr not in ours or owner not in ("agent", "owner", "state"), path


def test_each_operation_has_a_handler_of_the_types_in_its_row():
    served = {name: list(get_type_hints(each).values())[1:] for name, each in HANDLERS.items()}
    assert served == {name: [x.request, x.result or type(None)] for name, x in OPERATIONS.items()}
