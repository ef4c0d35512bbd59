"""antline cancel"""

import click

from antline.cli.output import json_option, report
from antline.door.call import call
from antline.home import Home
from antline.text import count


@click.command("cancel")
@click.argument("message_id", metavar="[ID]", required=False)
@click.option("--agent", metavar="NAME", help="All its unseen mail, and every question it owes.")
@click.option("--from", "sender", metavar="PEER", help="With --agent: only what this peer sent.")
@json_option
def cancel_command(
    message_id: str | None, agent: str | None, sender: str | None, as_json: bool
) -> None:
    """Discard unseen mail, or close a question that needs no answer. Nobody is woken."""
    if bool(message_id) == bool(agent):
        raise click.UsageError("Give either an ID or --agent.")
    if sender is not None and not (agent and sender):
        raise click.UsageError("--from takes a peer's name, and goes with --agent.")
    data = call(Home(), "cancel", timeout=None, id=message_id, agent=agent, sender=sender)
    what = message_id or count(len(data["cancelled"]), "message")
    report(data, f"Cancelled {what}." if data["cancelled"] else "Nothing to cancel.", as_json)
