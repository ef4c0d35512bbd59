"""A peer that gives the answers it is told to, for programs that cannot be installed."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

HANG_UP, STALL = "hang up", "stall"


class MockPeer:
    """An answer is (status, body[, headers]), HANG_UP, STALL, or a function of the request's body
    that gives one of those. The last repeats."""

    def __init__(self, site, *answers, tls=None):
        self.requests = []
        answers, released, peer = list(answers), threading.Event(), self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                peer.requests.append((self.path, self.headers, body))
                answer = answers.pop(0) if len(answers) > 1 else answers[0]
                answer = answer(body) if callable(answer) else answer
                if answer == STALL:
                    released.wait(60)
                if answer in (HANG_UP, STALL):
                    return
                status, body, headers = (*answer, {})[:3]
                data = body if isinstance(body, bytes) else json.dumps(body).encode()
                self.send_response(status)
                for name, value in {"Content-Length": len(data), **headers}.items():
                    self.send_header(name, str(value))
                self.end_headers()
                with suppress(ConnectionError):
                    self.wfile.write(data)

            do_GET = do_DELETE = do_CONNECT = do_POST

            def log_message(self, *_):
                pass

        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        self.origin = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        self.url = f"{self.origin}/mesh/receive"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        site.cleanups += [server.server_close, server.shutdown, released.set]

    @property
    def texts(self):
        return [json.loads(body)["text"] for _, _, body in self.requests]
