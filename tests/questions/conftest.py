from types import SimpleNamespace

import pytest

from antline.mesh.identity import Peer
from tests.rigs.by_hand import Wire


@pytest.fixture
def pair(new_site):
    """Two running nodes: `here` has the lead, and `there` the worker."""
    here = new_site().agent("lead", wake=["worker"], runaway_limit=20)
    there = new_site().agent("worker", wake=["lead"], runaway_limit=20)
    back, forth = Wire(here), Wire(there)
    for site, other, name, wire in ((here, there, "worker", forth), (there, here, "lead", back)):
        site.knows(Peer(name, wire.url, other.peer(name).public_key, platform="antline")).start()
    return SimpleNamespace(here=here, there=there, back=back, forth=forth)
