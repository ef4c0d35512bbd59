"""How to get in: the settings' URLs, credentials and TLS files, as options for the NATS client.

A setting may hold a secret, even by mistake, so no error here repeats a value.
"""

import base64
import re
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import unquote, urlsplit

from nacl.signing import SigningKey

from antline.errors import InvalidSettings
from antline.home import Home
from antline.settings import FleetSettings

_CREDS = re.compile(
    rb"BEGIN NATS USER JWT-+\s+([\w.=-]+)\s.*BEGIN USER NKEY SEED-+\s+(SU[A-Z2-7]{56})\s", re.DOTALL
)


def public_url(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"


def mail_user(member: str) -> str:
    """On a hosted server a member has a second login, to an account of its own."""
    return f"{member}-mail"


def options(settings: FleetSettings, home: Home) -> dict[str, Any]:
    """The files are read at each call, so one that was renewed is used at the next connection."""
    found: dict[str, Any] = {}
    for url in map(urlsplit, reversed(settings.urls)):  # The first login serves all the servers.
        if url.password is not None:
            found = {"user": unquote(url.username or ""), "password": unquote(url.password)}
        elif url.username:
            found = {"token": unquote(url.username)}
    if settings.credentials:
        with _reading("credentials"):
            found |= _creds(home.resolve(settings.credentials).read_bytes())
    secure = any(urlsplit(url).scheme == "tls" for url in settings.urls)
    if secure or settings.tls_ca or settings.tls_cert:
        found["tls"] = _tls(settings, home)
    return found


def _creds(data: bytes) -> dict[str, Any]:
    """A .creds file has the user's JWT, and the Ed25519 seed that signs the server's challenge."""
    if not (match := _CREDS.search(data)):
        raise InvalidSettings(
            "fleet.credentials is not a NATS .creds file. A token or password goes in nats_url."
        )
    key = SigningKey(base64.b32decode(match[2] + b"======")[2:34])
    return {
        "user_jwt_cb": lambda: match[1],
        "signature_cb": lambda nonce: base64.b64encode(key.sign(nonce.encode()).signature),
    }


def _tls(settings: FleetSettings, home: Home) -> ssl.SSLContext:
    with _reading("tls_ca"):
        context = ssl.create_default_context(
            cafile=home.resolve(settings.tls_ca) if settings.tls_ca else None
        )
    # An invite pins the server's one certificate, so the address that leads there does not matter.
    context.check_hostname = not settings.member
    if settings.tls_cert:
        key = home.resolve(settings.tls_key) if settings.tls_key else None
        with _reading("tls_cert or fleet.tls_key"):
            # With no password given, OpenSSL would ask for one at the terminal.
            context.load_cert_chain(home.resolve(settings.tls_cert), key, password="")
    return context


@contextmanager
def _reading(key: str) -> Iterator[None]:
    try:
        yield
    except ssl.SSLError:
        raise InvalidSettings(
            f"fleet.{key} cannot be used. It takes unencrypted PEM, and a key that fits."
        ) from None
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", "it is not a path")
        raise InvalidSettings(f"The file in fleet.{key} cannot be read: {cause}.") from None
