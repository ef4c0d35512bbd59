"""OpenCode resumes a session by its id. Where there is none, terminal.mjs begins one."""

from antline.home import Home

_CHOOSE_A_SESSION = {"-c", "--continue", "-s", "--session"}


def command(home: Home, agent: str, argv: list[str], conversation: str | None) -> list[str]:
    if conversation and _CHOOSE_A_SESSION.isdisjoint(word.partition("=")[0] for word in argv):
        return [argv[0], "--session", conversation, *argv[1:]]
    return argv
