"""Tell a person's terminal from an agent's shell.

Adapters set ANTLINE_INSIDE for every process that an agent starts. It keeps a model from
releasing its own guards by ordinary means; it is no defence against one that sets out to.
"""

import os

from antline.errors import NotAllowed

MARK = "ANTLINE_INSIDE"
NO_AGENT = "-"  # How the mark begins when only the session can say which agent this is.
# Where hosts name the session to its commands. The node ignores an id that is no session's.
SESSION_VARIABLES = tuple(x for x in os.environ if x.endswith(("_SESSION_ID", "_THREAD_ID")))

# A model reads this, so it must not name the command that was refused.
FOR_A_PERSON = "Only a person can do this, from their own terminal. This is an agent's shell."


def in_agents_shell() -> bool:
    return MARK in os.environ


def whereabouts() -> dict[str, object]:
    """What a client tells the node about the process that it runs in."""
    if not in_agents_shell():
        return {}
    sessions = [os.environ[name] for name in SESSION_VARIABLES if name in os.environ]
    agent = NO_AGENT if os.environ[MARK].startswith(NO_AGENT) else os.environ[MARK]
    return {"inside": {"agent": agent, "sessions": sessions}}


def require_person() -> None:
    if in_agents_shell():
        raise NotAllowed(FOR_A_PERSON)
