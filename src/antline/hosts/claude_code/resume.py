"""Claude Code can be woken from its start, and resumes a conversation by its id."""

import glob

from antline.home import Home
from antline.hosts.claude_code import config_folder


def command(home: Home, agent: str, argv: list[str], conversation: str | None) -> list[str]:
    if conversation and any(config_folder().glob(f"projects/*/{glob.escape(conversation)}.jsonl")):
        return [argv[0], "--resume", conversation, *argv[1:]]
    return argv
