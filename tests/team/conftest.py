from contextlib import closing

import pytest

from tests.rigs.site import Site
from tests.team.shop import Shop


@pytest.fixture
def site(tmp_path_factory):
    """In a short folder, as an agent's own tmux has its socket in the home."""
    with closing(Site(tmp_path_factory.mktemp("t").resolve())) as site:
        yield site


@pytest.fixture
def shop(site):
    return Shop(site)
