"""A program in an agent's shell that asks to be that agent."""

from typing import Any

from antline.door.link import Event, Link
from antline.door.session import Session, ToolResult, use_tool
from antline.shell import whereabouts


class Guest(Session):
    """It uses the mesh as a command from that shell would: under the agent's own turn and caps.

    The node gives it no mail and takes no word from it that a person spoke.
    """

    def __init__(self, link: Link, session_id: str, *, agent: str, cwd: str) -> None:
        super().__init__(link, session_id, cwd=cwd, turns=False)
        self.agent = agent.lower()
        self._command: dict[str, Any] = {"agent": agent, "cwd": cwd, **whereabouts()}

    async def open(self, **facts: object) -> None:
        """Raises NotAllowed if the shell is another agent's."""
        await self.tool("mesh_list", {})
        await super().open(**facts)

    async def tool(self, name: str, arguments: object, **options: bool) -> ToolResult:
        if name.startswith("mesh_"):
            return await use_tool(self.link, name, arguments, **self._command)
        return await super().tool(name, arguments, **options)

    def _bind(self, binding: Event) -> None:
        super()._bind(binding | {"agent": self.agent})
