"""Each tool, with where it comes from and what the policy says of it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime

from runs import installation, projects
from runs.engine.mcp.launch import unused_keys
from runs.engine.mcp.listed_tools import ListedTool
from runs.engine.mcp.server_tools import ServedTool
from runs.engine.mcp.servers import Server
from runs.engine.policy.schema import Policy, matching
from runs.engine.sandbox.sandbox import why_unavailable
from runs.engine.toolkit.errors import ToolError
from runs.engine.toolkit.scope import Scope
from runs.engine.toolkit.targets import Target
from runs.engine.toolkit.tool import Tool
from runs.engine.tools.accepted import AcceptedTool
from runs.models import Project
from runs.state.offers import ToolNames
from runs.web.forms.fields import Field, fields_of
from runs.web.presenters.flags import Badge


@dataclass(frozen=True)
class ToolRow:
    name: str
    description: str
    badges: list[Badge]
    notes: list[str]
    fields: list[Field]
    accepted_id: int | None = None  # by which an admin removes it

    @classmethod
    def of(cls, tool: Tool, policy: Policy) -> "ToolRow":
        effect = [("Has a side effect", "amber")] if tool.side_effect else []
        if isinstance(tool, AcceptedTool) and not tool.side_effect:
            effect = [("Marked as only reading", "grey")]
        badges = [*effect, ("Cannot run here", "grey") if tool.why_unavailable() else _policy_badge(tool, policy)]
        return cls(tool.name, tool.description, badges, list(_notes(tool, policy)), fields_of(tool, {}))


@dataclass(frozen=True)
class ToolGroup:
    title: str
    about: str
    tools: list[ToolRow]
    state: Badge | None = None
    faults: tuple[str, ...] = ()
    checked_at: datetime | None = None
    note: str = ""

    @property
    def is_checking(self) -> bool:
        return self.state is not None and self.checked_at is None


def _policy_badge(tool: Tool, policy: Policy) -> Badge:
    if policy.allows_tool(tool.name):
        return ("Always pauses", "amber") if matching(policy.tools.confirm, tool.name) else ("Allowed", "green")
    if matching(policy.tools.deny, tool.name) or policy.unlisted == "deny":
        return "Denied", "red"
    return "Needs an override", "grey"


def _notes(tool: Tool, policy: Policy) -> Iterator[str]:
    if glob := matching(policy.tools.deny, tool.name):
        yield f"The policy denies `{glob}` (tools.deny)."
    elif not policy.allows_tool(tool.name):
        yield f'The policy does not list it. To allow it, add `"{tool.name}"` to tools.allow.'
    if matching(policy.tools.no_confirm, tool.name):
        yield "It does not pause when its arguments come from earlier steps (tools.no_confirm)."
    rules = (rule for rule in policy.rules if matching([rule.tool], tool.name))
    yield from (f"The rule `{rule.name}` applies." for rule in rules if tool.side_effect or not rule.writes)
    if not isinstance(tool, ListedTool):
        return
    if tool.claims_read_only and tool.side_effect:
        yield "Its server says that it only reads. That is believed only if the policy agrees (tools.read_only)."
    if not tool.declares_its_paths(policy):
        yield "The path rules do not apply until the policy says which of its arguments are paths (tools.path_args)."
    elif names := [name for name in tool.path_arguments(policy) if name in tool.input_schema.get("properties", ())]:
        yield f"The path rules apply to {' and '.join(f'`{name}`' for name in names)}."


def groups(project: Project) -> list[ToolGroup]:
    scope = projects.scope(project)
    own = [ToolRow.of(tool, scope.policy) for tool in scope.catalog.values() if not isinstance(tool, ServedTool)]
    no_sandbox = why_unavailable()
    found = [
        *_accepted(project),
        ToolGroup("Built in", "" if no_sandbox else "the sandbox for commands works here", own, note=no_sandbox or ""),
        *(_served(server, scope) for server in projects.server_file(project).servers),
    ]
    if scope.policy.tools.external:
        rows = [
            ToolRow.of(tool, scope.policy) for tool in scope.external.values() if not isinstance(tool, AcceptedTool)
        ]
        faults = tuple(filter(None, [scope.external_error]))
        found.append(ToolGroup("External", "for plans that are approved here and run elsewhere", rows, faults=faults))
    return found


def _accepted(project: Project) -> list[ToolGroup]:
    names, rows = ToolNames(project), []
    for pk, name in project.outside_tools.exclude(accepted=None).order_by("name").values_list("pk", "name"):
        if owner := names.other_owner(name):
            rows.append(ToolRow(name, f"The name now belongs to {owner}.", [("Not in use", "grey")], [], [], pk))
        elif tool := names.scope.external.get(name):
            rows.append(replace(ToolRow.of(tool, names.scope.policy), accepted_id=pk))
    note = "They run in your agents. agentui checks their arguments, and cannot see which files or hosts they reach."
    return [ToolGroup("Accepted from agents", "", rows, note=note)] if rows else []


def _served(server: Server, scope: Scope) -> ToolGroup:
    listing, checked_at = installation.listings().read(server), installation.listings().checked_at(server)
    tools, faults = listing.offered(server, scope.policy) if listing else ([], [])
    error = listing.error if listing else None
    state = ("Checking", "accent") if checked_at is None else ("Down", "red") if error else ("Up", "green")
    about = "MCP server, over HTTP" if server.written.url else "MCP server"
    rows = [ToolRow.of(tool, scope.policy) for tool in tools]
    unused = ", ".join(f"`{key}`" for key in unused_keys(server.entry))
    note = unused and f"agentui does not use these keys of its entry: {unused}."
    return ToolGroup(server.name, about, rows, state, (*filter(None, [error]), *faults), checked_at, note)


def endpoints(policy: Policy) -> list[tuple[str, str, str]]:
    """Each endpoint's name, host and fault. The rest of its address is secret."""
    found = []
    for name in policy.endpoints:
        try:
            destination = Target.of_endpoint(name, policy).judge("endpoint", policy)
            found.append((name, destination.host, destination.message))
        except ToolError as error:
            found.append((name, "", str(error)))
    return found
