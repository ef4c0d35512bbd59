"""The demo's story for someone who watches ada's dashboard, and may pause her at any moment."""

import time
from collections.abc import Callable

from antline.demo.narration import Narrator
from antline.demo.play import ANSWER, ASK, CHAT, Play
from antline.door.request import call_running

BEAT_S = 1.2  # Before each of a model's calls, so that a person can follow.


def slowly(narrate: Narrator) -> Narrator:
    def paced(who: str, event: str, text: str) -> None:
        if event == "calls":
            time.sleep(BEAT_S)
        narrate(who, event, text)

    return paced


def perform(play: Play, narrate: Narrator) -> None:
    """It never returns: the page stays of use until the person ends the demo."""
    lily, ada = play.lily, play.ada

    def ask_lily(scene: str, text: str) -> None:
        narrate("", "scene", scene)
        narrate("you", "to lily", text)
        lily.host.prompt(lily.name, text)

    # Only the breaker that the page shows should trip.
    lily.antline("agent", "add", lily.name, "--turns", "1000")
    call_running(ada.home, "page_opened", timeout=None)
    ask_lily("lily asks ada, who is idle on another node", ASK)
    _wait(lambda: any(ANSWER in each.news for each in lily.model.requests) and lily.is_idle())
    ask_lily("Now they keep waking each other. Press Pause, or wait for the breaker", CHAT)
    while True:
        _wait(lambda: _is_held(play))
        narrate("", "scene", "ada is held, and her mail waits. Press Resume, or Ctrl-C to end")
        _wait(lambda: not _is_held(play))


def _is_held(play: Play) -> bool:
    return any(
        each["reason"] in ("paused", "breaker-tripped") for each in play.ada.status()["waiting"]
    )


def _wait(condition: Callable[[], object]) -> None:
    while not condition():
        time.sleep(0.2)
