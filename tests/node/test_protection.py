"""One file has one holder, and others' edits of it are refused. Through real nodes and real git."""

import os
import sys

import pytest

from antline.errors import ClaimHeld, InvalidInput, StoreFailed
from antline.field.folder import file_name
from tests.rigs.field import BareHost, git, put_line, repository, traces
from tests.rigs.nats import Cable, Nats, join, with_scope
from tests.rigs.path_race import race_for_paths
from tests.rigs.site import Site
from tests.rigs.waiting import program, until


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("site").resolve())
    try:
        yield with_scope(site.agent("ada").agent("lily"), "fleet")
    finally:
        site.close()


@pytest.fixture
def project(tmp_path):
    project = repository(tmp_path.resolve() / "project")
    (project / "src").mkdir()
    (project / "src" / "a.py").write_text("a = 1\n")
    git(project, "add", ".")
    git(project, "commit", "-m", "Add a")
    return project


@pytest.fixture
def host(node):
    host = BareHost(node)
    yield host
    host.end()
    until(lambda: not traces(node))  # The fleet's claims, which the next test would meet.


@pytest.fixture
def ada(host, project):
    return host.session("ada-desk", project, agent="ada")


@pytest.fixture
def lily(host, project):
    return host.session("lily-desk", project, agent="lily")


def refused(worker, key, **more):
    with pytest.raises(ClaimHeld) as caught:
        worker.claim(key, **more)
    return str(caught.value)


def command(site, cwd, tool, name=None, **arguments):
    call = {"name": f"stigmergy_{tool}", "arguments": arguments, "agent": name, "cwd": str(cwd)}
    return site.call("tool", **call)["data"]


# Spelling and overlap.


@pytest.mark.parametrize("held_in", ["session", "workspace", "fleet"])
def test_no_other_spelling_or_scope_gets_a_second_claim_on_a_file(ada, lily, project, held_in):
    (project / "link").symlink_to("src")
    assert ada.claim("./src/a.py", scope=held_in) == f'Claimed "src/a.py" in the {held_in} field.'
    names = ["src/a.py", "./src/a.py", "src\\a.py", "src//x/../a.py", "link/a.py"]
    names += [str(project / "src" / "a.py"), f"../{project.name}/src/a.py"]
    for key in (*names, (project / "src" / "a.py").as_uri(), "src/", "src/**", ".", "**"):
        for scope in (None, "session", "fleet"):
            assert 'is claimed by "ada' in refused(lily, key, scope=scope)
    assert all(lily.may_edit(name) and not ada.may_edit(name) for name in names)
    for key in ("src/a.pyc", "sr", "src/b.py"):
        assert lily.may_edit(key) is None
        lily.claim(key)


def test_a_folder_covers_what_is_in_it_and_a_key_is_literal(ada, lily):
    ada.claim("docs/**")
    assert '"docs/new/x.md" overlaps "docs", which is claimed' in refused(lily, "docs/new/x.md")
    assert 'has claimed "docs"' in lily.may_edit("README.md", "docs/new/x.md")
    ada.claim("docs/x.md")
    ada.claim("app/[id]/page.tsx")
    assert "claim their folder" in ada.claim("lib/*.py")
    assert lily.may_edit("app/[id]/page.tsx")
    assert lily.may_edit("app/i/page.tsx", "lib/x.py") is None


def test_a_hard_link_and_another_unicode_form_are_the_same_file(ada, lily, project):
    os.link(project / "src" / "a.py", project / "twin.py")
    ada.claim("src/a.py")
    ada.claim("caf\u00e9.md")
    for name in ("twin.py", "cafe\u0301.md"):
        assert refused(lily, name)
        assert lily.may_edit(name)


def test_letter_case_matters_exactly_where_the_file_system_says_so(ada, lily, project):
    ada.claim("src/a.py")
    assert bool(lily.may_edit("SRC/A.PY")) == (project / "SRC").exists()


def test_a_path_is_the_same_in_every_worktree(host, ada, project, tmp_path):
    ada.claim("src/a.py")
    for worktree in (tmp_path / "beside", project / "inside"):
        git(project, "worktree", "add", worktree)
        other = host.session(worktree.name, worktree / "src")
        assert refused(other, "./a.py", scope="session")
        assert refused(other, str(worktree / "src"))
        assert other.may_edit("a.py")
        assert other.may_edit(project / "src" / "a.py")


def test_a_bare_key_that_names_a_file_in_a_subfolder_is_ambiguous(host, lily, project):
    below = host.session("below", project / "src")
    with pytest.raises(InvalidInput, match=r'"\./a\.py" for .*"src/a\.py", or "\.\./a\.py" for'):
        below.claim("a.py")
    assert below.claim("./a.py") == 'Claimed "src/a.py" in the workspace field.'
    assert below.clear("a.py") == 'Cleared "src/a.py" from the workspace field.'
    for key in ("job-7", "https://example.test/pull/7"):
        assert below.claim(key) == f'Claimed "{key}" in the workspace field.'
        assert refused(lily, key)


def test_a_file_of_a_nested_repository_has_one_holder_from_either_side(host, ada, project):
    inner = host.session("inner", repository(project / "vendor"))
    ada.claim("vendor/x.py")
    inner.claim("y.py")
    assert refused(inner, "x.py")
    assert inner.may_edit("x.py")
    assert refused(ada, "vendor/y.py")
    assert ada.may_edit("vendor/y.py")
    assert refused(ada, ".")


@pytest.mark.skipif(sys.platform == "win32", reason="it has no sticky folders")
@pytest.mark.parametrize(("mode", "binds"), [(0o755, True), (0o1777, False)])
def test_another_nodes_claim_from_a_folder_above_binds_unless_anyone_could_write_there(
    lily, tmp_path, mode, binds
):
    (tmp_path / ".dsh-stigmergy").mkdir()
    line = put_line("project/src", claim={"holder": "as:kim", "node": "another"})
    (tmp_path / ".dsh-stigmergy" / "claims.jsonl").write_bytes(line)
    tmp_path.chmod(mode)
    assert bool(lily.may_edit("src/a.py")) == binds


def test_a_file_outside_the_workspace_is_guarded_unless_another_repository_has_it(
    host, ada, tmp_path
):
    far = host.session("far", repository(tmp_path / "other"))
    ada.claim(str(tmp_path / "shared.db"))
    assert refused(far, "../shared.db")
    assert far.may_edit("../shared.db")
    with pytest.raises(InvalidInput, match="another repository"):
        ada.claim("../other/x.py")


def test_an_odd_key_can_be_claimed_and_cleared(site):
    ada = BareHost(site.start()).session("ada")  # On its own node, as "/" overlaps every claim.
    for key in ("a\0b", "/", "..", "~/x", "C:\\x", "file://[", "file://", "\\"):
        ada.claim(key)
        assert "Cleared" in ada.clear(key)


def test_a_long_absolute_path_is_measured_after_it_is_made_plain(ada, project):
    assert ada.claim(str(project / ("x" * 110))).startswith(f'Claimed "{"x" * 110}"')


# Who may edit.


def test_the_refusal_names_the_holder_the_title_and_how_to_ask(host, ada, lily, project):
    ada.claim("src/a.py", "Rewriting\nthe login", author="the boss")
    assert lily.may_edit("src/a.py") == (
        '"src/a.py" is reserved, so this edit was not made. "ada/the boss" has claimed it: '
        '"Rewriting the login". Nothing is broken: work on other files until the claim ends, and '
        'do not change it from a shell. To ask for it, use mesh_send to "ada".'
    )
    assert "or ask your user" in host.session("stranger", project).may_edit("src/a.py")
    assert lily.may_edit("", "a\0b", "x/" * 50_000) is None


def test_only_the_holder_and_the_subagents_below_it_may_edit(host, ada, project):
    tree = {"cwd": project, "root": "ada-desk"}
    child, sibling = host.session("child", **tree), host.session("sibling", **tree)
    grandchild = host.session("grandchild", parent="child", **tree)
    second = host.session("second", project, agent="ada")
    ada.claim("of-root")
    child.claim("of-child")
    everyone = ada, child, grandchild, sibling, second
    assert [not each.may_edit("of-root") for each in everyone] == [True, True, True, True, False]
    assert [not each.may_edit("of-child") for each in everyone] == [False, True, True, False, False]


def test_a_claim_taken_as_an_agent_belongs_to_that_agents_sessions(node, host, ada, lily, project):
    command(node, project, "leave", "ada", key="src", title="Mine", claim=True)
    helper = host.session("helper", project, root="ada-desk")
    assert [not each.may_edit("src/a.py") for each in (ada, helper, lily)] == [True, True, False]
    assert ada.clear("src/") == 'Cleared "src" from the workspace field.'


def test_two_that_edit_one_unclaimed_file_are_each_told_once(host, ada, lily, project, tmp_path):
    git(project, "worktree", "add", tmp_path / "beside")
    elsewhere, gone = host.session("elsewhere", tmp_path / "beside"), host.session("gone", project)
    for each in (ada, lily, elsewhere):
        each.step()
    gone.may_edit("src/a.py")
    gone.close()
    for each in (ada, ada, elsewhere):
        assert each.may_edit("src/a.py") is None
    assert "editing" not in ada.step() + elsewhere.step()
    lily.may_edit(project / "src" / "a.py")
    notice = "also editing src/a.py: {}. Reread before you write, or claim it."
    assert notice.format("lily") in ada.step().splitlines()
    assert notice.format("ada") in lily.step().splitlines()
    for each in (ada, lily):
        each.may_edit("src/a.py")
    assert ada.step() + lily.step() == ""


def test_a_session_that_was_resumed_does_not_collide_with_itself(host, project):
    for _ in range(2):
        ada = host.session("desk", project)
        ada.may_edit("src/a.py")
        assert ada.step() == ""
        ada.close()


def test_a_refused_patch_and_a_holders_own_team_bring_no_notice(host, ada, lily, project):
    helper = host.session("helper", project, root="ada-desk")
    ada.claim("src")
    assert lily.may_edit("free.py", "src/a.py")
    assert (ada.may_edit("free.py", "src/a.py"), helper.may_edit("src/a.py")) == (None, None)
    assert "editing" not in ada.step() + lily.step() + helper.step()


# Calls with no scope.


@pytest.mark.parametrize("scope", ["session", "workspace", "fleet"])
def test_a_holder_that_forgets_the_scope_and_the_spelling_still_acts_on_its_claim(
    host, lily, project, scope
):
    holder = host.session("holder", project)
    holder.claim("src/a.py", scope=scope)
    done = holder.leave("./src/a.py", "Finished", kind="done")
    assert done.startswith(f'Claimed "src/a.py" in the {scope} field. You still hold it')
    (found,) = holder.tool("read", keys=["src\\a.py"]).data["traces"]
    assert (found["title"], found["rev"]) == ("Finished", 2)
    assert lily.may_edit("src/a.py")
    assert holder.clear("src//a.py") == f'Cleared "src/a.py" from the {scope} field.'
    lily.claim("src/a.py")


def test_a_claim_that_moves_to_another_scope_is_not_reported_lost(ada, lily):
    ada.claim("k", scope="session")
    ada.claim("k", scope="workspace")
    assert ada.step() == ""
    assert "workspace claimed k by ada" in lily.step()


def test_a_note_that_a_claim_replaced_does_not_come_back(ada):
    ada.leave("k", "A note", scope="workspace")
    ada.claim("k")
    ada.clear("k")
    assert ada.tool("read").data["traces"] == []


def test_a_person_can_clear_the_claim_of_a_session_in_another_folder(node, host, project):
    host.session("below", project / "src").claim("./a.py", scope="session")
    assert [each["key"] for each in command(node, project, "read")["traces"]] == ["src/a.py"]
    assert node.json("trace", "clear", "./src/a.py", "--force", cwd=project)["scope"] == "session"


# The life of a claim.


@pytest.mark.parametrize("scope", ["workspace", "fleet"])
def test_the_others_read_who_held_an_ended_claim_and_why(node, host, lily, project, scope):
    crashing = BareHost(node)
    kim = crashing.session("kim", project)
    for key in ("released", "forced", "expired", "src/db.py", "taken"):
        kim.claim(key, "Migrating", scope=scope)
    lily.step()
    kim.clear("released")
    node.cli("trace", "clear", "forced", "--force", cwd=project)
    kim.claim("expired", "Migrating", scope=scope, ttl_minutes=0.001)
    until(lambda: not lily.may_edit("expired"))
    crashing.end()
    until(lambda: not command(node, project, "read")["traces"])
    host.session("eve", project).claim("taken", scope=scope)
    told, by = lily.step(), "by kim@east" if scope == "fleet" else "by kim"
    assert f"- {scope} claim on released {by} ended: it was released" in told
    assert f"- {scope} claim on forced {by} ended: a person cleared it" in told
    assert f"- {scope} claim on expired {by} ended: it expired" in told
    assert f"- {scope} claim on src/db.py {by} ended: its session ended" in told
    assert f'"Mine" (the {scope} claim on taken {by} ended: its session ended)' in told
    newcomer = host.session("newcomer", project).tool("read", keys=["src/db.py"]).text
    assert f'src/db.py {by} ended: its session ended. It was for "Migrating".' in newcomer


def test_steps_renew_a_claim_unless_its_call_gave_a_lifetime(site):
    with_scope(site.set("field", default_ttl_minutes=1 / 6), "fleet")
    host = BareHost(site)
    ada, idle, reader = host.session("ada"), host.session("idle"), host.session("reader")
    for scope in ("workspace", "fleet"):
        ada.claim(f"renewed-{scope}", scope=scope)
        ada.claim(f"given-{scope}", scope=scope, ttl_minutes=1 / 6)
        idle.claim(f"idle-{scope}", scope=scope)
    first = {key: each["expires_at"] for key, each in traces(site).items()}
    reader.step()
    helper = host.session("helper", root="ada")  # Its root waits for it, and takes no step.

    def renewed():
        helper.step()
        return {key for key, each in traces(site).items() if each["expires_at"] > first[key] + 0.4}

    until(lambda: len(renewed()) >= 2)
    assert renewed() == {"renewed-workspace", "renewed-fleet"}
    assert reader.step() == ""


# What git and the file system may do meanwhile.


@pytest.mark.parametrize("scope", ["session", "workspace"])
def test_a_claim_outlives_git_clean_and_a_stash(ada, lily, project, scope):
    ada.claim("src/a.py", scope=scope)
    for sweep in (["clean", "-xffd"], ["stash", "-a"]):
        ada.leave("note", scope=scope)
        git(project, *sweep)
        assert refused(lily, "src/a.py")
    assert "no longer" not in ada.step()
    ada.close()
    until(lambda: not lily.may_edit("src/a.py"))
    git(project, "stash", "pop")
    lily.claim("src/a.py")


@pytest.mark.parametrize("is_repository", [True, False])
def test_a_claim_moves_with_its_project(host, tmp_path, is_repository):
    (before := tmp_path.resolve() / "before").mkdir()
    holder = host.session("holder", repository(before) if is_repository else before)
    holder.claim("a.py")
    after = before.rename(tmp_path / "after")
    assert holder.step() == ""
    rival = host.session("rival", after)
    assert refused(rival, "a.py")
    assert holder.may_edit(after / "a.py") is None
    assert "Cleared" in holder.clear("a.py")
    rival.claim("a.py")
    assert not before.exists()


def test_a_claim_outlives_git_init(host, tmp_path):
    holder = host.session("holder", tmp_path)
    holder.claim("a.py")
    rival = host.session("rival", repository(tmp_path))
    assert "claimed a.py by holder" in rival.step()
    git(tmp_path, "clean", "-xfd")
    assert refused(rival, "a.py")


def test_a_claim_that_cannot_be_recorded_fails_and_holds_nothing(ada, lily, project):
    (project / ".git" / "antline").write_text("A file is in the way.")
    with pytest.raises(StoreFailed, match=r"cannot be written.*Others would not see"):
        ada.claim("src/a.py")
    assert (lily.may_edit("src/a.py"), ada.tool("read").data["traces"]) == (None, [])
    (project / ".git" / "antline").unlink()
    lily.claim("src/a.py")


def test_with_no_directory_claims_still_bind_this_nodes_sessions(site, project):
    host = BareHost(site.set("field", directory="").start())
    host.session("ada", project).claim("src", scope="session")
    lily = host.session("lily", project)
    assert refused(lily, "src/a.py")
    assert lily.may_edit("src/a.py")
    assert not (project / ".git" / "antline").exists()


def test_claims_in_an_existing_mirror_carry_over_and_the_first_on_a_file_wins(node, host, project):
    ((node_id,),) = node.sql("SELECT id FROM node")

    def claim(key, holder, created, **more):
        held = {"holder": holder, "node": node_id, **more}
        return put_line(key, claim=held, createdAt=created, author=holder[3:])

    mirror = project / ".dsh-stigmergy" / file_name("workspace", str(project))
    mirror.parent.mkdir()
    mirror.write_bytes(claim("src/a.py", "as:eve", 2) + claim("./src/a.py", "as:kim", 1))
    lily = host.session("lily", project)
    assert '"kim" has claimed it' in lily.may_edit("src/a.py")
    found = {each["key"]: each["claim"] for each in command(node, project, "read")["traces"]}
    assert found == {"./src/a.py": True, "src/a.py": False}
    git(project, "clean", "-xfd")
    assert refused(lily, "src")
    assert command(node, project, "clear", "kim", key="src/a.py")["cleared"]
    lily.claim("src")


@pytest.mark.skipif(sys.platform != "linux" or os.geteuid(), reason="only root can be two users")
@pytest.mark.parametrize("shared", [True, False])
def test_of_two_os_users_one_wins_and_both_can_claim_where_both_can_write(
    new_site, project, shared
):
    for folder in (project, project / ".git"):
        os.chown(folder, -1, 4242)
        folder.chmod(0o775 if shared else 0o755)
    first, second = new_site().start(umask=0o022), new_site()
    for path in (second.home.path, *second.home.path.iterdir()):
        os.chown(path, 4243, 4243)
    # It may read all that root can, as Python itself may lie in root's home, but writes as a user.
    user = "--reuid=4243", "--regid=4243", "--groups=4242"
    reading = "--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"
    second.start(prefix=[program("setpriv"), *user, *reading])
    command(first, project, "leave", "kim", key="src", title="Mine", claim=True)
    command(first, project, "leave", "kim", key="note", title="A fact")
    with pytest.raises(ClaimHeld):
        command(second, project, "leave", "eve", key="src/a.py", title="Mine", claim=True)
    if not shared:
        with pytest.raises(StoreFailed, match="Permission denied"):
            command(second, project, "leave", "eve", key="free", title="Mine", claim=True)
        return
    command(second, project, "leave", "eve", key="free", title="Mine", claim=True)
    assert command(second, project, "leave", "eve", key="note", title="Ours")["problem"] is None
    with pytest.raises(ClaimHeld):
        command(first, project, "leave", "kim", key="free", title="Mine", claim=True)


# Several nodes.


def test_a_fleet_claim_guards_each_clone_and_no_other_repository(new_site, project, tmp_path):
    git(tmp_path, "clone", project, clone := tmp_path / "clone")
    with Nats(tmp_path / "nats") as server, Cable(server) as cable:
        east, west = join(new_site(), server.url, "east"), join(new_site(), cable.url, "west")
        BareHost(east).session("ada", project).claim("src", scope="fleet")
        until(lambda: traces(west))
        cable.pulled = True  # The check uses no network.
        host = BareHost(west)
        lily, far = host.session("lily", clone), host.session("far", repository(tmp_path / "far"))
        assert '"ada@east" has claimed "src"' in lily.may_edit("src/a.py")
        assert refused(lily, "src/a.py")
        assert far.may_edit("src/a.py") is None
        far.claim("src/a.py")


@pytest.mark.parametrize("scopes", [("session", "workspace"), ("fleet",)])
def test_racers_on_two_nodes_never_hold_keys_that_cover_one_path(
    new_site, project, tmp_path, scopes
):
    with Nats(tmp_path / "nats") as server:
        sites = [join(new_site(), server.url, name) for name in ("east", "west")]
        race_for_paths(sites, scopes, project, races=60)
