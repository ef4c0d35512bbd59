"""Which proxy a request takes, and what is said when that proxy is in the way."""

import json
import os
from base64 import b64encode

import pytest
from yarl import URL

from antline.mesh.proxy import proxy_for
from tests.rigs.mock_peer import HANG_UP, MockPeer
from tests.rigs.waiting import free_port

PASSWORD = "hunter2"
ACCEPTED = 202, {"status": "accepted"}


def with_login(origin, password=PASSWORD):
    return origin.replace("//", f"//me:{password}@")


@pytest.fixture
def ada(site):
    return site.agent("ada", wake=["ada"], offline="keep")


def findings(site, **options):
    found = site.json("doctor", check=False, **options)["findings"]
    return {x["check"] if x["code"] == "ok" else x["code"]: x for x in found}


@pytest.mark.parametrize("scheme", ["https", "http"])
def test_a_proxy_that_refuses_is_named_and_its_password_is_not(ada, scheme):
    proxy = MockPeer(ada, (403, b"Forbidden"))
    ada.env[f"{scheme.upper()}_PROXY"] = with_login(proxy.origin)
    ada.start().outsider("far", f"{scheme}://far.test/mesh/receive")
    sent, found = ada.send("ada", "far", "hello"), findings(ada)
    assert PASSWORD not in json.dumps([sent, found])
    assert sent["status"] == "unreachable"
    assert f"the proxy {proxy.origin} answered 403" in sent["detail"]
    assert "may have arrived" not in sent["detail"]
    assert "source-not-allowed" not in found
    assert proxy.origin in found["peer-unreachable"]["text"]
    assert proxy.origin in found["proxy"]["text"]
    login = b64encode(f"me:{PASSWORD}".encode()).decode()
    assert proxy.requests[0][1]["Proxy-Authorization"] == f"Basic {login}"


@pytest.mark.parametrize("fault", ["down", "hangs up", "unescaped", "socks"])
def test_no_other_fault_of_a_proxy_shows_its_password(ada, fault):
    origin = MockPeer(ada, HANG_UP).origin
    ada.env["HTTPS_PROXY"] = {
        "down": with_login(f"http://127.0.0.1:{free_port()}"),
        "hangs up": with_login(origin),
        "unescaped": with_login(origin, f"{PASSWORD}/#"),
        "socks": with_login(origin.replace("http", "socks5")),
    }[fault]
    ada.start().outsider("far", "https://far.test/mesh/receive")
    sent = ada.send("ada", "far", "hello")
    assert (sent["state"], "proxy" in sent["detail"]) == ("error", True)
    assert PASSWORD not in json.dumps([sent, ada.call("doctor")])


def test_a_password_in_a_peers_or_the_registrys_url_is_in_no_error(ada):
    dead = with_login(f"http://127.0.0.1:{free_port()}")
    ada.set("mesh", registry_url=dead).start().outsider("far", f"{dead}/mesh/receive")
    said = [ada.send("ada", "far", "hello"), ada.tool("mesh_sync", "ada"), ada.call("doctor")]
    assert PASSWORD not in json.dumps(said)


@pytest.mark.parametrize("key", ["registry_url", "public_url", "proxy"])
def test_a_url_that_the_settings_refuse_is_not_repeated(site, key):
    site.home.settings.write_text(f'[mesh]\n{key} = "ftp://me:{PASSWORD}@far.test"\n')
    said = site.cli("agent", "list", check=False).stderr
    assert (f"{key}: " in said, PASSWORD in said) == (True, False)


def test_the_settings_proxy_holds_whoever_started_the_node(ada):
    inherited, chosen = MockPeer(ada, (403, b"")), MockPeer(ada, ACCEPTED)
    ada.env["HTTP_PROXY"] = inherited.origin
    ada.start().outsider("far", "http://far.test/mesh/receive")
    del ada.env["HTTP_PROXY"]
    assert inherited.origin in findings(ada)["other-proxy"]["text"]
    ada.set("mesh", proxy=chosen.origin)
    assert ada.send("ada", "far", "hello")["state"] == "delivered"
    assert chosen.origin in findings(ada)["proxy"]["text"]


@pytest.mark.parametrize(
    ("no_proxy", "url", "direct"),
    [
        ("10.0.0.0/8", "http://10.1.2.3:8760", True),
        ("far.test, 10.1.2.9/24", "http://10.1.2.3", True),
        ("10.0.0.0/8", "http://11.1.2.3", False),
        ("10.0.0.0/8", "http://far.test", False),
        ("fd00::/8,10.0.0.0/8", "http://[fd00::1]:8760", True),
        ("fd00::1", "http://[fd00::1]:8760", True),
        ("10.0.0.0/99", "http://10.1.2.3", False),
        (".test", "http://far.test", True),
        ("far.test:8760", "http://far.test:8760", True),
        ("far.test:8760", "http://far.test:8761", False),
        ("*", "http://far.test", True),
        ("", "http://localhost", True),
    ],
)
def test_no_proxy_takes_names_ports_addresses_and_cidrs(monkeypatch, no_proxy, url, direct):
    monkeypatch.setattr(os, "environ", {"http_proxy": "proxy.test:3128", "no_proxy": no_proxy})
    assert proxy_for(URL(url), None) == (None if direct else URL("http://proxy.test:3128"))
    assert proxy_for(URL(url), "") is None
