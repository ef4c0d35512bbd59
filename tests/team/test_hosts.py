"""What `antline up` needs of each host."""

import shlex

import pytest

from tests.rigs.script import Gate
from tests.rigs.waiting import until
from tests.team.shop import RIGS


@pytest.mark.parametrize("host", RIGS)
def test_two_agents_in_one_folder_are_woken_unprompted_and_each_resumes_its_own_talk(shop, host):
    site, rig = shop.site, shop.install(host)

    def tell(name, text):
        site.send("bob" if name == "ada" else "ada", name, text, "do")
        request = rig.sees(f"> {text}")
        site.settled(name)
        return request

    command = shlex.join([host, *getattr(rig, "usual", ())])
    shop.up(f"ada={command}", f"bob={command}")
    tell("ada", "The word is amber.")
    tell("bob", "The word is basalt.")
    rig.plans.default = gate = Gate()  # Being stopped in mid-turn must not hold an agent.
    site.send("me", "bob", "Think it over.")
    gate.wait()
    shop.cli("down", "shop")
    until(lambda: not shop.processes())
    gate.open()

    assert {row["state"] for row in shop.up(cwd=site.folder).values()} == {"started"}
    ada, bob = tell("ada", "Which, ada?").history, tell("bob", "Which, bob?").history
    assert ("amber" in ada, "basalt" in ada) == (True, False)
    assert ("amber" in bob, "basalt" in bob) == (False, True)
