"""Serving the dashboard's files, and letting a browser in without giving it the door's token.

A link holds a ticket that works once, so it is worthless in a browser's history. For it the
browser gets two things. A cookie fetches the page's files and nothing else, because browsers
send a cookie to every port of 127.0.0.1. A key makes the page's calls; it is kept in the
page's own storage, which belongs to one port.

While no node runs, anyone may take that port, read the storage and leave a script behind. So the
key and the cookie end with the node, and the next node has a new port. An open page finds it with
a secret that it keeps only in memory and never sends: on the old port the two prove themselves to
each other, and each works out a ticket for the new one.
"""

import asyncio
import hmac
import secrets
import time
from contextlib import suppress
from functools import partial
from importlib.resources import files
from pathlib import Path, PurePath
from typing import Annotated

import msgspec
from aiohttp import web

from antline.field.board import Board
from antline.home import Home, write_atomically
from antline.node.secret import Secret

PAGE_PATH = "/dashboard/"
REJOIN_PATH = f"{PAGE_PATH}rejoin"
TICKET_S = 600

_FOLDER = files("antline") / "dashboard"
_SCRIPT = "text/javascript"
_TYPES = {".css": "text/css", ".js": _SCRIPT, ".mjs": _SCRIPT, ".svg": "image/svg+xml"}
_HEADERS = {
    # With trusted types and no policy, the browser itself refuses to parse a string as markup.
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'",
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_SHUT = "This link is used up or too old. Run `antline dashboard` for a new one.\n"


class _Record(msgspec.Struct):
    """What the latest node that had a page open has left for the next."""

    port: Annotated[int, msgspec.Meta(ge=1, le=65_535)]
    secret: str
    folders: list[str]


class _Hello(msgspec.Struct):
    nonce: Annotated[str, msgspec.Meta(pattern="^[0-9a-f-]{36}$")]
    proof: Annotated[str, msgspec.Meta(pattern="^[0-9a-f]{64}$")]


class Page:
    def __init__(self, home: Home) -> None:
        self.port = 0  # The door's.
        self.key = Secret()
        self.opened = asyncio.Event()
        self.folders: set[Path] = set()  # Where the links were asked for.
        self.boards: list[Board] = []  # Those that it has shown traces of, which so stay open.
        self._file = home.path / "dashboard.json"
        self._secret = Secret()
        self._cookie = Secret()
        self._tickets: dict[str, float] = {}  # When each expires.
        self._old_port: web.AppRunner | None = None

    def link(self) -> str:
        ticket = self._issue(secrets.token_urlsafe(18))
        return f"http://127.0.0.1:{self.port}{PAGE_PATH}?ticket={ticket}"

    def share_secret(self) -> str:
        """For an open page. On a full disk the page still works, until the node ends."""
        record = _Record(self.port, self._secret.text, sorted(map(str, self.folders)))
        with suppress(OSError):
            write_atomically(self._file, msgspec.json.encode(record))
        return record.secret

    async def open_old_port(self) -> None:
        """Wait there for the pages of the last node, unless another program has the port."""
        with suppress(OSError, ValueError):
            last = msgspec.json.decode(self._file.read_bytes(), type=_Record)
            self.folders.update(map(Path, last.folders))
            app = web.Application(client_max_size=1024)
            app.router.add_post(REJOIN_PATH, partial(self._rejoin, last.secret))
            app.router.add_route("*", "/{rest:.*}", _refuse)
            self._old_port = web.AppRunner(app, access_log=None, shutdown_timeout=0.2)
            await self._old_port.setup()
            await web.TCPSite(self._old_port, "127.0.0.1", last.port).start()

    async def close(self) -> None:
        if self._old_port:
            await self._old_port.cleanup()

    async def rejoin(self, request: web.Request) -> web.Response:
        """For a page of this very node that has lost touch with it."""
        return await self._rejoin(self._secret.text, request)

    async def _rejoin(self, secret: str, request: web.Request) -> web.Response:
        def sign(text: str) -> str:
            return hmac.new(secret.encode(), text.encode(), "sha256").hexdigest()

        with suppress(ValueError):
            hello = msgspec.json.decode(await request.read(), type=_Hello)
            if hmac.compare_digest(hello.proof.encode(), sign(f"page {hello.nonce}").encode()):
                if not self._secret.matches(secret):
                    self._issue(sign(f"ticket {hello.nonce} {self.port}"))
                proof = sign(f"node {hello.nonce} {self.port}")
                return web.json_response({"port": self.port, "proof": proof}, headers=_HEADERS)
        return await _refuse(request)

    def _issue(self, ticket: str) -> str:
        now = time.monotonic()
        self._tickets = {each: end for each, end in self._tickets.items() if end > now}
        self._tickets[ticket] = now + TICKET_S
        return ticket

    async def serve(self, request: web.Request) -> web.Response:
        name = request.match_info["name"]
        cookie = f"antline-{request.url.port}"  # Several nodes may have a page in one browser.
        if not name and self._tickets.pop(request.query.get("ticket", ""), 0) > time.monotonic():
            response = _index(self.key.text)
            response.set_cookie(
                cookie, self._cookie.text, path=PAGE_PATH, httponly=True, samesite="Lax"
            )
            self.opened.set()
            return response
        if not self._cookie.matches(request.cookies.get(cookie, "")):
            raise web.HTTPUnauthorized(text=_SHUT, headers=_HEADERS)
        if not name:
            return _index("")
        kind = _TYPES.get(PurePath(name).suffix)
        if not kind or name not in (file.name for file in _FOLDER.iterdir()):
            raise web.HTTPNotFound
        return _response((_FOLDER / name).read_text("utf-8"), kind)


def _index(key: str) -> web.Response:
    html = (_FOLDER / "index.html").read_text("utf-8")
    return _response(html.replace("{key}", key), "text/html")


def _response(text: str, kind: str) -> web.Response:
    return web.Response(text=text, content_type=kind, headers=_HEADERS)


async def _refuse(_: web.Request) -> web.Response:
    raise web.HTTPUnauthorized(text=_SHUT, headers=_HEADERS)
