"""Who a script is."""

import os
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

from antline import settings
from antline.errors import InvalidInput
from antline.home import Home
from antline.shell import require_person


@dataclass(eq=False)
class Options:
    """The arguments of Client and AsyncClient."""

    name: str | None = None
    """The agent, added if it is new, or "me". Default: ANTLINE_AGENT, then the binding rules."""
    _: KW_ONLY
    wake: Sequence[str] | None = None
    """The peers whose mail `mail()` yields. This and the next two are saved in antline.toml."""
    turns: int | None = None
    """How often mail may wake the agent until a person speaks: its `runaway_limit`."""
    wake_budget_s: float | None = None
    """The least time between two wakes for notes, which are messages that ask for nothing."""
    session: str | None = None
    """An id to keep across restarts. Default: a new one."""
    cwd: str | os.PathLike[str] = "."
    """The folder whose workspace field is used."""
    home: str | os.PathLike[str] | None = None
    """Default: ANTLINE_HOME."""


def prepare(options: Options, home: Home, name: str | None) -> bool:
    """Add or update the agent, as `antline run` does. True if the script is the person instead."""
    wake = [options.wake] if isinstance(options.wake, str) else options.wake
    given = {
        "wake": None if wake is None else [peer.lower() for peer in wake],
        "runaway_limit": options.turns,
        "wake_budget_s": options.wake_budget_s,
    }
    changes = {key: value for key, value in given.items() if value is not None}
    if changes and not name:
        raise InvalidInput("wake, turns and wake_budget_s are an agent's settings. Give its name.")
    if name and name.lower() == settings.ME and _is_new(home, name):
        require_person()
        if changes or not options.name:
            raise InvalidInput(
                "`me` is the person, who has no settings and is never a default. "
                "Give an agent another name."
            )
        return True
    if name and (changes or (options.name and _is_new(home, name))):
        from antline import configure  # It is slow to import, and most runs change nothing.

        configure.save_agent(home, name, changes)
    return False


def _is_new(home: Home, name: str) -> bool:
    return settings.portable_name(name) not in settings.load(home.settings).agents
