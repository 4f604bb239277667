"""Tools that an agent has offered and an admin has accepted."""

from runs.engine.mcp.listed_tools import ListedTool
from runs.engine.policy.schema import Policy
from runs.engine.values import JsonObject


class AcceptedTool(ListedTool):
    @classmethod
    def of(cls, name: str, entry: JsonObject, policy: Policy) -> "AcceptedTool":
        """Removing a leaked value from the record can spoil a schema. The tool then takes no call at all."""
        try:
            return cls(entry | {"name": name}, policy)
        except ValueError as fault:
            description = f"It must be offered and accepted again, because {fault}."
            return cls({"name": name, "description": description, "inputSchema": {"not": {}}}, policy)
