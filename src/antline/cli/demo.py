"""antline demo"""

import signal
import sys
import threading
from contextlib import suppress
from importlib.util import find_spec

import click
from rich.text import Text

from antline.cli.dashboard import link, open_browser, open_option
from antline.cli.rich_output import console, plain
from antline.demo import shop, watched
from antline.demo.play import staged
from antline.errors import missing_extra

_COLOURS = {"lily": "magenta", "ada": "cyan", "lead": "magenta", "w1": "cyan", "you": "yellow"}
_printing = threading.Lock()


@click.command("demo")
@click.option("--dashboard", is_flag=True, help="Watch it on the live page, at a slower pace.")
@open_option
def demo_command(dashboard: bool, launch: bool) -> None:
    """Watch two real DSH agents work together. It needs no API key."""
    if not find_spec("deepseek_harness_runtime"):
        raise missing_extra("The demo", "dsh")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # So that it still cleans up.
    console.print("Two real DeepSeek Harness agents, joined by antline.", style="bold")
    console.print("Their model is a script on this machine: no API key, no network, no cost.\n")
    if dashboard:
        with suppress(KeyboardInterrupt):
            _on_the_page(launch)
    else:
        shop.perform(_narrate)
    console.print("\nEverything is stopped and removed. For a team of your own:")
    console.print("  antline up shop lead=claude w1=codex w2=dsh", style="bold")


def _on_the_page(launch: bool) -> None:
    with staged(watched.slowly(_narrate)) as play:
        home = play.ada.home
        console.print("\nThe demo starts when you open ada's dashboard. Ctrl-C ends it.")
        console.print(plain(link(home, home.path), "bold"), soft_wrap=True)
        if launch:
            open_browser(home, home.path)
        watched.perform(play, _narrate)


def _narrate(who: str, event: str, text: str) -> None:
    line = plain(f"\n{text}", "bold")
    if event == "output":
        line = plain(f"\n{text}")
    elif event != "scene":
        speaker = plain(f"  {who:<5}", _COLOURS[who]), plain(f"{event:<9}", "dim")
        line = Text.assemble(*speaker, plain(text.replace("\n", "\n" + " " * 16)))
    with _printing:
        console.print(line, soft_wrap=True)
