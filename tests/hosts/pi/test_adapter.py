"""What is particular to Pi: other extensions, compaction, and a session with no file yet."""

import pytest

from tests.rigs.pi import PiRig
from tests.rigs.script import Gate
from tests.rigs.waiting import until

OTHER_EXTENSION = """
export default (pi) => pi.on('tool_call', async ({ input }, ctx) => {
  if (input.command === 'ask') await ctx.ui.confirm('May it?', '')
  if (input.command === 'abort') ctx.abort()
})
"""


@pytest.fixture
def ada(site):
    site.agent("ada", wake=["lily"]).agent("lily").start()
    (other := site.folder / "other.js").write_text(OTHER_EXTENSION)
    return PiRig(site, "ada", arguments=["--extension", str(other)]).start()


def test_an_extensions_dialog_blocks_and_neither_its_abort_nor_a_compaction_keeps_mail(ada, site):
    ada.begin(ada.shell("ask"), gate := Gate(ada.shell("abort")))
    until(lambda: site.status("ada")["state"] == "blocked")
    ada.shows("May it?")
    ada.press("Enter")
    gate.wait()
    site.send("lily", "ada", "After the abort.", "do")
    gate.open()
    ada.sees("> After the abort.")
    site.settled("ada")

    summary = ada.model.hold_errands()
    ada.enter("/compact")
    summary.wait()
    site.send("lily", "ada", "During the compaction.", "do")
    summary.open()
    assert "A summary." in ada.sees("> During the compaction.").history
    site.settled("ada")


def test_mail_stays_pending_until_pi_has_made_the_sessions_file(ada, site):
    ada.plan(gate := Gate())
    site.send("lily", "ada", "The first word.", "do")
    gate.wait()
    assert not list(ada.folder.glob(ada.history))
    ada.kill()
    assert site.inbox("ada") == ["The first word."]
    ada.start()
    site.settled("ada")
    assert ada.requests()[-1].history.count("> The first word.") == 1
