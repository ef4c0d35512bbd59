"""The process that Claude Code starts as the plugin's MCP server."""

import sys

from antline.hosts.claude_code import config_folder
from antline.hosts.claude_code.plugin import OWN_MARK
from antline.hosts.hub import relay
from antline.shell import whereabouts

relay.run(f"{__package__}.adapter", config_folder(), {} if OWN_MARK in sys.argv else whereabouts())
