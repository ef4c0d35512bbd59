"""Pi can be woken from its start. Given an id, it opens that session or else begins it."""

from antline.home import Home

# Pi refuses an id beside any of these.
_CHOOSE_A_SESSION = {"-c", "--continue", "-r", "--resume", "--session", "--session-id", "--fork"}


def command(home: Home, agent: str, argv: list[str], conversation: str | None) -> list[str]:
    if conversation and _CHOOSE_A_SESSION.isdisjoint(argv):
        return [argv[0], "--session-id", conversation, *argv[1:]]
    return argv
