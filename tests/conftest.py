import itertools
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives import serialization as pem
from cryptography.hazmat.primitives.asymmetric import ec
from hypothesis import settings

from tests.rigs.site import Site

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def no_real_home(monkeypatch, tmp_path):
    """The tests may be run from an agent's shell, on a machine where antline is in use."""
    monkeypatch.setenv("ANTLINE_HOME", str(tmp_path / "unused-home"))
    for name in ("ANTLINE_INSIDE", "ANTLINE_AGENT"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def new_site(tmp_path):
    numbers = itertools.count(1)
    with ExitStack() as closing:

        def make():
            site = Site(tmp_path.resolve() / f"site{next(numbers)}")
            closing.callback(site.close)
            return site

        yield make


@pytest.fixture
def site(new_site):
    return new_site()


@pytest.fixture
def certificate(tmp_path):
    """One PEM file with a key and a self-signed certificate for 127.0.0.1."""
    key, path = ec.generate_private_key(ec.SECP256R1()), tmp_path / "certificate.pem"
    name = x509.Name.from_rfc4514_string("CN=antline tests")
    now, day = datetime.now(UTC), timedelta(days=1)
    names = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
    draft = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    signed = draft.add_extension(names, critical=False).sign(key, hashes.SHA256())
    form = pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption()
    path.write_bytes(key.private_bytes(*form) + signed.public_bytes(pem.Encoding.PEM))
    return path
