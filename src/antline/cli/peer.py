"""antline peer, register and deregister"""

import re
from typing import BinaryIO

import click
from msgspec.structs import replace

from antline import settings
from antline.cli.output import complain, json_option, print_json, report, report_outcome, say
from antline.cli.port import port_problem
from antline.cli.rich_output import print_table, working
from antline.cli.status import conflict_text
from antline.cli.tool import use_tool
from antline.door.call import call
from antline.errors import InvalidInput, NotConfigured, no_agent
from antline.home import Home
from antline.mesh import identity, vault
from antline.mesh.address import receive_url, url_fault
from antline.mesh.identity import Peer
from antline.mesh.keys import agent_key, fingerprint, key_file
from antline.shell import require_person
from antline.text import without_login

# YAML allows this line inside no value, so a file can be split at it without being parsed.
_DOCUMENT_START = re.compile(rb"^(?:\xef\xbb\xbf)?---[ \t]*(?:#.*)?\r?$", re.MULTILINE)
_CONTENT = re.compile(rb"^(?:\xef\xbb\xbf)?+[ \t]*[^#%\s]", re.MULTILINE)


@click.group("peer")
def peer_command() -> None:
    """Exchange identities with other nodes, by file or through the registry."""


@peer_command.command()
@click.argument("file", type=click.File("rb"))
@json_option
def add(file: BinaryIO, as_json: bool) -> None:
    """Add or update each peer in an identity.yaml. A FILE of - is standard input."""
    require_person()
    home = Home()
    try:
        peers = _read_identities(file)
    except InvalidInput as error:
        raise InvalidInput(f"{file.name} is not a usable identity: {error}.") from None
    agents = settings.load(home.settings).agents
    for peer in peers:  # All or none are added.
        if peer.name in agents:
            raise InvalidInput(
                f"{peer.name} is one of this node's own agents. Rename one of the two."
            )
        settings.portable_name(peer.name)
    home.create()
    rows, lines = zip(*(_save_peer(home, peer) for peer in peers), strict=True)
    report(rows if len(rows) > 1 else rows[0], "\n".join(lines), as_json)


def _read_identities(file: BinaryIO) -> list[Peer]:
    data = file.read(identity.MAX_BYTES + 1)
    if len(data) > identity.MAX_BYTES:
        raise InvalidInput(f"it is larger than {identity.MAX_BYTES} bytes")
    documents = [each for each in _DOCUMENT_START.split(data) if _CONTENT.search(each)]
    peers = [identity.parse(each) for each in (documents if len(documents) > 1 else [data])]
    for peer in peers:
        if not peer.name:
            raise InvalidInput("it has no name")
        if not peer.public_key:
            raise InvalidInput("it has no public_key, so its mail could not be verified")
        if fault := peer.url and url_fault(peer.url):
            raise InvalidInput(f"its URL will not be dialled: {fault}")
        if sum(other.name == peer.name for other in peers) > 1:
            raise InvalidInput(f"it has {peer.name!r} twice")
    return peers


def _save_peer(home: Home, peer: Peer) -> tuple[dict[str, object], str]:
    known = vault.Vault(home.peers, "added").get(peer.name)
    vault.save(home.peers, peer)
    key = fingerprint(peer.public_key or b"")
    url = peer.url and without_login(peer.url)
    text = f"Added {peer.name} at {url or 'no URL'}, with the key {key}."
    if isinstance(known, Peer) and known.public_key not in (None, peer.public_key):
        text += f" It replaces {fingerprint(known.public_key or b'')}."
    return {"name": peer.name, "url": url, "fingerprint": key}, text


@peer_command.command()
@click.argument("names", nargs=-1, required=True, metavar="NAME...")
@json_option
def export(names: tuple[str, ...], as_json: bool) -> None:
    """Print the identities of these agents, for another node's `peer add`. Yours is `me`."""
    home = Home()
    loaded = settings.load(home.settings)
    mesh, names = loaded.mesh, tuple(dict.fromkeys(name.lower() for name in names))
    if unknown := [name for name in names if name not in {*loaded.agents, settings.ME}]:
        raise no_agent(unknown[0], loaded.agents)
    peers = [_own_identity(home, loaded, name) for name in names]
    # Asking a running node also makes it sign with the keys that were just read.
    if problem := port_problem(home, mesh):
        raise NotConfigured(f"{names[0]}'s URL would not lead to this node. {problem}")
    url = receive_url(mesh.public_url, mesh.host, mesh.port or call(home, "status")["mesh"]["port"])
    rows = [
        {
            "name": peer.name,
            "url": url,
            "fingerprint": fingerprint(peer.public_key or b""),
            "identity": identity.render(replace(peer, url=url)),
        }
        for peer in peers
    ]
    if as_json:
        print_json(rows if len(rows) > 1 else rows[0])
    else:
        click.echo("---\n".join(row["identity"] for row in rows).encode(), nl=False)


def _own_identity(home: Home, loaded: settings.Settings, name: str) -> Peer:
    """An agent or the person as other nodes know them, still without a URL."""
    if not (agent := loaded.agents.get(name)):
        from antline.node.fleet import node_name  # Slow to import.

        if not loaded.agents:
            raise NotConfigured("A node with no agent takes no mail. `antline agent add` adds one.")
        key = bytes(agent_key(home, name, None).verify_key)
        return Peer(f"{name}.{node_name(loaded.fleet)}".lower(), None, key, "person", "", "antline")
    had_key = key_file(home, name, agent.key_path).exists()
    key = bytes(agent_key(home, name, agent.key_path).verify_key)
    if not had_key:
        complain(f"{name} had no key file, so it has a new key. Each peer must add this identity.")
    return Peer(name, None, key, agent.role, agent.description, "antline")


@peer_command.command("list")
@json_option
def list_peers(as_json: bool) -> None:
    """List everyone whom this node knows."""
    with working("Reading identities"):
        data = use_tool("mesh_list", None, {}, extra_s=120)["data"]
    if as_json:
        print_json(data["peers"])
    elif data["peers"]:
        keys = "name", "source", "url", "fingerprint", "description"
        print_table(
            ("PEER", "FROM", "URL", "KEY", "DESCRIPTION"),
            ([peer[key] or "-" for key in keys] for peer in data["peers"]),
        )
    else:
        say("No peer yet. `antline peer add FILE` adds one.")
    for problem in data["problems"]:
        complain(problem)


@peer_command.command()
@click.argument("name")
@json_option
def remove(name: str, as_json: bool) -> None:
    """Forget the peer NAME. Its mail is refused from now on."""
    call(Home(), "remove_peer", name=name)
    report({"removed": name.lower()}, f"Removed {name}.", as_json)


@peer_command.command()
@click.argument("name", required=False)
@json_option
def sync(name: str | None, as_json: bool) -> None:
    """Learn peers from the registry. A known key is never replaced."""
    with working("Asking the registry"):
        data = use_tool("mesh_sync", None, {"agent": name}, extra_s=400)["data"]
    lines = [f"{data.get('synced')} in step with the registry, {len(data.get('new', ()))} new."]
    lines += [f"Skipped {each['name']}: {each['reason']}" for each in data.get("failed", ())]
    lines += map(conflict_text, data.get("conflicts", ()))
    report_outcome(data, "\n".join(lines), as_json)


@peer_command.command()
@click.argument("name")
@click.option("--fingerprint", "expected", help="Accept only the key with this fingerprint.")
@json_option
def trust(name: str, expected: str | None, as_json: bool) -> None:
    """Accept the new key that the registry or the fleet has for NAME."""
    require_person()
    data = call(Home(), "trust", name=name, fingerprint=expected)
    report(
        data, f"{data['name']} now has the key {data['offered']}, not {data['pinned']}.", as_json
    )


@click.command("register")
@click.argument("name")
@click.option("--ttl", type=int, metavar="S", help="Expire the row this long after the node stops.")
@json_option
def register_command(name: str, ttl: int | None, as_json: bool) -> None:
    """Publish the agent NAME in the registry."""
    with working("Asking the registry"):
        data = use_tool("mesh_register", name, {"ttl": ttl})["data"]
    report_outcome(data, data["detail"], as_json)


@click.command("deregister")
@click.argument("name")
@json_option
def deregister_command(name: str, as_json: bool) -> None:
    """Remove the agent NAME from the registry."""
    with working("Asking the registry"):
        data = use_tool("mesh_deregister", name, {})["data"]
    report_outcome(data, data["detail"], as_json)
