"""What a sender is told of mail that waits for another machine, or for the person there."""

import pytest

from tests.rigs import fleet
from tests.rigs.waiting import until


@pytest.fixture
def server(site):
    return fleet.host(site.agent("lily", offline="keep"))


@pytest.fixture
def laptop(server, new_site):
    laptop = fleet.join(new_site().agent("ada", offline="keep"), server, "laptop")
    until(lambda: fleet.listed(server, "ada") and fleet.listed(server, "me.laptop"))
    return laptop


def test_a_sender_is_told_who_holds_its_message(server, laptop):
    detail = server.send("lily", "me.laptop", "Hello.")["detail"]
    assert "person" in detail and "session" not in detail
    laptop.stop()
    server.send("lily", "ada", "Well?", reply="yes")
    assert "machine is away" in server.cli("log", "--open").stdout
    assert "machine is away" in server.cli("report").stdout
