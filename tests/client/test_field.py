import asyncio
from contextlib import AsyncExitStack

import pytest

from antline import AsyncClient, ClaimHeld, Client, InvalidInput
from antline.door.start import is_running
from tests.rigs.waiting import until


def test_a_trace_is_left_in_the_workspace_read_and_cleared(site, ada):
    left = ada.leave("db", "Port is 5433", detail="See compose.yml", kind="finding", ttl_minutes=0)
    assert (left.scope, left.author, left.expires_at) == ("workspace", "ada", None)
    assert [trace["title"] for trace in site.json("trace", "read")] == ["Port is 5433"]
    with Client() as nobody:
        assert (nobody.read(), nobody.read("db"), nobody.read("ci")) == ([left], [left], [])
        assert (nobody.clear("db"), nobody.clear("db")) == (True, False)


def test_an_edit_is_refused_while_another_holds_the_file(site, ada):
    with Client("lily") as lily:
        lily.leave("src", "Moving it all", claim=True)
        lily.check_edit("src/a.py")
        ada.check_edit("README.md")
        with pytest.raises(ClaimHeld, match=r"lily.*Moving it all"):
            ada.check_edit("README.md", site.work / "src" / "a.py")
        site.stop()
        ada.check_edit("src/a.py")


def test_text_past_a_limit_is_refused(ada):
    with pytest.raises(InvalidInput, match="160"):
        ada.leave("db", "x" * 161)


async def test_of_racing_claims_one_wins_and_the_others_learn_who(site):
    async with AsyncExitStack() as closing:
        names = ["ada", "ada", "lily", "eve"]
        clients = [await closing.enter_async_context(AsyncClient(name)) for name in names]
        claims = (client.leave("deploy", "Deploying", claim=True) for client in clients)
        results = await asyncio.gather(*claims, return_exceptions=True)
    (won,) = (result for result in results if not isinstance(result, ClaimHeld))
    assert all(f'claimed by "{won.author}' in str(each) for each in results if each is not won)


def test_a_claim_survives_the_node_and_ends_with_its_client(site, ada):
    with Client("lily") as lily:
        lily.leave("deploy", "Deploying", claim=True)
        site.kill()
        until(lambda: is_running(site.home))
        with pytest.raises(ClaimHeld):
            ada.clear("deploy")
    until(lambda: not ada.read())


def test_a_worker_that_is_started_twice_is_two_holders(site):
    with Client("ada", session="worker") as first, Client("ada", session="worker") as second:
        first.leave("job", "Mine", claim=True)
        with pytest.raises(ClaimHeld):
            second.leave("job", "Mine", claim=True)


def test_a_trace_that_could_not_be_saved_says_so(site, ada, caplog):
    (site.work / ".dsh-stigmergy").touch()
    assert "cannot be written" in ada.leave("job", "Mine").problem
    assert "in memory only" in caplog.text


@pytest.mark.parametrize("key", [b"job", object()])
def test_what_is_not_text_is_refused(ada, key):
    for call in (lambda: ada.leave(key, "A fact"), lambda: ada.read(key)):
        with pytest.raises(InvalidInput, match="must be a str"):
            call()
