"""A transcript is Claude Code's record of a session."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from antline.door.session import Ending
from antline.hosts.hooked.history import History, Json, texts_of

INTERRUPTED = Ending("interrupted")
_MARK_OF_INTERRUPT = "[Request interrupted by user"
_INPUT = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")


class Transcript(History):
    """Esc before the model's first word takes a typed prompt back, and our text with it."""

    def __init__(self, path: Path | None) -> None:
        super().__init__(path)
        self._answer: str | None = None  # The model's last, unless something has followed it.

    def has_caught_up(self, turn: str | None) -> bool:
        return self.turn == turn and bool(self.ending)

    def implied_ending(self) -> Ending | None:
        return None if self.revocable is None else INTERRUPTED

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
            self.turn, self.ending, self._answer = record["promptId"], None, None
            self.revocable = [] if _by_a_person(record) else None
            if _by_a_person(record):
                self.spoke_in = self.turn
        elif record["type"] in ("user", "assistant"):
            if record.get("promptId", self.turn) == self.turn:
                yield from self.revocable or ()
            self.turn, self.revocable = record.get("promptId", self.turn), None
            self.ending = self._answer = None
            if record["type"] == "user":
                self.ending = INTERRUPTED if _interrupts(record) else None
                yield from texts_of(record["message"]["content"])
            else:
                self._answer = "\n".join(texts_of(record["message"]["content"]))
                if record.get("isApiErrorMessage"):
                    self.ending = Ending("error", self._answer)
        elif record.get("subtype") == "turn_duration" or (
            # A Stop hook that has the model go on puts its reason before this record.
            record.get("subtype") == "stop_hook_summary" and self._answer is not None
        ):
            self.ending = self.ending or Ending("completed", self._answer or "")


class TokenLog(History):
    """Reads only the counts of model requests from a file in a transcript's format."""

    def __init__(self, path: Path | None, root: History) -> None:
        super().__init__(path)
        self.since, self.requests = root.since, root.requests
        self._latest = "", (0, 0)  # An answer's id, and what has been counted of it.

    def take(self, record: Json) -> list[str]:
        if record.get("attachment", {}).get("type") == "model_call":
            self._add(record["uuid"], record["timestamp"], record["attachment"]["came"]["usage"])
        elif record["type"] == "assistant":
            self._add(record["message"]["id"], record["timestamp"], record["message"]["usage"])
        return []

    def _add(self, answer_id: str, timestamp: str, usage: Json) -> None:
        """Each block of an answer has a record, with the counts as they stood when it came."""
        total = sum(usage.get(kind) or 0 for kind in _INPUT), usage["output_tokens"]
        (latest_id, counted), self._latest = self._latest, (answer_id, total)
        if answer_id == latest_id:
            answer_id = f"{answer_id}+{sum(total)}"
            total = max(total[0] - counted[0], 0), max(total[1] - counted[1], 0)
        if any(total):
            self.count(answer_id, timestamp, *total)


class RootTranscript(Transcript):
    """Also counts the session's tokens, with those of its compactions and subagents. A subagent's
    last request is recorded after it has closed, so none counts its own."""

    def __init__(self, path: Path | None) -> None:
        super().__init__(path)
        self._own: TokenLog | None = None
        self._others: dict[Path, TokenLog] = {}

    def subagent(self, agent_id: str) -> Path:
        """The path of a subagent's transcript, whose tokens are counted from now on."""
        return self._follow(f"agent-{agent_id}.jsonl")

    def read(self) -> list[str]:
        if self.path:
            self._follow("model-calls/calls.jsonl.record")
        for log in self._others.values():
            log.read()
        return super().read()

    def take(self, record: Json) -> Iterator[str]:
        self._own = self._own or TokenLog(None, self)
        with suppress(LookupError):
            self._own.take(record)
        return super().take(record)

    def _follow(self, name: str) -> Path:
        assert self.path
        path = self.path.with_suffix("") / "subagents" / name
        if path not in self._others:
            self._others[path] = TokenLog(path, self)
        return path


class _Subagent(msgspec.Struct, rename="camel"):
    parent_agent_id: str | None = None


def parent_of(subagent_transcript: Path | None) -> str | None:
    """The id of the subagent that started this one, if one did."""
    if subagent_transcript:
        with suppress(OSError, ValueError):
            about = subagent_transcript.with_suffix(".meta.json").read_bytes()
            return msgspec.json.decode(about, type=_Subagent).parent_agent_id
    return None


def _by_a_person(record: Json) -> bool:
    return bool(record.get("origin", {}).get("kind") == "human")


def _interrupts(record: Json) -> bool:
    """After a refused permission, only the text says so. A tool's result has no `text`."""
    blocks = record["message"]["content"]
    return any(key.startswith("interrupted") for key in record) or (
        isinstance(blocks, list)
        and any(block.get("text", "").startswith(_MARK_OF_INTERRUPT) for block in blocks)
    )
