"""A transcript is Qwen Code's record of a session. It names no turns: the adapter sets `turn`."""

from collections.abc import Iterator

from antline.hosts.hooked.history import History, Json

# Qwen Code takes a ring for its user's words, so it says that they are not.
RING = "[mesh] You have mail (your user did not type this). If none is shown, call mesh_inbox."
_ROOT_PROMPT = "########"  # In the id of a request that is no subagent's or compaction's.


def is_ring(prompt: str) -> bool:
    """Queued prompts are joined, so a ring may come twice, or with a person's words."""
    return RING in prompt and not prompt.replace(RING, "").strip()


class Transcript(History):
    """Esc before the model's first word takes a prompt back, and our text with it."""

    failed = False  # The latest request did. Qwen Code may yet try it again.

    def take(self, record: Json) -> Iterator[str]:
        if record.get("subtype") == "ui_telemetry":
            event = record["systemPayload"]["uiEvent"]
            if event["event.name"] == "qwen-code.api_response":  # Also those of subagents.
                used = event["input_token_count"], event["output_token_count"]
                self.count(record["uuid"], record["timestamp"], *used)
            elif (
                event["event.name"] == "qwen-code.api_error" and _ROOT_PROMPT in event["prompt_id"]
            ):
                self.failed = True
        elif record["type"] == "user" and "subtype" not in record:
            self.revocable, self.failed = list(_texts(record)), False
        elif record.get("subtype") == "mid_turn_user_message":
            if not is_ring(record["systemPayload"]["displayText"]):
                self.spoke_in = self.turn
        elif record["type"] in ("assistant", "tool_result"):
            yield from self.revocable or ()
            self.revocable, self.failed = None, False
            if record["type"] == "tool_result":
                yield from _texts(record)


def _texts(record: Json) -> Iterator[str]:
    """Each text as it stands, and as it was if a hook added it: Qwen Code escapes those."""
    for part in record["message"]["parts"]:
        result = part.get("functionResponse", {}).get("response", {})
        if text := part.get("text") or result.get("output") or result.get("error"):
            yield text
            yield text.replace("&lt;", "<").replace("&gt;", ">")
