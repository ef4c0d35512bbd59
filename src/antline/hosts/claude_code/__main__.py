"""The process that Claude Code starts as the plugin's MCP server."""

import asyncio
import os
import sys

from antline.door.link import Link
from antline.hosts.claude_code.adapter import ClaudeCode
from antline.hosts.claude_code.plugin import OWN_MARK
from antline.hosts.hooked import START_S


async def main() -> None:
    async with Link(ClaudeCode.host, timeout=START_S, inside=OWN_MARK not in sys.argv) as link:
        await ClaudeCode(link, os.environ.get("ANTLINE_AGENT") or None, os.getcwd()).serve()


asyncio.run(main())
