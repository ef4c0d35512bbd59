"""Claims against each route by which Codex applies a patch."""

import json

import pytest
import tomlkit

from antline.demo.model import Call
from antline.hosts.codex.patch import paths_in
from tests.rigs.codex import CodexRig, DefaultModelRig, patch
from tests.rigs.terminal import SUBAGENT
from tests.rigs.waiting import until

REFUSED = '"lily" has claimed it'


@pytest.fixture
def held(site):
    site.agent("ada").agent("lily").start()
    site.tool("stigmergy_leave", "lily", key="src/held.py", title="Mine", claim=True)
    (site.work / "src").mkdir()
    (held := site.work / "src" / "held.py").write_text("before\n")
    yield held
    assert held.read_text() == "before\n"


def by_script(text):
    return Call("exec", script=f"text(await tools.apply_patch({json.dumps(text)}))")


def test_a_patch_names_both_ends_of_a_move_and_nothing_from_its_content():
    text = patch(
        "*** Update File: a b.py \r",
        "*** Move to: /elsewhere/c.py",
        "+*** Add File: content.py",
        "  *** Delete File: ../d.py",
    )
    assert paths_in(text, "/work") == ["/work/a b.py", "/elsewhere/c.py", "/work/../d.py"]


def test_a_patch_from_the_tool_a_script_or_a_shell_is_refused_whole(site, held):
    ada = DefaultModelRig(site, "ada", arguments=CodexRig.unconfined).start()
    (site.work / "free.py").write_text("free\n")
    change = "@@", "-before", "+after"
    in_folder = f"cd src && apply_patch <<'END'\n{patch('*** Update File: held.py', *change)}\nEND"
    tries = [
        by_script(patch("*** Add File: new.py", "+x", "*** Update File: src/held.py", *change)),
        by_script(patch("*** Update File: free.py", "*** Move to: src/held.py", "-free", "+x")),
        ada.shell(in_folder),
    ]
    _, *refused = ada.turn(*tries)
    assert [REFUSED in request.news for request in refused] == [True] * 3
    assert [path.name for path in site.work.glob("*.py")] == ["free.py"]

    ada.plan(by_script(patch("*** Delete File: src/held.py")), session=SUBAGENT)
    ada.turn(ada.delegate("Delete it."))
    ada.sees(REFUSED, SUBAGENT)


def test_the_tool_itself_is_refused_and_a_free_file_still_needs_the_users_approval(site, held):
    ada = CodexRig(site, "ada", arguments=["--sandbox", "read-only", "-a", "on-request"])
    ada.use_model_with_patch_tool()
    ada.start().begin(
        Call("apply_patch", patch=patch("*** Delete File: src/held.py")),
        Call("apply_patch", patch=patch("*** Add File: free.py", "+x")),
    )
    ada.sees(REFUSED)
    ada.shows("Would you like to make the following edits?")
    until(lambda: site.status("ada")["state"] == "blocked")
    assert not (site.work / "free.py").exists()


def test_a_subagent_may_edit_what_the_one_that_started_it_holds(site, held):
    def middle_or_lowest(request):
        steps = lowest if "Lowest." in request.history else middle
        return steps.pop(0) if steps else "Done."

    ada = CodexRig(site, "ada", arguments=[*CodexRig.unconfined, "-c", "agents.max_depth=2"])
    claim = Call("stigmergy_leave", key="ours.py", title="Ours", claim=True)
    middle = [claim, ada.delegate("Lowest."), ada.shell("until [ -e ours.py ]; do sleep .1; done")]
    lowest = [ada.write("ours.py")]
    ada.plan(*[middle_or_lowest] * 9, session=SUBAGENT)
    ada.start().begin(ada.delegate("Middle."))
    until((site.work / "ours.py").exists)
    assert ada.sees('Claimed "ours.py"', SUBAGENT)


def test_run_adds_the_hooks_that_an_older_connect_did_not(site, held):
    ada = CodexRig(site, "ada", arguments=CodexRig.unconfined)
    site.cli("connect", "codex", env=ada.env)
    settings = tomlkit.parse(ada.settings.read_text()).unwrap()
    del settings["hooks"]["PreToolUse"], settings["hooks"]["PermissionRequest"]
    ada.settings.write_text(tomlkit.dumps(settings))
    assert REFUSED in ada.start().turn(ada.write("src/held.py"))[1].news
