"""Ways to tell a scripted model what to do."""

import re
import threading
from collections import defaultdict, deque

from antline.demo.model import Call

HEADER = re.compile(r"^\[mesh\] from:(\S+) id:(\S+) action:(\S+) reply:(\S+)", re.MULTILINE)


class Plans:
    """A script that follows a list of answers for each session, and then its `default`.

    An answer is text, a Call, a list of Calls, or a function from the request to one of those.
    """

    def __init__(self):
        self.steps = defaultdict(deque)
        self.default = lambda request: "Done."

    def __call__(self, request):
        steps = self.steps[request.session]
        answer = steps.popleft() if steps else self.default
        return answer(request) if callable(answer) else answer


class Gate:
    """An answer that holds the model's request open, so the agent is known to be mid-turn."""

    def __init__(self, answer="Done."):
        self.answer = answer
        self.reached = threading.Event()
        self.opened = threading.Event()

    def __call__(self, request):
        self.reached.set()
        self.opened.wait(120)
        return self.answer

    def wait(self):
        assert self.reached.wait(60), "the model was never asked"

    def open(self):
        self.opened.set()


def send(to, message, action="info", reply="no", **more):
    return Call("mesh_send", agent=to, message=message, action=action, reply=reply, **more)


def shell(command):
    return Call("bash", description="Run a command", command=command)


def another_step():
    """A call that changes nothing, so that the turn goes on."""
    return Call("stigmergy_clear", key="no-such-key")


def answering(text, action="info", reply="no", **more):
    """A script that answers the latest mail it is shown, and otherwise ends the turn."""

    def script(request):
        if not (headers := HEADER.findall(request.news)):
            return "Done."
        sender, message_id, *_ = headers[-1]
        return send(sender, text, action, reply, **{"ref": message_id, **more})

    return script
