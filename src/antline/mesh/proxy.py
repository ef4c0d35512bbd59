"""Which proxy a request takes: the settings' `mesh.proxy`, or else the environment's."""

import ipaddress
from contextlib import suppress
from urllib.request import getproxies, proxy_bypass

from yarl import URL

from antline.errors import InvalidSettings
from antline.mesh.address import as_ip, is_loopback
from antline.settings import is_proxy_url
from antline.text import without_login

SCHEMES = "http", "https"


def proxies(setting: str | None) -> dict[str, str]:
    """The proxy for each scheme that has one. A URL may hold a password."""
    found = getproxies() if setting is None else dict.fromkeys(SCHEMES, setting)
    named = ((scheme, found.get(scheme)) for scheme in SCHEMES)
    return {scheme: url if "://" in url else f"http://{url}" for scheme, url in named if url}


def public_proxies(setting: str | None) -> dict[str, str]:
    """Like `proxies`, but fit to be shown."""
    return {scheme: without_login(url) for scheme, url in proxies(setting).items()}


def proxy_for(target: URL, setting: str | None) -> URL | None:
    """None for a direct connection. Raises InvalidSettings if the proxy cannot be used."""
    proxy = proxies(setting).get(target.scheme)
    if not proxy or _is_exempt(target.host or "", target.port):
        return None
    with suppress(ValueError):
        if is_proxy_url(proxy):
            return URL(proxy)
    raise InvalidSettings(
        f"the node's {target.scheme.upper()}_PROXY is not an http:// or https:// proxy URL with "
        "its password percent-encoded. mesh.proxy overrides it"
    )


def _is_exempt(host: str, port: int | None) -> bool:
    if is_loopback(host) or proxy_bypass(f"{host}:{port}"):
        return True
    if address := as_ip(host):  # urllib compares only text, and knows no CIDR.
        for entry in getproxies().get("no", "").split(","):
            with suppress(ValueError):
                if address in ipaddress.ip_network(entry.strip(), strict=False):
                    return True
    return False
