"""A rollout is Codex's record of a thread."""

import glob
import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from antline.hosts.hooked.history import History, Json, texts_of


class Rollout(History):
    provider: str | None = None  # Of the thread's model, by its name in Codex's settings.

    def take(self, record: Json) -> Iterator[str]:
        item = record["payload"]
        if record["type"] == "event_msg" and item["type"] == "task_started":
            self.turn = item["turn_id"]
            # Goals, `codex exec`, other threads and our own wakes have another trigger, or none.
            if item["turn_attribution"]["turn_trigger"] == "user":
                self.spoke_in = self.turn
        elif record["type"] == "session_meta":
            self.provider = item["model_provider"]
        elif record["type"] == "event_msg" and item["type"] == "thread_settings_applied":
            self.provider = item["thread_settings"]["model_provider_id"]
        elif record["type"] == "response_item" and item.get("role") != "assistant":
            yield from texts_of(item.get("content") or item.get("output") or [])


def folder_of(codex_home: Path, thread_id: str) -> str | None:
    """The working directory of a saved thread."""
    for path in codex_home.glob(f"sessions/*/*/*/rollout-*-{glob.escape(thread_id)}.jsonl"):
        with suppress(OSError, ValueError, LookupError), path.open("rb") as file:
            return str(json.loads(file.readline())["payload"]["cwd"])
    return None
