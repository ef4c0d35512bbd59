"""Commands call the same tools that a model does."""

import os
from typing import Any

from antline.door.call import call
from antline.door.request import TIMEOUT_S
from antline.home import Home


def use_tool(
    name: str,
    agent: str | None,
    arguments: dict[str, object],
    *,
    extra_s: float = 0,
    force: bool = False,
) -> dict[str, Any]:
    result: dict[str, Any] = call(
        Home(),
        "tool",
        timeout=TIMEOUT_S + extra_s,
        name=name,
        arguments=arguments,
        agent=agent,
        cwd=os.getcwd(),
        force=force,
    )
    return result
