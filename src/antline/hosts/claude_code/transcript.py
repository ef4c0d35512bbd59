"""A transcript is Claude Code's record of a session."""

from collections.abc import Iterator

from antline.door.session import Ending
from antline.hosts.hooked.history import History, Json, texts_of


class Transcript(History):
    """Esc before the model's first word takes a typed prompt back, and our text with it."""

    def take(self, record: Json) -> Iterator[str]:
        attachment = record.get("attachment", {})
        if attachment.get("type") == "hook_additional_context":
            if self.revocable is None:
                yield from texts_of(attachment["content"])
            else:
                self.revocable += texts_of(attachment["content"])
        elif attachment.get("type") == "queued_command" and _by_a_person(attachment):
            self.spoke_in = self.turn
        elif record["type"] == "user" and "origin" in record:
            self.turn, self.ending = record["promptId"], None
            self.revocable = [] if _by_a_person(record) else None
            if _by_a_person(record):
                self.spoke_in = self.turn
        elif record["type"] in ("user", "assistant"):
            if record.get("promptId", self.turn) == self.turn:
                yield from self.revocable or ()
            self.turn, self.revocable = record.get("promptId", self.turn), None
            interrupted = any(key.startswith("interrupted") for key in record)
            self.ending = Ending("interrupted") if interrupted else None
            if record["type"] == "user":
                yield from texts_of(record["message"]["content"])


def _by_a_person(record: Json) -> bool:
    return bool(record.get("origin", {}).get("kind") == "human")
