"""A team's Codex is given only the trust that plain Codex would take from the person's settings."""

import pytest
import tomlkit

from antline.hosts.codex import resume


@pytest.mark.parametrize(
    ("levels", "place", "is_trusted"),
    [
        ({".": "trusted"}, ".worktrees/w1", True),
        ({}, ".worktrees/w1", False),
        ({".": "untrusted"}, ".worktrees/w1", False),
        ({".": "trusted", ".worktrees/w1": "untrusted"}, ".worktrees/w1", False),
        ({".": "trusted"}, "../outside", False),
    ],
)
def test_a_worktree_is_trusted_only_inside_a_trusted_repository(
    shop, monkeypatch, levels, place, is_trusted
):
    shop.git("init", "-q")
    shop.git("commit", "-q", "--allow-empty", "-m", "First")
    shop.git("worktree", "add", "-q", place)
    projects = {str(shop.folder / path): {"trust_level": x} for path, x in levels.items()}
    (shop.site.folder / "config.toml").write_text(tomlkit.dumps({"projects": projects}))
    monkeypatch.setenv("CODEX_HOME", str(shop.site.folder))
    monkeypatch.chdir(shop.folder / place)
    assert ("-c" in resume.command(shop.site.home, "w1", ["codex"], None)) == is_trusted
