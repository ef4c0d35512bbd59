"""A scripted model that speaks Anthropic's Messages protocol on loopback."""

import json
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple, Self

from antline.demo.strict import Malformed, check_messages

Json = dict[str, Any]


class Usage(NamedTuple):
    input: int
    cached: int  # Part of `input`.
    output: int

    @classmethod
    def of(cls, size: int) -> Self:
        return cls(size // 4, size // 16, 1)


@dataclass
class Request:
    headers: Mapping[str, str]  # With names in lower case.
    body: Json
    size: int
    path: str = ""
    at: float = field(default_factory=time.perf_counter)
    usage: Usage | None = None  # What the model declared, once it has answered.

    @property
    def session(self) -> str:
        return self.headers.get("x-deepseek-harness-session-id", "")

    @property
    def tools(self) -> list[str]:
        return [tool["name"] for tool in self.body.get("tools", ())]

    @property
    def system(self) -> str:
        return _text(self.body.get("system"))

    @property
    def history(self) -> str:
        """All that the model has been told in this conversation."""
        return _text([m for m in self.body["messages"] if m["role"] != "assistant"])

    @property
    def news(self) -> str:
        """What it has been told since it last spoke."""
        return _text(self._latest())

    @property
    def results(self) -> list[str]:
        """The tool results among that."""
        blocks = [b for m in self._latest() if isinstance(m["content"], list) for b in m["content"]]
        return [_text(block) for block in blocks if block["type"] == "tool_result"]

    def _latest(self) -> list[Json]:
        messages: list[Json] = self.body["messages"]
        spoke = [place for place, each in enumerate(messages) if each["role"] == "assistant"]
        return messages[spoke[-1] + 1 :] if spoke else messages


class Call:
    def __init__(self, name: str, /, **arguments: object) -> None:
        self.name = name
        self.arguments = arguments


class Refusal(Exception):
    """A script raises this to answer with an error, as a provider does."""

    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.status = status


Answer = str | Call | Sequence[Call]
Script = Callable[[Request], Answer]


class ScriptedModel:
    """Each request is answered in a thread of its own, so a script may block.

    It refuses what a strict provider would. A host may hide that, so leaving the `with` block
    then raises Malformed.
    """

    check = staticmethod(check_messages)

    def __init__(self, script: Script = lambda request: "Done.") -> None:
        self.script = script
        self.requests: list[Request] = []
        self.malformed: list[Malformed] = []
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), lambda *args: _Handler(self, *args))
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()
        if self.malformed:
            raise self.malformed[0]

    def respond(self, request: Request) -> Iterator[Json]:
        """The server-sent events that answer a request."""
        self.requests.append(request)
        answer = self.script(request)
        parts: Sequence[str | Call] = [answer] if isinstance(answer, str | Call) else answer
        used = request.usage = Usage.of(request.size)
        usage = {"input_tokens": used.input - used.cached, "output_tokens": used.output}
        usage["cache_read_input_tokens"] = used.cached
        message = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant"}
        about: Json = {"model": request.body.get("model"), "content": [], "usage": usage}
        yield {"type": "message_start", "message": message | about}
        for index, part in enumerate(parts):
            block: Json = {"type": "text", "text": ""}
            delta = {"type": "text_delta", "text": part}
            if isinstance(part, Call):
                call_id = f"toolu_{uuid.uuid4().hex}"
                block = {"type": "tool_use", "id": call_id, "name": part.name, "input": {}}
                delta = {"type": "input_json_delta", "partial_json": json.dumps(part.arguments)}
            yield {"type": "content_block_start", "index": index, "content_block": block}
            yield {"type": "content_block_delta", "index": index, "delta": delta}
            yield {"type": "content_block_stop", "index": index}
        stop = {"stop_reason": "end_turn" if isinstance(answer, str) else "tool_use"}
        yield {"type": "message_delta", "delta": stop, "usage": usage}
        yield {"type": "message_stop"}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def __init__(self, model: ScriptedModel, *args: Any) -> None:
        self.model = model
        with suppress(ConnectionError):  # A host that is killed hangs up.
            super().__init__(*args)

    def do_GET(self) -> None:
        self.send_error(426)  # Codex first asks for a WebSocket, and this has it go on without.

    def do_POST(self) -> None:
        raw = self.rfile.read(length := int(self.headers["Content-Length"]))
        if len(raw) < length:
            raise ConnectionError
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(headers, json.loads(raw), len(raw), self.path)
        try:
            self.model.check(request.body)
            events = self.model.respond(request)
            status, kind = 200, "text/event-stream"
            text = "".join(map(_event, events))
        except (Refusal, Malformed) as refusal:
            status, kind = 400, "application/json"
            if isinstance(refusal, Malformed):
                self.model.malformed.append(refusal)
            else:
                status = refusal.status
            text = json.dumps({"error": {"type": "invalid_request_error", "message": str(refusal)}})
        body = text.encode()
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        pass


def _event(data: Json) -> str:
    name = f"event: {data['type']}\n" if "type" in data else ""  # Not every protocol names them.
    return f"{name}data: {json.dumps(data)}\n\n"


def _text(content: Any) -> str:
    if isinstance(content, list):
        return "\n".join(map(_text, content))
    if isinstance(content, dict):
        return _text(content.get("text") or content.get("content"))
    return content or ""
