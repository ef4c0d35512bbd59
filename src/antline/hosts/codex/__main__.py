"""The process that Codex starts as its MCP server `antline`. `antline run` names its socket."""

from antline.hosts.codex import codex_home
from antline.hosts.hub import relay
from antline.shell import whereabouts

relay.run(f"{__package__}.adapter", codex_home(), whereabouts())
