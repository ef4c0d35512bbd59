"""identity.yaml: a peer's name, URL and public key, as the whole fleet writes them."""

import os
from collections.abc import Iterator
from typing import Any, Literal

import msgspec
import yaml

from antline import yaml_text
from antline.errors import InvalidInput
from antline.mesh.keys import parse_public_key, public_pem
from antline.settings import ME
from antline.text import one_line

MAX_BYTES = 65_536  # Real ones are under 1 KB.
Source = Literal["local", "added", "identity_dirs", "registry", "fleet"]
FLEET_URL = "fleet://"  # How the URL of a peer starts that is reached through NATS.
# These read every value as a string, so a peer named `no` or `007` keeps its name.
_Loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


class Peer(msgspec.Struct, frozen=True, gc=False):
    name: str
    url: str | None
    public_key: bytes | None
    role: str = ""
    description: str = ""
    platform: str = ""
    source: Source = "added"

    @property
    def is_antline(self) -> bool:
        return self.platform == "antline"

    @property
    def is_person(self) -> bool:
        """Whether it is the person at another node of the fleet."""
        return self.is_in_fleet and self.name.startswith(f"{ME}.")

    @property
    def is_in_fleet(self) -> bool:
        return (self.url or "").startswith(FLEET_URL)


def parse(data: bytes, name: str | None = None, source: Source = "added") -> Peer:
    """Read an identity. `name` is its folder's, which is how every peer looks it up."""
    document = yaml_text.load(data, _Loader, MAX_BYTES)
    if not isinstance(document, dict):
        raise InvalidInput("it is not a YAML mapping")
    if name is None and (top := yaml.compose(data, _Loader)) and len(top.value) != len(document):
        raise InvalidInput("it repeats a key, as several identities would. Add one at a time")
    hook = _table(_table(document, "transports"), "hermes_webhook")
    # dsh-fleet-mesh reads these two at any depth, so its users have files without the nesting.
    url = _text(hook, "url") or _text(document, "webhook_url") or _anywhere(document, "url")
    key = _text(_table(hook, "auth"), "public_key") or _anywhere(document, "public_key")
    if not url and not key:
        raise InvalidInput("it has neither transports.hermes_webhook.url nor a public_key")
    return Peer(
        name=(name or _text(document, "name") or _text(document, "id")).lower(),
        url=_expand(url, source) or None,
        public_key=parse_public_key(_expand(key, source)) if key else None,
        role=one_line(_text(document, "role"), 60),
        description=one_line(_text(document, "description"), 200),
        platform=one_line(_text(document, "platform"), 40),
        source=source,
    )


def render(peer: Peer) -> str:
    hook: dict[str, object] = {"protocol": "hermes-webhook", "url": peer.url or ""}
    if peer.public_key:
        hook["auth"] = {"public_key": public_pem(peer.public_key)}
    about = {"role": peer.role, "description": peer.description, "platform": peer.platform}
    document = {"id": peer.name, "name": peer.name, **about, "transports": {"hermes_webhook": hook}}
    return yaml.dump(document, Dumper=_Dumper, sort_keys=False, allow_unicode=True)


class _Dumper(yaml.SafeDumper):
    """Writes the PEM as a literal block, the one layout that every peer loads."""

    def represent_scalar(self, tag: str, value: str, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)


def _expand(value: str, source: Source) -> str:
    """A vault may use ${VARIABLE}. A file that someone sent must not read our environment."""
    return os.path.expandvars(value) if source == "identity_dirs" else value


def _table(table: dict[str, Any], key: str) -> dict[str, Any]:
    value = table.get(key)
    return value if isinstance(value, dict) else {}


def _text(table: dict[str, Any], key: str) -> str:
    value = table.get(key)
    return value.strip() if isinstance(value, str) and value not in ("null", "~") else ""


def _anywhere(document: dict[str, Any], key: str) -> str:
    return next(filter(None, (_text(table, key) for table in _tables(document, set()))), "")


def _tables(table: dict[str, Any], visited: set[int]) -> Iterator[dict[str, Any]]:
    visited.add(id(table))  # Aliases can name one table any number of times.
    yield table
    for key, value in table.items():
        # The A2A transport has a URL too, but it does not speak this wire.
        if isinstance(value, dict) and id(value) not in visited and key != "a2a_rpc":
            yield from _tables(value, visited)
