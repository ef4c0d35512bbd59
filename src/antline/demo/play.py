"""The two agents that the dashboard's demo shows, and their scripted lines."""

import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from antline.demo.model import Answer, Call, Request
from antline.demo.narration import Narrator, narrate_call, narrate_news
from antline.demo.stage import Actor, new_project, wait_until

_MAIL = re.compile(r"^\[mesh\] from:(\S+) id:(\S+).*\n> (.*)", re.MULTILINE)

ASK = "Find out why the release is blocked."
CHAT = "Thank ada, and keep the conversation going."
QUESTION = "The release is blocked. Can you find out why?"
FINDING = "Migration 42 locks the orders table"
ANSWER = "Migration 42 locks the orders table. The details are in the field."
COURTESY = "No, thank you!"


class Play:
    def __init__(self, lily: Actor, ada: Actor, narrate: Narrator) -> None:
        self.lily, self.ada = lily, ada
        self._narrate = narrate
        self._asked = ""

    def script(self, name: str) -> Callable[[Request], Answer]:
        def narrated(request: Request) -> Answer:
            narrate_news(self._narrate, name, request)
            answer = self._line(request.news)
            narrate_call(self._narrate, name, answer)
            return answer

        return narrated

    def _line(self, news: str) -> Answer:
        sender, message_id, body = next(iter(_MAIL.findall(news)), ("", "", ""))
        if ASK in news:
            return _send("ada", QUESTION, "do", "yes")
        if body == QUESTION:
            self._asked = message_id
            detail = "It adds an index without CONCURRENTLY: db/migrations/042.sql, line 7."
            trace = {"key": "release", "title": FINDING, "detail": detail, "kind": "finding"}
            return Call("stigmergy_leave", **trace, scope="workspace")
        if 'Left "release"' in news:
            return _send("lily", ANSWER, "info", "no", self._asked)
        if CHAT in news:
            return _send("ada", "Thank you!", "info", "yes")
        if "hank you!" in body:
            return _send(sender, COURTESY, "info", "yes", message_id)
        return "Done."


@contextmanager
def staged(narrate: Narrator) -> Iterator[Play]:
    """Everything is in a temporary folder, and is stopped and removed afterwards."""
    with ExitStack() as closing:
        folder = Path(closing.enter_context(tempfile.TemporaryDirectory(prefix="antline-demo-")))
        project = new_project(folder)
        lily, ada = (Actor(name, folder, project, closing) for name in ("lily", "ada"))
        play = Play(lily, ada, narrate)
        for actor, other in ((lily, ada), (ada, lily)):
            actor.meet(other)
            host = actor.start_host(play.script(actor.name), wake=other.name)
            host.prompt(actor.name, "Stand by.")
            wait_until(actor.is_idle, "DSH")
            narrate(actor.name, "is ready", f"DSH process {host.process.pid}, on a node of its own")
        yield play


def _send(to: str, message: str, action: str, reply: str, ref: str | None = None) -> Call:
    more = {"ref": ref} if ref else {}
    return Call("mesh_send", agent=to, message=message, action=action, reply=reply, **more)
