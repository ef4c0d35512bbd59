"""Serving the dashboard's files, and letting a browser in without giving it the door's token.

A link holds a ticket that works once, so it is worthless in a browser's history. For it the
browser gets two things. A cookie fetches the page's files and nothing else, because browsers
send a cookie to every port of 127.0.0.1. A key makes the page's calls; it is kept in the
page's own storage, which belongs to one port.
"""

import asyncio
import secrets
import time
from importlib.resources import files
from pathlib import PurePath

from aiohttp import web

from antline.node.secret import Secret

PAGE_PATH = "/dashboard/"
TICKET_S = 600

_FOLDER = files("antline") / "dashboard"
_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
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


class Page:
    def __init__(self) -> None:
        self.port = 0  # The door's.
        self.key = Secret()
        self.opened = asyncio.Event()
        self._cookie = Secret()
        self._tickets: dict[str, float] = {}  # When each expires.

    def link(self) -> str:
        now, ticket = time.monotonic(), secrets.token_urlsafe(18)
        self._tickets = {each: end for each, end in self._tickets.items() if end > now}
        self._tickets[ticket] = now + TICKET_S
        return f"http://127.0.0.1:{self.port}{PAGE_PATH}?ticket={ticket}"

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
