"""`up` and `down` beside what already runs."""

import shlex

from tests.rigs import fleet


def test_down_leaves_the_node_that_hosts_a_fleet(shop):
    fleet.host(shop.site)
    shop.cli("up", "shop", f"a={shlex.quote(str(shop.stand_in('exit')))}", check=False)
    assert "stopped too" not in shop.cli("down", "shop").stdout
    assert fleet.server_of(shop.site)


def test_a_running_member_is_not_said_to_have_another_host_or_folder(shop):
    shop.install("dsh")
    shop.git("init", "-q")
    shop.git("commit", "-q", "--allow-empty", "-m", "First")
    before = shop.up("a=dsh")["a"]
    for change in (f"a={shlex.quote(str(shop.stand_in('exit')))}", "--worktrees"):
        assert "antline down shop" in shop.cli("up", "shop", change, check=False).stderr
    assert shop.up("a=dsh")["a"] == before | {"state": "running"}
