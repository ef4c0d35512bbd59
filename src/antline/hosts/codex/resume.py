"""Codex can be woken from its start, and resumes a thread by its id."""

from antline.home import Home
from antline.hosts.codex import codex_home
from antline.hosts.codex.rollout import folder_of


def command(home: Home, agent: str, argv: list[str], conversation: str | None) -> list[str]:
    if conversation and folder_of(codex_home(), conversation):
        return [argv[0], "resume", conversation, *argv[1:]]
    return argv
