"""antline metrics"""

import click

from antline.cli.output import json_option, report
from antline.door.request import call_running
from antline.home import Home
from antline.node.oversight.scraping import scrape_config


@click.command("metrics")
@click.option("--scrape-config", "config", is_flag=True, help="Print a job for prometheus.yml.")
@json_option
def metrics_command(config: bool, as_json: bool) -> None:
    """Print the running node's numbers in Prometheus's format. It starts no node."""
    if config:
        import yaml

        job = scrape_config(Home())
        return report(job, yaml.safe_dump(job, sort_keys=False).rstrip(), as_json)
    data = call_running(Home(), "metrics")
    return report(data["families"], data["text"].rstrip(), as_json)
