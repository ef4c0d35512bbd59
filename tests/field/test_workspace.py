"""With the real git."""

import pytest

from antline.field.workspace import repository_id, workspace_of
from tests.rigs.field import git, repository


@pytest.fixture
def main(tmp_path):
    return repository(tmp_path.resolve() / "项目 a")


def test_outside_a_repository_the_workspace_is_the_folder(tmp_path):
    assert workspace_of(tmp_path) == tmp_path.resolve()


def test_subfolders_worktrees_and_links_to_them_all_lead_to_the_main_worktree(main, tmp_path):
    for worktree in (tmp_path / "beside", main / "inside"):
        git(main, "worktree", "add", worktree)
        (worktree / "src").mkdir()
        assert workspace_of(worktree / "src") == main
    (tmp_path / "link").symlink_to(tmp_path / "beside" / "src")
    assert workspace_of(tmp_path / "link") == main


def test_the_worktrees_of_a_bare_repository_share_it(main, tmp_path):
    bare = tmp_path.resolve() / "bare.git"
    git(main, "clone", "--bare", ".", bare)
    for name in "ab":
        git(bare, "worktree", "add", tmp_path / name)
    assert workspace_of(tmp_path / "a") == workspace_of(tmp_path / "b") == bare


def test_a_repository_inside_another_is_its_own_workspace(main, tmp_path):
    git(main, "init", "--separate-git-dir", tmp_path / "store", "module")
    assert workspace_of(main / "module") == main / "module"
    assert workspace_of(repository(main / "vendored")) == main / "vendored"


def test_a_home_folder_that_is_a_repository_is_not_one_workspace(main, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(main))
    assert workspace_of(main / "notes") == main / "notes"


@pytest.mark.parametrize("content", [b"", b"gitdir: /no/such", b"\xff\x00"])
def test_a_broken_git_file_makes_its_folder_the_workspace(tmp_path, content):
    (tmp_path / ".git").write_bytes(content)
    assert workspace_of(tmp_path / "src") == tmp_path.resolve()


def test_clones_share_an_id_however_they_reach_their_origin(main, tmp_path):
    git(main, "remote", "add", "origin", "unset")

    def id_with(url):
        git(main, "remote", "set-url", "origin", url)
        return repository_id(main)

    ways = (
        "https://me:pw@Example.test/a/b.git/",
        "git@example.test:a/b",
        "ssh://example.test:22/a/b",
    )
    (same,) = set(map(id_with, ways))
    assert id_with("https://example.test/a/c") != same
    git(main, "clone", ".", tmp_path / "clone")
    assert id_with(ways[0]) == repository_id(tmp_path / "clone")


def test_a_repository_with_no_origin_keeps_its_id_when_it_moves(main, tmp_path):
    before = repository_id(main)
    assert repository_id(main.rename(tmp_path / "moved")) == before
    assert repository_id(repository(tmp_path / "other")) != before


def test_an_empty_git_folder_is_no_repository_to_git_or_to_us(main, tmp_path):
    for folder in (tmp_path, main / "src"):
        (folder / ".git").mkdir(parents=True)
    assert workspace_of(main / "src") == main
    assert workspace_of(tmp_path / "notes") == tmp_path.resolve() / "notes"
