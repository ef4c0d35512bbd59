"""Many questions at once."""

import itertools
import time

from tests.rigs.team import Team


async def test_each_of_a_long_run_of_overdue_questions_is_told(site, monkeypatch):
    site.agent("lead", offline="keep", overdue_s=10**6).agent("worker", offline="keep")
    team = Team(site, monkeypatch)
    ticks, start = itertools.count(), time.time()
    # Each reading is later, so the next question falls due while one is being told.
    monkeypatch.setattr(time, "time", lambda: start + team.ahead + next(ticks))
    for _ in range(600):
        await team.ask("lead", "worker")
    await team.restart()
    first = team.node.agents["lead"].questions.quiet[0][0]
    await team.later(first + 10**6 - time.time())
    await team.later(10**4)
    assert (await team.status("lead"))["pending"] == 600
    await team.node.close()
