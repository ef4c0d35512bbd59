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


@pytest.mark.parametrize("ending", ["remove laptop", "leave --force"])
def test_a_question_stalls_when_no_word_of_it_can_come_any_more(server, laptop, ending):
    laptop.stop()
    asked = server.send("lily", "ada", "Well?", reply="yes")["message_id"]
    server.cli("fleet", *ending.split())
    row = fleet.row(server, asked)
    assert (row["state"], row["question"], row["cause"]) == ("unconfirmed", "stalled", "gone")
    assert "may not have arrived" in until(lambda: server.inbox("lily"))[0]
