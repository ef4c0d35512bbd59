"""What `antline up` needs of each host."""

import pytest

from tests.rigs.waiting import until
from tests.team.shop import RIGS


@pytest.mark.parametrize("host", RIGS)
def test_two_agents_in_one_folder_are_woken_unprompted_and_each_resumes_its_own_talk(shop, host):
    site, rig = shop.site, shop.install(host)

    def tell(name, text):
        site.send("me", name, text)
        request = rig.sees(f"> {text}")
        site.settled(name)
        return request

    shop.up(f"ada={host}", f"bob={host}")
    tell("ada", "The word is amber.")
    tell("bob", "The word is basalt.")
    shop.cli("down", "shop")
    until(lambda: not shop.processes())

    assert {row["state"] for row in shop.up(cwd=site.folder).values()} == {"started"}
    ada, bob = tell("ada", "Which, ada?").history, tell("bob", "Which, bob?").history
    assert ("amber" in ada, "basalt" in ada) == (True, False)
    assert ("amber" in bob, "basalt" in bob) == (False, True)
