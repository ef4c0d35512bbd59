"""The process that Claude Code starts as the plugin's MCP server."""

import sys

from antline.hosts.claude_code import config_folder, doorbell
from antline.hosts.claude_code.plugin import OWN_MARK
from antline.hosts.hub import relay
from antline.shell import whereabouts

shell = {} if OWN_MARK in sys.argv else whereabouts()
relay.run(f"{__package__}.adapter", config_folder(), shell, on_ring=doorbell.ring)
