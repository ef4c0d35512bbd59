import pytest

from tests.rigs.team import Team


@pytest.fixture
async def team(site, monkeypatch):
    team = Team(site.agent("lead", team="shop").agent("w1", team="shop").agent("eve"), monkeypatch)
    yield team
    await team.node.close()


@pytest.fixture
async def lead(team):
    return await team.open("lead")


@pytest.fixture
async def w1(team):
    return await team.open("w1")
