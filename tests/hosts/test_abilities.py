"""What the docs say of hosts is what the suites test, and only hosts/ knows any of them."""

import ast
import re
from pathlib import Path

import antline
from antline.hosts import MODULES
from antline.hosts.versions import OLDEST
from tests.rigs.hosts import ABILITIES, COLUMNS, HOSTS

PAGE = Path(__file__).parents[2] / "docs" / "hosts.md"
SOURCE = Path(antline.__file__).parent
# The demo plays on DSH, and `antline import dsh` reads its files.
KNOW_HOSTS = ("hosts/", "demo/", "cli/demo.py", "cli/migrate.py")


def documented(column):
    """One column of the page's tables, by the name of each host."""
    found = {}
    for table in re.findall(r"(?:^\|.*\n)+", PAGE.read_text("utf-8"), re.MULTILINE):
        head, _, *rows = ([x.strip() for x in row.split("|")[1:-1]] for row in table.splitlines())
        if column in head:
            found |= {re.search("`(.+)`", row[0])[1]: row[head.index(column)] for row in rows}
    return found


def test_the_page_gives_each_host_the_abilities_that_it_is_tested_for():
    assert ABILITIES.keys() == HOSTS.keys() >= MODULES.keys()
    for ability, column in COLUMNS.items():
        able = {host for host, cell in documented(column).items() if cell.startswith("yes")}
        assert able == {host for host in ABILITIES if ability in ABILITIES[host]}, column


def test_the_page_gives_the_oldest_version_that_run_accepts():
    assert OLDEST.items() <= documented("Oldest").items()


def test_no_code_outside_hosts_names_a_host():
    """Prose may, as in an example for the user: it is any text with a space in it."""
    name = re.compile(rf"(?<![a-z.])({'|'.join(HOSTS).replace('-', '.')})(?![a-z])", re.IGNORECASE)
    found = []
    for path in SOURCE.rglob("*.py"):
        if not path.relative_to(SOURCE).as_posix().startswith(KNOW_HOSTS):
            for node in ast.walk(ast.parse(path.read_bytes())):
                words = [x for _, x in ast.iter_fields(node) if isinstance(x, str) and " " not in x]
                found += [(path.name, x) for x in words if name.search(x.replace("hosts.", "/"))]
    assert found == []
