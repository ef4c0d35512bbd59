"""A pytest plugin for runs that have neither hosts nor the registry: it skips their tests."""

import pytest

from antline.demo.model import ScriptedModel
from tests.rigs.registry import RegistryServer


@pytest.fixture(autouse=True)
def skip_hosts(monkeypatch):
    # Every host's rig begins with a scripted model.
    monkeypatch.setattr(ScriptedModel, "__init__", _skipping("it needs a host"))
    monkeypatch.setattr(RegistryServer, "__init__", _skipping("it needs the registry's server"))


def _skipping(reason):
    return lambda *_, **__: pytest.skip(reason)
