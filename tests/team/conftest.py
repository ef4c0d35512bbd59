import pytest

from tests.team.shop import Shop


@pytest.fixture
def shop(site):
    return Shop(site)
