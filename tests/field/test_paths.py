"""Spellings that only some file systems take for one name."""

import sys

import pytest

from antline.field.claims import covers
from antline.field.paths import to_claim
from antline.field.workspace import worktree_of


@pytest.fixture
def project(tmp_path):
    (tmp_path / "src").mkdir()
    (tmp_path / "src" / "a.py").touch()
    return tmp_path.resolve()


def target(project, key):
    return to_claim(key, project, worktree_of(project)).target_in(project)


@pytest.mark.parametrize("key", ["src/a.py", "new/file.py"])
def test_letter_case_matters_exactly_where_the_file_system_says_so(project, key):
    is_one_file = (project / "SRC").exists()
    assert covers(target(project, key), target(project, key.upper())) == is_one_file
    assert covers(target(project, key), target(project, str(project / key).upper())) == is_one_file


@pytest.mark.skipif(sys.platform != "win32", reason="these are Windows's spellings")
@pytest.mark.parametrize("spelling", ["\\\\?\\{}\\src\\a.py", "{}\\src\\a.py.", "{}/src\\a.py"])
def test_windows_has_more_ways_to_name_a_file(project, spelling):
    assert target(project, spelling.format(project)).path == "src/a.py"


def test_a_file_url_is_its_file(project):
    assert target(project, (project / "src" / "a b.py").as_uri()).path == "src/a b.py"


@pytest.mark.skipif(sys.platform != "linux", reason="only there may a name be any bytes")
def test_a_link_to_a_name_that_is_not_text_still_has_a_key(project):
    (project / "link").symlink_to("caf\udce9")
    assert target(project, "link").path == "caf?"
