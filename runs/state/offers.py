"""What stands in the way of an offered tool, and what accepting or removing it does to the policy."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

from runs import projects
from runs.engine.policy.schema import Policy, matching
from runs.engine.toolkit.policy_editing import Lists, obstacle_to_editing
from runs.engine.toolkit.scope import Scope
from runs.engine.tools.accepted import AcceptedTool
from runs.engine.tools.claude_code import ClaudeCodeTool, claude_code_tools
from runs.models import OutsideTool, Project, User

_RENAME = "Give it another name in the agent."


@dataclass(frozen=True)
class ToolNames:
    """Who else has a name in this project. The policy goes by names, so an entry for one tool counts for the other."""

    project: Project

    @cached_property
    def scope(self) -> Scope:
        return projects.scope(self.project)

    @cached_property
    def _servers(self) -> tuple[str, ...]:
        return tuple(f"{server.name}." for server in projects.server_file(self.project).servers)

    def other_owner(self, name: str) -> str | None:
        """Whose tool has this name and keeps it, whatever is accepted."""
        if name in claude_code_tools() or name == ClaudeCodeTool.family:
            return "Claude Code"
        if name in self.scope.external and not isinstance(self.scope.external[name], AcceptedTool):
            return "the file that tools.external names"
        return "an MCP server" if name.startswith(self._servers) else None

    def why_taken(self, name: str) -> str | None:
        if owner := self.other_owner(name):
            return f"The name `{name}` belongs to {owner}. {_RENAME}"
        if name in self.scope.catalog and not matching(self.scope.policy.tools.allow, name):
            return f"Allowing `{name}` would also allow the built-in tool of that name. {_RENAME}"
        return None

    def warning(self, name: str) -> str | None:
        """What an admin could overlook in accepting it."""
        if name in self.scope.catalog:
            return (
                f"A built-in tool has this name. In runs that are carried out elsewhere, `{name}` would mean this one, "
                "and the built-in tool's checks of paths and hosts would not apply."
            )
        if name.startswith("mcp__"):
            return "Claude Code names the tools of its MCP servers like this, so this would count for its calls too."
        return None

    def why_not_accept(self, user: User, tool: OutsideTool) -> str | None:
        if reason := self.scope.policy_file.error or self.scope.external_error or self.why_taken(tool.name):
            return reason
        if tool.offered_by_id == user.pk and not self.scope.policy.self_approval:
            return "You offered this tool, and the policy wants someone else to decide on it."
        if not matching(self.scope.policy.tools.allow, tool.name) and self.why_not_extend_policy:
            return f'{self.why_not_extend_policy} Add `"{tool.name}"` to tools.allow by hand, and then accept it.'
        return None

    @cached_property
    def why_not_extend_policy(self) -> str | None:
        if self.scope.policy.unlisted == "deny":
            return "The policy lets nobody allow what it does not list."
        return obstacle_to_editing(self.project.policy)

    def lists_after_accepting(self, only_reads: Mapping[str, bool]) -> Lists:
        tools = self.scope.policy.tools
        allow = [*tools.allow, *(name for name in only_reads if not matching(tools.allow, name))]
        read_only = [entry for entry in tools.read_only if only_reads.get(entry, True)]
        read_only += [name for name, reads in only_reads.items() if reads and not matching(read_only, name)]
        return _changed(self.scope.policy, allow, read_only)

    def lists_after_removing(self, name: str) -> Lists:
        """Its entries go too, or it would stay allowed, and with any arguments. Another tool's entries stay."""
        tools, is_shared = self.scope.policy.tools, self.other_owner(name) is not None
        allow = (entry for entry in tools.allow if entry != name or is_shared or name in self.scope.catalog)
        return _changed(self.scope.policy, allow, (entry for entry in tools.read_only if entry != name or is_shared))


def _changed(policy: Policy, allow: Iterable[str], read_only: Iterable[str]) -> Lists:
    lists = {"allow": list(allow), "read_only": list(read_only)}
    return {("tools", key): entries for key, entries in lists.items() if entries != getattr(policy.tools, key)}


def read_only_pattern(policy: Policy, name: str) -> str | None:
    """The pattern by which the policy takes this tool for one that only reads, whatever an admin chooses."""
    return matching([entry for entry in policy.tools.read_only if entry != name], name)
