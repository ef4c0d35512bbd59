"""Each feature through each of its interfaces, on a small node and on a large one.

python -m benchmarks features
"""

import json
import random
import re
import subprocess
import sys
from contextlib import ExitStack
from functools import partial
from urllib.request import Request, urlopen

from antline import Client, configure
from antline.door.start import COMMAND
from benchmarks.common import in_turn, show, sites
from benchmarks.scale import add_mail, indexed, milliseconds, prose
from tests.rigs.field import put_line, repository

# For each unit of size. The large node has 100 units, and the small one has one.
AGENTS, MESSAGES, QUESTIONS, FOR_ME, CLAIMS, EVENTS = 3, 500, 200, 5, 100, 100
SIZES = 100, 1


def fill(site, size):
    chance = random.Random(size)
    names = ["ada", "bob", "eve", *(f"w{number}" for number in range(AGENTS * size))]
    with configure.editing(site.home) as document:
        table = {"offline": "keep", "team": "all", "max_fetches_per_turn": 10**6}
        document["agents"] = dict.fromkeys(names, table)
        document["notify"] = {"command": [sys.executable, "-c", ""]}
    site.start().kill()

    def mail(number, to=None):
        pairs = (chance.sample(names[3:], 2) for _ in range(number * size))
        return (
            (one, to or other, body) for (one, other), body in zip(pairs, prose(), strict=False)
        )

    add_mail(site, [("eve", "bob", "zebra"), *mail(MESSAGES)], "seen")
    add_mail(site, mail(QUESTIONS), "seen", questions=True)
    add_mail(site, mail(FOR_ME, "me"), "pending", questions=True)
    site.sql("UPDATE messages SET question = 'stalled', cause = 'silent' WHERE stage IS NOT NULL "
             "AND recipient != 'me' AND id GLOB '*[0-3]'")  # fmt: skip
    site.sql(
        "INSERT INTO events SELECT at, 'mail', sender, 'Mail.', 1, at FROM messages LIMIT ?",
        EVENTS * size,
    )
    (folder := repository(site.work) / ".git" / "antline").mkdir()
    holders = (
        {"holder": f"as:{chance.choice(names[3:])}", "node": "n"} for _ in range(CLAIMS * size)
    )
    lines = (put_line(f"src/m{n % 97}/f{n}.py", claim=each) for n, each in enumerate(holders))
    (folder / "claims.jsonl").write_bytes(b"".join(lines))
    return indexed(site.start())


def mcp_client(site, closing):
    """Returns a function that calls a tool of `antline mcp`, over its standard streams."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    pipes["stderr"] = subprocess.DEVNULL  # It shows each alert there.
    server = subprocess.Popen(
        [*COMMAND, "mcp", "--as", "eve"], env=site.env, cwd=site.work, **pipes
    )
    closing.enter_context(server)

    def ask(method, **params):
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        print(json.dumps(request), file=server.stdin)
        answer = next(each for each in map(json.loads, server.stdout) if "id" in each)
        assert not answer["result"].get("isError"), answer

    who = {"name": "benchmark", "version": "1"}
    ask("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=who)
    print(json.dumps({"jsonrpc": "2.0", "method": "notifications/initialized"}), file=server.stdin)
    return lambda name, **arguments: ask("tools/call", name=name, arguments=arguments)


def page_client(site):
    """Returns a function that makes a call as the dashboard does, with the page's own key."""
    link = site.call("page_link", cwd=str(site.work))["url"]
    key = re.search(r'name="key" content="([^"]+)', urlopen(link).read().decode())[1]

    def call(op, **arguments):
        url, body = f"{link.partition('/dashboard/')[0]}/api/{op}", json.dumps(arguments).encode()
        return json.load(urlopen(Request(url, body, {"Authorization": f"Bearer {key}"})))["result"]

    return call


def operations(site, closing):
    where = {"home": site.home.path, "cwd": site.work}
    ada, bob, me = (closing.enter_context(Client(name, **where)) for name in ("ada", "bob", "me"))
    mcp, page = mcp_client(site, closing), page_client(site)

    def ask_and_answer():
        ada.send("bob", "Done?", reply="yes")
        for question in bob.inbox():
            bob.reply(question, "Yes.")

    def ask_and_cancel_on_the_page():
        arguments = {"agent": "w1", "message": "Done?", "action": "do", "reply": "yes"}
        page("cancel", id=page("send_message", sender="me", arguments=arguments)["message_id"])

    commands = (
        *("send --as ada w1 Done? --reply yes", "log --open", "cancel --agent eve", "status"),
        *("trace leave --claim --as ada src/new.py Mine", "trace read src/m1/f1.py"),
        *("send --as me w1 Hello", "inbox me", "report", "metrics", "doctor --offline"),
        *("log --search zebra", "log --search zq", "log --agent eve --search the"),
    )
    return {
        **{f"CLI {each}": partial(site.cli, *each.split()) for each in commands},
        "MCP ask": lambda: mcp("mesh_send", agent="w1", message="Done?", action="do", reply="yes"),
        "MCP write to me, with an alert": lambda: mcp(
            "mesh_send", agent="me", message="Done.", action="info", reply="no"
        ),
        "MCP claim": lambda: mcp("stigmergy_leave", key="src/m1/mcp.py", title="Mine", claim=True),
        "MCP read the field": lambda: mcp("stigmergy_read"),
        "MCP list the peers": lambda: mcp("mesh_list"),
        "Python ask and answer": ask_and_answer,
        "Python claim and release": lambda: (ada.leave("a.py", "A", claim=True), ada.clear("a.py")),
        "Python check an edit": lambda: ada.check_edit("src/m1/free.py"),
        "Python read a claim": lambda: ada.read("src/m1/f1.py"),
        "Python write as me": lambda: me.send("w1", "Hello"),
        "Python first message for me": lambda: next(me.inbox()),
        "page overview": lambda: page("overview"),
        "page search the claims": lambda: page("overview", trace_search="f1.py"),
        "page search the mail": lambda: page("search", text="zebra"),
        "page ask and cancel": ask_and_cancel_on_the_page,
    }


def main():
    with sites() as new_site, ExitStack() as closing:
        large, small = (operations(fill(new_site(), size), closing) for size in SIZES)
        for name in large:
            timed = (partial(milliseconds, each[name]) for each in (large, small))
            ours, base = in_turn(*timed, rounds=3 if name.startswith("CLI") else 9)
            show(name[:45], f"{ours:.1f} ms", f"a hundredth: {base:.1f} ms", ours / base)


if __name__ == "__main__":
    main()
