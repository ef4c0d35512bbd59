"""Who is in a turn, as the field shows it to the others."""

from collections.abc import Callable, Hashable
from itertools import islice

from antline.node.connection import OpenSession

MAX_PRESENCE = 8  # Names shown. More would cost tokens at every coming and going.
_FLEET = "fleet"  # The circle of the sessions that other workspaces and nodes are told of.


class Presence:
    def __init__(self) -> None:
        self.on_change: Callable[[], object] = lambda: None
        self.all_share_workspace = False  # Sessions with no agent write there too.
        self._running: dict[Hashable, dict[OpenSession, None]] = {}
        self._circles: dict[OpenSession, list[Hashable]] = {}

    def enter(self, session: OpenSession) -> None:
        """Outside its own tree, a session is listed only if it has a name, or writes there."""
        self._circles[session] = [(session.cwd, session.root_id)]
        if session.bound or self.all_share_workspace:
            self._circles[session] += [session.workspace, _FLEET]
        for circle in self._circles[session]:
            self._running.setdefault(circle, {})[session] = None
        self.on_change()

    def leave(self, session: OpenSession) -> None:
        for circle in self._circles.pop(session):
            del self._running[circle][session]
            if not self._running[circle]:
                del self._running[circle]
        self.on_change()

    def for_fleet(self) -> list[str]:
        running = islice(self._running.get(_FLEET, ()), MAX_PRESENCE)
        return sorted({session.author for session in running})

    def near(self, session: OpenSession, *, in_fleet: bool) -> list[str]:
        """The other agents of this node that are running in the session's scopes, nearest first."""
        circles: list[Hashable] = [(session.cwd, session.root_id), session.workspace]
        names = {
            other.author: None
            for circle in ([*circles, _FLEET] if in_fleet else circles)
            for other in islice(self._running.get(circle, ()), MAX_PRESENCE + 1)
            if other is not session and not (other.bound and other.bound is session.bound)
        }
        return list(names)
