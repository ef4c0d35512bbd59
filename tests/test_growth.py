"""One operation must not reread all agents, all mirrors or all mail. benchmarks/ has the times."""

import json
import time
import tomllib

import pytest

from antline import Client, configure, settings, toml_text
from antline.client import person
from antline.field.folder import MirrorFolder
from antline.home import Home
from tests.rigs.field import BareHost, put_line, traces
from tests.rigs.in_process import InProcess
from tests.rigs.waiting import until

HOUR_MS = 3_600_000


def test_adding_an_agent_reads_no_other_agents_key(tmp_path):
    configure.save_agent(home := Home(tmp_path), "ada", {})
    (home.keys / "ada.pem").write_text("Not a key, which reading it would show.")
    configure.save_agent(home, "bob", {})
    assert list(settings.load(home.settings).agents) == ["ada", "bob"]
    assert (home.keys / "bob.pem").exists()


@pytest.mark.parametrize(
    "text",
    ["", "# Top.", "# Top.  \n \n", "[mesh]\r\nport = 1\r\n\r\n", "[agents.a]\n# Tail.\n\n\n"],
)
def test_a_table_is_appended_just_where_a_rewrite_would_put_it(text):
    document, values = tomllib.loads(text), {"wake": ["x"], "role": 'a "b"'}
    document.setdefault("agents", {})["b.c"] = values
    assert toml_text.append(text, ("agents", "b.c"), values) == toml_text.rewrite(text, document)


@pytest.mark.parametrize(
    "text", ["agents = {ada = {}}\n", "agents.ada.wake = []\n", "[agents.ada]"]
)
def test_an_agent_is_added_however_the_others_are_written(tmp_path, text):
    (home := Home(tmp_path)).settings.write_text(text)
    configure.save_agent(home, "Bob", {"wake": ["ada"]})
    assert settings.load(home.settings).agents["bob"].wake == ("ada",)


async def test_a_change_of_the_settings_is_told_only_to_whom_it_concerns(site):
    heard = []
    host = InProcess(site.agent("ada").home, heard.append)
    await host.call("open", session="s", cwd=str(site.work))

    async def events_after_adding(name, **keys):
        heard.clear()
        configure.save_agent(site.home, name, keys)
        await host.call("peer_names")
        return {event["event"] for event in heard}

    assert await events_after_adding("bob") == set()
    assert await events_after_adding("eve", session_id="s") == {"bound", "reconfigured"}
    await host.node.close()


def mirror(site, session, content=None):
    path = MirrorFolder(site.work, ".dsh-stigmergy").session_file(session)
    if content is not None:
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content)
    return path


def test_reading_the_field_deletes_the_mirrors_that_hold_nothing_more(site):
    expired = mirror(site, "expired", put_line("a", expiresAt=2000))
    live = mirror(site, "live", put_line("b", expiresAt=time.time() * 1000 + HOUR_MS))
    broken = mirror(site, "broken", b"A person may want to mend this.\n")
    assert list(traces(site.start())) == ["b"]
    assert [each.exists() for each in (expired, live, broken)] == [False, True, True]


def test_a_mirror_stays_while_another_program_is_half_way_through_a_line(site):
    line = put_line("ci")
    path = mirror(site, "slow", line[:20])
    assert not traces(site.start())
    with path.open("ab") as file:
        file.write(line[20:])
    assert list(traces(site)) == ["ci"]


def test_a_session_that_ends_takes_its_empty_mirror_and_others_expired_ones_with_it(site):
    expired, host = mirror(site, "earlier", put_line(expiresAt=2000)), BareHost(site.start())
    keeper, tidy = host.session("keeper"), host.session("tidy")
    for each in (keeper, tidy):
        each.leave("plan", scope="session")
    tidy.clear("plan")
    for each in (keeper, tidy):
        each.close()
    until(lambda: not expired.exists() and not mirror(site, "tidy").exists())
    assert "plan" in host.session("keeper").step()


def test_prune_deletes_old_mirrors_but_not_an_open_sessions_or_one_with_a_trace_for_ever(site):
    lives = put_line(expiresAt=time.time() * 1000 + HOUR_MS)
    files = [mirror(site, *each) for each in (("ended", lives), ("open", lives), ("k", put_line()))]
    BareHost(site.start()).session("open")
    site.cli("prune")
    assert all(each.exists() for each in files)
    site.cli("prune", "--days", 0)
    assert [each.exists() for each in files] == [False, True, True]


def test_large_mail_comes_in_pages_and_is_printed_whole(site, monkeypatch):
    site.agent("ada").start()
    bodies = [f"{number} {'x' * 250_000}" for number in range(6)]
    for body in bodies:
        site.send("ada", "me", body)
    first = site.call("inbox", agent="me", page_chars=300_000)
    rest = site.call("inbox", agent="me", after=first[-1]["seq"])
    assert (len(first), [each["body"] for each in first + rest]) == (2, bodies)

    printed = site.cli("inbox", "me", "--json").stdout
    assert printed == json.dumps(first + rest, indent=2) + "\n"
    assert site.json("log") == first + rest
    assert site.json("thread", first[0]["id"]) == first[:1]
    assert [len(each["body"]) for each in site.call("log", body_chars=10)] == [10] * 6
    monkeypatch.setattr(person, "PAGE_CHARS", 1)
    with Client("me", home=site.home.path) as me:
        assert [each.body for each in me.mail(timeout=0)] == bodies
    assert site.json("inbox", "me") == []


async def test_status_counts_each_agents_questions_from_every_asker(site):
    for name in ("ada", "bob", "eve"):
        site.agent(name, offline="keep", team="shop")
    host = InProcess(site.home)
    for sender, to in (("ada", "eve"), ("bob", "eve"), ("me", "eve"), ("ada", "bob")):
        arguments = {"agent": to, "message": "Done?", "action": "do", "reply": "yes"}
        await host.call("tool", name="mesh_send", agent=sender, arguments=arguments)
    agents = (await host.call("status"))["agents"]
    assert [(x["owes"]["open"], x["awaits"]["open"]) for x in agents] == [(0, 2), (1, 1), (3, 0)]
    await host.node.close()
