"""The metrics, as the real Prometheus and its promtool read them."""

import json
import subprocess
import urllib.error
import urllib.request
from contextlib import suppress

import pytest
import yaml

from antline.door.request import address
from antline.node.oversight.scraping import token_file
from tests.rigs.dsh import DshRig
from tests.rigs.waiting import free_port, program, until

direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def test_they_pass_promtool_and_count_what_happened(site):
    site.agent("ada", wake=["lily"], runaway_limit=1).agent("lily")
    DshRig(site, "ada").start().turn("desk")
    site.settled("ada")
    site.send("lily", "ada", "first", "do")
    site.settled("ada")
    site.send("lily", "ada", "second", "do")
    site.send("ada", "lily", "nobody is there")
    site.outsider("eve").send("nobody")
    text = site.cli("metrics").stdout
    subprocess.run([program("promtool"), "check", "metrics"], input=text.encode(), check=True)
    assert set(text.splitlines()) >= {
        'antline_messages_accepted_total{mode="followup"} 1',
        'antline_messages_accepted_total{mode="inject"} 1',
        'antline_messages_sent_total{state="delivered"} 2',
        'antline_messages_sent_total{state="error"} 1',
        'antline_requests_refused_total{status="404"} 1',
        'antline_agent_wakes_total{agent="ada"} 1',
        'antline_agent_breaker_tripped{agent="ada"} 1',
        'antline_agent_pending_messages{agent="ada"} 1',
        'antline_agent_sessions{agent="lily"} 0',
        f'antline_agent_context_bytes_total{{agent="ada"}} {site.status("ada")["context_bytes"]}',
    }


def test_the_token_of_a_scraper_opens_the_metrics_and_nothing_else(site):
    door = f"http://127.0.0.1:{address(site.start().home).port}"
    token = {"Authorization": f"Bearer {token_file(site.home).read_text()}"}
    with direct.open(urllib.request.Request(f"{door}/metrics", headers=token)) as answer:
        assert b"antline_build_info" in answer.read()
    for path, body in (("/api/log", b"{}"), ("/link", None), ("/dashboard/", None)):
        with pytest.raises(urllib.error.HTTPError, match="401"):
            direct.open(urllib.request.Request(door + path, body, token))


def test_prometheus_follows_the_door_across_a_restart_in_one_series(site):
    site.agent("ada", offline="keep").start().send("ada", "ada", "one")
    config = yaml.safe_load(site.cli("metrics", "--scrape-config").stdout)
    file = site.folder / "prometheus.yml"
    file.write_text(yaml.safe_dump(config | {"global": {"scrape_interval": "200ms"}}))
    listen = f"127.0.0.1:{free_port()}"
    options = {"config.file": file, "web.listen-address": listen, "storage.tsdb.path": "data"}
    command = [program("prometheus"), *(f"--{key}={value}" for key, value in options.items())]
    server = subprocess.Popen(command, cwd=site.folder, env=site.env, stderr=subprocess.DEVNULL)
    site.cleanups.append(lambda: (server.kill(), server.wait()))

    def pending():
        query = f"http://{listen}/api/v1/query?query=antline_agent_pending_messages"
        with suppress(OSError), direct.open(query) as answer:
            return {x["value"][1]: x["metric"] for x in json.load(answer)["data"]["result"]}
        return {}

    labels = until(lambda: pending().get("1"))
    site.stop()
    site.start().send("ada", "ada", "two")
    assert until(lambda: pending().get("2")) == labels
