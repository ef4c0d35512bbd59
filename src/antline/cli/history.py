"""antline inbox, log and thread"""

import os
import re
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import click

from antline.cli import since
from antline.cli.output import complain, json_option, print_json, print_json_list, say
from antline.door.call import call
from antline.door.request import PAGE_CHARS, call_running
from antline.errors import NodeUnavailable
from antline.home import Home
from antline.shell import in_agents_shell, require_person
from antline.text import block_quote, one_line, printable

Message = dict[str, Any]
_COLOURS = dict.fromkeys(("failed", "unconfirmed", "set-aside", "stalled"), "red")
_COLOURS |= dict.fromkeys(("pending", "stored", "sending", "queued", "cancelled", "open"), "yellow")
FOLLOWED = 200  # The latest messages, whose changes of state `log --follow` shows too.
BATCH, MOST = 2000, 10_000
BODY = 2000  # Characters. The rest of a longer one is fetched when its turn comes.
LINE = 200  # Characters of a body in `log`.
BREATH_S = 0.1  # Between two looks, so that following a busy node costs it little.
RECONNECT_S = 0.5


@click.command("inbox")
@click.argument("name")
@click.option("--clear", is_flag=True, help="For me: mark as read what needs no answer.")
@json_option
def inbox_command(name: str, clear: bool, as_json: bool) -> None:
    """Show the mail that waits for the agent NAME, or for you as `me`. It stays pending."""
    home = Home()
    if clear:
        require_person()
        if name.lower() != "me" or any(x["name"] == "me" for x in call(home, "status")["agents"]):
            raise click.UsageError("--clear is for your own mail. `cancel` discards an agent's.")
    read: list[int] = []

    def waiting() -> Iterator[Message]:
        after = 0
        while page := call(home, "inbox", agent=name, after=after, page_chars=PAGE_CHARS):
            read.extend(x["seq"] for x in page if x["question"] not in ("open", "stalled"))
            yield from page
            after = page[-1]["seq"]

    _show(waiting(), f"No mail is waiting for {name}.", as_json)
    if clear:
        call(home, "receipt", receipts=read)


@click.command("thread")
@click.argument("message_id", metavar="ID")
@json_option
def thread_command(message_id: str, as_json: bool) -> None:
    """Show the whole conversation that a message belongs to."""
    home, chars = Home(), None if in_agents_shell() else BODY  # An agent may not call `log`.
    _show(_whole(home, call(home, "thread", id=message_id, body_chars=chars)), "", as_json)


@click.command("log")
@click.option("--open", "only_open", is_flag=True, help="Only questions that await an answer.")
@click.option("--agent", metavar="NAME", help="Only mail from or to this agent or peer.")
@click.option("--since", "age_s", metavar="AGE", callback=since.seconds, help="Such as 2h.")
@click.option("--search", metavar="TEXT", help="Only bodies that hold each of these words.")
@click.option("--follow", "-f", is_flag=True, help="Keep showing what happens.")
@click.option("--limit", "-n", type=click.IntRange(1, MOST), default=50, show_default=True)
@json_option
def log_command(
    only_open: bool, age_s: float | None, follow: bool, limit: int, as_json: bool, **texts: str
) -> None:
    """Show the latest messages: did each arrive, and why did it wake its recipient or not?"""
    for name, text in texts.items():
        if text is not None and not text.strip():
            raise click.UsageError(f"--{name} is empty.")
    home, words = Home(), (texts["search"] or "").split()
    filters = {"open": only_open, "since": None if age_s is None else time.time() - age_s, **texts}
    if follow:
        for message, is_new in _follow(home, limit, filters):
            if as_json:
                print_json(message, indent=None)
            else:
                click.echo(
                    _render(message, _excerpt(message, words)) if is_new else _update(message)
                )
        return
    limits = {"limit": min(limit + 1, MOST), "body_chars": BODY}
    messages = call(home, "log", timeout=None, **limits, **filters)
    if_none = "No messages yet. `antline send` sends one."
    if any(filters.values()):
        is_narrowed = age_s is not None or any(texts.values())
        if_none = "No message matches." if is_narrowed else "No question is open."
        if len(messages) > limit:
            complain(f"These are the latest {limit}, and there are more. -n shows more.")
    shown = messages[-limit:]
    _show(_whole(home, shown) if as_json or words else shown, if_none, as_json, words)


def _whole(home: Home, messages: Iterable[Message]) -> Iterator[Message]:
    """The messages, with the rest of each body that was cut."""
    for message in messages:
        yield from call(home, "log", seqs=[message["seq"]]) if "clipped" in message else [message]


def _follow(home: Home, limit: int, filters: Mapping[str, Any]) -> Iterator[tuple[Message, bool]]:
    """Each message that passes the filters when it is new, and again whenever its fate changes."""
    version, last = call(home, "changes")["version"], 0
    new, shown, known = call(home, "log", limit=limit, **filters), dict[int, str](), list[Message]()
    while True:
        for message in (*known, *new):
            seq, fate = message["seq"], _outcome(message)
            if shown.get(seq) != fate:
                yield message, seq not in shown
            shown[seq], last = fate, max(last, seq)
            if filters["open"] and message["question"] not in ("open", "stalled"):
                del shown[seq]  # So that those still open are followed for as long as they are.
        for seq in list(shown)[: -max(FOLLOWED, limit)]:
            del shown[seq]
        try:
            if len(new) < BATCH:
                time.sleep(BREATH_S)
                version = call_running(home, "changes", timeout=None, after=version)["version"]
            fates = call_running(home, "log", seqs=list(shown), body_chars=1)
            changed = [each["seq"] for each in fates if _outcome(each) != shown[each["seq"]]]
            known = call_running(home, "log", seqs=changed) if changed else []
            # A filter that passes nothing need not look at the same messages again.
            newest = [each["seq"] for each in call_running(home, "log", limit=1, body_chars=1)]
            new = call_running(home, "log", timeout=None, after=last, limit=BATCH, **filters)
            if len(new) < BATCH:
                last = max([last, *newest])
        except NodeUnavailable:
            _wait_for_a_node(home)
            version, known, new = -1, [], []


def _wait_for_a_node(home: Home) -> None:
    from antline.door.start import is_running

    complain("The node has gone. Waiting for it to come back; Ctrl-C ends this.")
    while not is_running(home):
        time.sleep(RECONNECT_S)


def _show(
    messages: Iterable[Message], if_none: str, as_json: bool, words: Sequence[str] | None = None
) -> None:
    """Print each as it comes. With `words`, even none, each body is cut to one line."""
    if as_json:
        print_json_list(messages)
        return
    number = 0
    for number, message in enumerate(messages, 1):
        if words is None:
            gap = "\n" if number > 1 else ""
            click.echo(gap + _render(message, message["body"].replace("\r\n", "\n")))
        else:
            click.echo(_render(message, _excerpt(message, words)))
    if not number:
        say(if_none)


def _excerpt(message: Message, words: Sequence[str]) -> str:
    """One line, which shows the first of the words."""
    body: str = message["body"]
    found = re.search(re.escape(words[0]), body, re.IGNORECASE) if words else None
    if found and found.end() > LINE - 1:
        body = f"…{body[max(found.start() - LINE // 4, 0) :]}"
    return one_line(body, LINE)


def _render(message: Message, body: str) -> str:
    tokens = f"{message['action']}/{message['reply']} {message['id']}"
    tokens += f" ref {message['ref']}" if message["ref"] else ""
    tokens += " (notice)" if message.get("notice") else ""
    head = f"{_when(message['at'])} {_route(message)} {_style(tokens, dim=True)}"
    return f"{head}\n{printable(block_quote(body))}\n  {_outcome(message)}"


def _update(message: Message) -> str:
    which = _style(f"{message['id']} is now", dim=True)
    return f"{_when(time.time())} {_route(message)} {which} {_outcome(message)}"


def _when(at: float) -> str:
    today = time.localtime(at)[:3] == time.localtime()[:3]
    return _style(time.strftime("%H:%M:%S" if today else "%F %H:%M", time.localtime(at)), dim=True)


def _route(message: Message) -> str:
    return _style(f"{message['from']} → {message['to']}", bold=True)


def _outcome(message: Message) -> str:
    state = _style(message["state"], fg=_COLOURS.get(message["state"], "green"))
    why = ": ".join(filter(None, (message["mode"], message["why"])))
    text = state + _style(f" ({why})" if why else "", dim=True)
    if (question := message["question"]) in (None, message["state"]):
        return text
    text += f"; question {_style(question, fg=_COLOURS.get(question, 'green'))}"
    return text + _style(
        f" ({message['cause']}): {message['stall']}" if message.get("stall") else ""
    )


def _style(text: str, **style: Any) -> str:
    """click.echo takes the colours out again for a pipe."""
    return printable(text) if os.environ.get("NO_COLOR") else click.style(printable(text), **style)
