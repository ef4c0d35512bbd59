"""A rollout is Codex's record of a thread."""

import glob
import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from antline.door.session import Ending
from antline.hosts.hooked.history import History, Json, texts_of


class Rollout(History):
    provider: str | None = None  # Of the thread's model, by its name in Codex's settings.

    def take(self, record: Json) -> Iterator[str]:
        item = record["payload"]
        if record["type"] == "event_msg":
            self._take_event(item)
        elif record["type"] == "token_usage_record":
            # A fork begins with records of another thread, and some providers repeat an id.
            if self.path and self.path.stem.endswith(item["thread_id"]):
                at, used = record["timestamp"], item["usage"]
                request_id = f"{at} {item.get('response_id')}"[:200]
                self.count(request_id, at, used["input_tokens"], used["output_tokens"])
        elif record["type"] == "session_meta":
            self.provider = item["model_provider"]
        elif record["type"] == "response_item" and item.get("role") != "assistant":
            yield from texts_of(item.get("content") or item.get("output") or [])

    def _take_event(self, event: Json) -> None:
        match event:
            case {"type": "task_started"}:
                self.turn, self.ending = event["turn_id"], None
                # Goals, `codex exec`, other threads and our wakes have another trigger, or none.
                if event["turn_attribution"]["turn_trigger"] == "user":
                    self.spoke_in = self.turn
            case {"type": "task_complete", "turn_id": self.turn, "error": {"message": str(text)}}:
                self.ending = Ending("error", text)
            case {"type": "task_complete", "turn_id": self.turn}:
                self.ending = Ending("completed", event.get("last_agent_message") or "")
            case {"type": "turn_aborted", "turn_id": self.turn, "reason": reason}:
                # The other reasons are Codex's own, such as a goal's budget.
                self.ending = Ending("interrupted" if reason == "interrupted" else "completed")
            case {"type": "thread_settings_applied"}:
                self.provider = event["thread_settings"]["model_provider_id"]


def folder_of(codex_home: Path, thread_id: str) -> str | None:
    """The working directory of a saved thread."""
    return facts_in(find(codex_home, thread_id)).get("cwd")


def find(codex_home: Path, thread_id: str) -> Path | None:
    return next(codex_home.glob(f"sessions/*/*/*/rollout-*-{glob.escape(thread_id)}.jsonl"), None)


def facts_in(path: Path | None) -> Json:
    """What a rollout's first record says of its thread, such as `cwd`. Empty if it is unknown."""
    if path:
        with suppress(OSError, ValueError, LookupError), path.open("rb") as file:
            return dict(json.loads(file.readline())["payload"])
    return {}
