"""The fleet that this home hosts: its members, its certificate, and its server's configuration.

Each member's mail is in a NATS account of its own. Permissions on subjects would not keep members
apart, as a server writes its replies to whatever subject a request names.
"""

import json
import secrets
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

import msgspec
from filelock import FileLock
from msgspec import Struct

from antline.errors import InvalidSettings
from antline.fleet.access import mail_user
from antline.fleet.invite import Invite
from antline.fleet.packets import HOST, MAX_STORED_BYTES, SHARE, Token
from antline.home import Home, write_atomically

PORT = 4760  # Not NATS's usual one, where Debian's package starts a server of its own.
FIELD = "FIELD"  # The account that all members share.
FIELD_BYTES = 2**28
SHARE_BYTES = 2 * SHARE * (MAX_STORED_BYTES + 2**12)  # A member's mail and receipts for one node.


class Hosting(Struct):
    host: str = "127.0.0.1"
    port: int = PORT
    program: str = ""  # Where nats-server was found. The node may have another PATH.
    passwords: dict[Token, Token] = {}  # By member.

    def add_member(self, member: str | None = None) -> str:
        member = member or f"m{secrets.token_hex(4)}"
        self.passwords.setdefault(member, secrets.token_hex(16))
        return member

    def invite(self, home: Home, member: str, hosts: list[str]) -> Invite:
        certificate = ssl.PEM_cert_to_DER_cert((folder(home) / "certificate.pem").read_text())
        servers = tuple(endpoint(host, self.port) for host in hosts)
        return Invite(servers, certificate, member, self.passwords[member])

    def configuration(self) -> bytes:
        """Its paths start at `folder`."""
        users = [{"user": member, "password": word} for member, word in self.passwords.items()]
        field = {"max_file": FIELD_BYTES, "max_mem": 2**24, "max_streams": 1}
        document = {
            "listen": endpoint(self.host, self.port),
            "tls": {"cert_file": "certificate.pem", "key_file": "key.pem", "timeout": 5},
            "logfile_size_limit": 2**22,
            "ping_interval": "30s",  # A laptop that has gone to sleep is dropped in 90 s.
            # Each account has its limit. The server's only has to be above their sum.
            "jetstream": {"store_dir": ".", "max_file_store": 2**50, "max_memory_store": 2**30},
            "accounts": {
                FIELD: {"users": users, "jetstream": field},
                **{member: self._account(member) for member in self.passwords},
            },
        }
        return json.dumps(document, indent=1).encode()

    def _account(self, member: str) -> dict[str, object]:
        room = len(self.passwords) * SHARE_BYTES
        return {
            "users": [{"user": mail_user(member), "password": self.passwords[member]}],
            "jetstream": {"max_file": room, "max_mem": 0, "max_streams": 16, "max_consumers": 1},
            "limits": {"max_connections": 32, "max_subscriptions": 4096},
            "exports": [{"service": f"antline.{member}.>"}],
            "imports": [
                {"service": {"account": other, "subject": f"antline.{other}.{member}.>"}}
                for other in self.passwords
                if other != member
            ],
        }


def folder(home: Home) -> Path:
    return home.path / "fleet" / "server"


def state_file(home: Home) -> Path:
    return folder(home) / "hosting.json"


def endpoint(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def load(home: Home) -> Hosting | None:
    """None unless this home hosts a fleet."""
    try:
        return msgspec.json.decode(state_file(home).read_text("utf-8-sig"), type=Hosting)
    except FileNotFoundError:
        return None
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", "it is damaged")
        raise InvalidSettings(f"Cannot use {state_file(home)}: {cause}.") from None


@contextmanager
def editing(home: Home) -> Iterator[Hosting]:
    """Yield the hosted fleet, a new one if there is none, and save it."""
    home.create()
    with FileLock(home.path / "fleet.lock", mode=0o600):
        if not (hosting := load(home)):
            hosting = Hosting()
            hosting.add_member(HOST)
            _make_certificate(folder(home))
        yield hosting
        write_atomically(state_file(home), msgspec.json.encode(hosting))


def _make_certificate(into: Path) -> None:
    """Members pin it, so it names no address, and no wrong clock can make it out of date."""
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes
    from cryptography.hazmat.primitives import serialization as pem
    from cryptography.hazmat.primitives.asymmetric import ec

    key = ec.generate_private_key(ec.SECP256R1())
    name, serial = x509.Name.from_rfc4514_string("CN=antline"), x509.random_serial_number()
    valid = datetime(1970, 1, 2, tzinfo=UTC), datetime(2999, 1, 1, tzinfo=UTC)
    draft = x509.CertificateBuilder(name, name, key.public_key(), serial, *valid)
    signed = draft.add_extension(x509.BasicConstraints(False, None), True).sign(
        key, hashes.SHA256()
    )
    form = pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption()
    write_atomically(into / "key.pem", key.private_bytes(*form))
    write_atomically(into / "certificate.pem", signed.public_bytes(pem.Encoding.PEM))
