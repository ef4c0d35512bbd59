"""Sites in a fleet: one that a site hosts, or one on a server that the test runs."""

import asyncio
from contextlib import suppress
from urllib.parse import urlsplit

import nats
import psutil

from antline import settings
from antline.door.start import is_running
from antline.fleet import access, hosting
from antline.mesh.identity import Peer
from tests.rigs.waiting import free_port, program, until


def host(site, name="server", address="127.0.0.1"):
    program("nats-server")
    site.cleanups.insert(0, lambda: _end(site))
    site.cli("fleet", "host", "--listen", f"{address}:{free_port()}", "--name", name)
    return site


def join(site, hosted_by, name):
    invite = hosted_by.cli("fleet", "invite").stdout
    site.cli("fleet", "join", "-", "--name", name, stdin=invite)
    return site


def server_of(site):
    """The process of its nats-server, if that runs."""
    folder = hosting.folder(site.home)
    with suppress(OSError, ValueError, psutil.Error):
        process = psutil.Process(int((folder / "nats.pid").read_text()))
        if str(folder / "nats.conf") in process.cmdline():
            return process
    return None


def kill_server(site):
    if process := server_of(site):
        process.kill()


def _end(site):
    """The node first, or it would start its server again."""
    site.home.stopped.touch()
    if is_running(site.home):
        site.kill()
    kill_server(site)


def connected(*sites):
    for site in sites:
        until(lambda site=site: not site.call("fleet", wait_s=1)["problem"], 60)


def listed(site, name):
    """The row that mesh_list has for a peer, if any."""
    return next((x for x in site.tool("mesh_list")["peers"] if x["name"] == name), {})


def acquainted(*sites):
    """Wait until each has pinned the agents of all the others."""
    connected(*sites)
    names = {name for site in sites for name in settings.load(site.home.settings).agents}
    for site in sites:
        until(lambda site=site: names <= set(site.call("peer_names")))


def row(site, message_id):
    return next(each for each in site.log() if each["id"] == message_id)


def as_member(site, work, *, mail=True):
    """Run `work(client)` with one of the site's logins, as a program of its owner's could."""
    fleet = settings.load(site.home.settings).fleet
    options = access.options(fleet, site.home)
    if mail and fleet.member:
        options["user"] = access.mail_user(fleet.member)

    async def run():
        url = access.public_url(fleet.urls[0])
        async with await nats.connect(url, allow_reconnect=False, **options) as client:
            return await work(client)

    return asyncio.run(run())


def password(site):
    return urlsplit(settings.load(site.home.settings).fleet.urls[0]).password


def keyed(site, name):
    """The agent as an identity file with no URL would give it."""
    return Peer(name, None, site.peer(name).public_key)
