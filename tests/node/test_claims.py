"""Claims, through a real node, on the mirror and on NATS."""

import pytest

from antline.errors import ClaimHeld
from tests.rigs.field import BareHost, git, repository, traces
from tests.rigs.nats import problems, with_scope
from tests.rigs.racer import race
from tests.rigs.waiting import until

IN_A_SHELL = {"ANTLINE_INSIDE": "-"}
LOST = "(you no longer hold this claim)"


@pytest.mark.parametrize("scope", ["workspace", "fleet"])
def test_of_eight_processes_on_one_node_exactly_one_wins_each_of_200_races(site, scope):
    winners = race([with_scope(site, scope)], scope)
    found = traces(site)
    assert [found[f"task-{number}"]["author"] for number in range(200)] == winners


def test_three_nodes_that_share_a_workspace_have_one_winner_in_each_race(new_site):
    sites = [new_site().start() for _ in range(3)]
    assert len(set(race(sites, "workspace", sites[0].work))) > 1


@pytest.mark.parametrize("scope", ["session", "workspace", "fleet"])
def test_a_claim_is_its_holders_alone_until_it_is_cleared_expires_or_its_session_ends(site, scope):
    host = BareHost(with_scope(site, scope))
    ada, kim = host.session("ada"), host.session("kim", root="ada")
    assert kim.claim("k", "Fixing it", scope=scope) == f'Claimed "k" in the {scope} field.'
    for attempt in (ada.claim, ada.leave, ada.clear):
        with pytest.raises(ClaimHeld, match=r'claimed by "kim(@east)?": "Fixing it"'):
            attempt("k", scope=scope)
    assert "Claimed" in kim.leave("k", "Half done", scope=scope)
    kim.clear("k")

    ada.claim("k", scope=scope, ttl_minutes=0.001)
    ada.sees(f"ended: it expired {LOST}")

    kim.claim("k", scope=scope)
    kim.leave("note", scope=scope)
    kim.close()
    until(lambda: list(traces(site)) == ["note"])

    ada.claim("k", scope=scope)
    assert "can add --force" in site.cli("trace", "clear", "k", check=False).stderr
    assert site.cli("trace", "clear", "k", "--force", check=False, env=IN_A_SHELL).returncode
    assert site.json("trace", "clear", "k", "--force")["scope"] == scope
    assert f"ended: a person cleared it {LOST}" in ada.step()

    ada.claim("k", scope=scope)
    host.end()
    until(lambda: list(traces(site)) == ["note"])


def test_agents_in_two_worktrees_see_each_others_claims_with_default_settings(site, tmp_path):
    for name in ("one", "two"):
        git(repository(site.work), "worktree", "add", tmp_path / name)
    site.agent("ada").agent("lily").start()
    ada = BareHost(site).session("desk", tmp_path / "one", agent="ada")
    lily = BareHost(site).session("desk", tmp_path / "two", agent="lily")
    ada.claim("src/a.py")
    lily.claim("src/b.py")
    assert "workspace claimed src/b.py by lily" in ada.step()
    assert "workspace claimed src/a.py by ada" in lily.step()
    lost = site.cli("trace", "leave", "src/a.py", "t", "--claim", cwd=tmp_path / "two", check=False)
    assert (lost.returncode, 'claimed by "ada"' in lost.stderr) == (1, True)


def test_sessions_that_happen_to_have_one_id_are_two_holders(site):
    (repository(site.work) / "src").mkdir()
    site.start()
    one, other = (BareHost(site).session("main", cwd) for cwd in (site.work, site.work / "src"))
    one.claim("k")
    with pytest.raises(ClaimHeld):
        other.claim("k")


def test_a_commands_claim_is_held_by_its_name_and_a_nameless_one_by_nobody_else(site):
    site.start()
    claim = {"key": "k", "title": "Mine", "claim": True}
    assert [site.tool("stigmergy_leave", "kim", **claim)["rev"] for _ in range(2)] == [1, 2]
    assert site.tool("stigmergy_clear", "kim", key="k")["cleared"]
    site.tool("stigmergy_leave", **claim)
    with pytest.raises(ClaimHeld):
        site.tool("stigmergy_leave", **claim)


def test_a_claim_that_a_shell_took_in_another_workspace_ends_with_its_session(site, tmp_path):
    ada = BareHost(site.agent("ada").start()).session("desk", agent="ada")
    ada.step()
    elsewhere = {"cwd": repository(tmp_path / "elsewhere")}
    site.cli("trace", "leave", "k", "Mine", "--claim", env={"ANTLINE_INSIDE": "ada"}, **elsewhere)
    assert ada.step() == ""
    ada.close()
    assert site.json("trace", "read", **elsewhere) == []


def test_a_restart_keeps_a_live_holders_claims_and_frees_a_dead_ones(site):
    with_scope(site, "fleet")
    live, dead = BareHost(site).session("live"), BareHost(site).session("dead")
    for scope in ("workspace", "fleet"):
        live.claim(f"live-{scope}", scope=scope)
        dead.claim(f"dead-{scope}", scope=scope)
    site.stop()
    dead.host.end()
    site.start()
    until(lambda: live.host.link.connected)
    site.home.stopped.touch()  # So that it is we who start it again, not the adapter.
    site.kill()
    site.start()
    until(lambda: not problems(site))
    assert len(traces(site)) == 4  # A host may take a while to reconnect.
    until(lambda: sorted(traces(site)) == ["live-fleet", "live-workspace"])
    assert live.step().count("(yours)") == 2
    assert "Claimed" in live.leave("live-fleet", scope="fleet")

    resumed = BareHost(site).session("dead")
    assert resumed.step().count(LOST) == 2
    resumed.step()
    until(lambda: len(site.sql("SELECT key FROM claims")) == 2)
