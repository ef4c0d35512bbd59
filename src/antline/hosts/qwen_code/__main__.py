"""The process that Qwen Code starts as our MCP server."""

import os
import sys

from antline.hosts.hub import relay
from antline.hosts.qwen_code import config_folder
from antline.hosts.qwen_code.settings import LAUNCHER, OWN_MARK
from antline.shell import MARK, NO_AGENT, whereabouts

own_mark = OWN_MARK in sys.argv or os.environ.get(MARK) == f"{NO_AGENT}{os.environ.get(LAUNCHER)}"
relay.run(f"{__package__}.adapter", config_folder(), {} if own_mark else whereabouts())
