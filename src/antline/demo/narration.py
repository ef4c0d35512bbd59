"""Telling the watcher what a scripted model was shown, and what it did."""

import json
import re
from collections.abc import Callable

from antline.demo.model import Answer, Call, Request

# Who speaks, what kind of event it is, and its text.
Narrator = Callable[[str, str, str], None]
_OURS = re.compile(r"^\[(?:mesh|field)\].*(?:\n(?:> |- |also running).*)*", re.MULTILINE)


def narrate_news(narrate: Narrator, name: str, request: Request) -> None:
    for result in request.results:
        narrate(name, "is told", json.loads(result)["detail"] if result.startswith("{") else result)
    for text in _OURS.findall(request.news):
        narrate(name, "sees", text)


def narrate_call(narrate: Narrator, name: str, answer: Answer) -> None:
    if isinstance(answer, Call):
        said = next(filter(None, map(answer.arguments.get, ("message", "title", "file_path"))))
        narrate(name, "calls", f'{answer.name}: "{said}"')
