"""A program in an agent's shell that asks to be that agent."""

from antline.door.link import Json, Link
from antline.door.session import Session
from antline.shell import whereabouts


class Guest(Session):
    """It uses the mesh as a command from that shell would: under the agent's own turn and caps.

    The node gives it no mail and takes no word from it that a person spoke.
    """

    def __init__(self, link: Link, session_id: str, *, agent: str, cwd: str) -> None:
        super().__init__(link, session_id, cwd=cwd, turns=False)
        self.agent = agent.lower()
        self._command = {"agent": agent, "cwd": cwd, **whereabouts()}

    async def open(self, **facts: object) -> None:
        """Raises NotAllowed if the shell is another agent's."""
        await self.tool("mesh_list", {})
        await super().open(**facts)

    def _caller(self, tool: str, options: Json) -> Json:
        return self._command if tool.startswith("mesh_") else super()._caller(tool, options)

    def _bind(self, binding: Json) -> None:
        super()._bind(binding | {"agent": self.agent})
