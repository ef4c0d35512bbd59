"""One message round a ring of all the hosts."""

import pytest

from antline.demo.model import Call
from tests.rigs.hosts import HOSTS
from tests.rigs.script import HEADER, send
from tests.rigs.waiting import until


def pass_on(name, onward):
    def script(request):
        if not (headers := HEADER.findall(request.news)):
            return "Done."
        so_far = request.news.rpartition("\n> ")[2].splitlines()[0]
        return send(onward, f"{so_far}, {name}", "do", ref=headers[-1][1])

    return script


@pytest.mark.timeout(400)
def test_a_message_goes_round_all_hosts_on_one_thread_and_each_sees_the_field(site):
    first, *others = names = list(HOSTS)  # Each agent has the name of its host.
    for before, name in zip([names[-1], *names], names, strict=False):
        site.agent(name, wake=[before])
    site.start()
    hosts = {name: rig(site, name).start() for name, rig in HOSTS.items()}
    for host in hosts.values():
        host.turn()
    for name, onward in zip(others, [*others[1:], first], strict=True):
        hosts[name].plans.default = pass_on(name, onward)

    trace = Call("stigmergy_leave", key="db", title="The schema is frozen", scope="workspace")
    hosts[first].begin(trace, Call("stigmergy_read"), send(others[0], first, "do"))
    for place, name in enumerate([*others, first], 1):
        request = hosts[name].sees(f"> {', '.join(names[:place])}")
        assert f'db by {first}: "The schema is frozen"' in request.history

    until(lambda: {each["state"] for each in site.log()} <= {"seen", "answered"})
    assert [each["from"] for each in site.log()] == names
    assert {each["thread"] for each in site.log()} == {site.log()[0]["id"]}
