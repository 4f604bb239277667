"""The offered tools on the Tools page: those that wait for an admin, and those that were dismissed."""

from dataclasses import dataclass
from datetime import datetime

from runs.access import Right, may
from runs.actions.outside.accepting import Choice
from runs.engine.toolkit.file_diff import FileDiff, text_diff
from runs.engine.tools.accepted import AcceptedTool
from runs.engine.values import JsonObject, as_text
from runs.models import OutsideTool, Project, User
from runs.state.offers import ToolNames, read_only_pattern
from runs.web.forms.fields import Field, fields_of

_MOST_SHOWN = 200
_LABELS = {Choice.ACCEPT: "Accept", Choice.ACCEPT_READ_ONLY: "Accept: only reads", Choice.DISMISS: "Dismiss"}


@dataclass(frozen=True)
class OfferRow:
    digest: str
    name: str
    description: str
    fields: list[Field]
    schema: str
    by: str
    at: datetime
    diff: FileDiff | None  # from the accepted tool, if it changes one
    warnings: list[str]
    choices: list[tuple[str, str]]

    @classmethod
    def of(cls, tool: OutsideTool, names: ToolNames, decider: User | None) -> "OfferRow":
        assert tool.offered is not None
        policy, entry = names.scope.policy, tool.offered.value
        obstacle = names.why_not_accept(decider, tool) if decider else names.why_taken(tool.name)
        warnings = [obstacle or names.warning(tool.name)]
        choices = [] if obstacle else [Choice.ACCEPT, Choice.ACCEPT_READ_ONLY]
        if choices and (pattern := read_only_pattern(policy, tool.name)):
            warnings.append(f"The policy says that it only reads, by `{pattern}` (tools.read_only).")
            choices.remove(Choice.ACCEPT)
        elif choices and tool.name in policy.tools.read_only:
            warnings.append("The policy now says that it only reads. Choose Accept if that is no longer so.")
        elif choices and names.why_not_extend_policy:
            choices.remove(Choice.ACCEPT_READ_ONLY)
        choices += [] if tool.is_dismissed else [Choice.DISMISS]
        note = "from the accepted tool, which stays in force meanwhile"
        return cls(
            digest=tool.offered.digest,
            name=tool.name,
            description=entry.get("description", ""),
            fields=fields_of(AcceptedTool.of(tool.name, entry, policy), {}),
            schema=as_text(entry.get("inputSchema"), indent=2),
            by=tool.offered_by.username,
            at=tool.offered_at,
            diff=text_diff(tool.name, note, _as_lines(tool.accepted.value), _as_lines(entry))
            if tool.accepted
            else None,
            warnings=list(filter(None, warnings)),
            choices=[(each, _LABELS[each]) for each in choices] if decider else [],
        )


def _as_lines(entry: JsonObject) -> str:
    return f"{entry.get('description', '')}\n\n{as_text(entry.get('inputSchema'), indent=2)}\n"


@dataclass(frozen=True)
class Offers:
    waiting: list[OfferRow]
    more_waiting: int
    dismissed: list[OfferRow]
    can_decide: bool

    @classmethod
    def of(cls, user: User, project: Project) -> "Offers":
        """A requester sees only their own."""
        can_decide, names = may(user, Right.OVERRIDE, project), ToolNames(project)
        every = project.outside_tools.exclude(offered=None).select_related("offered", "accepted", "offered_by")
        every = every if may(user, Right.SEE_ALL, project) else every.filter(offered_by=user)
        waiting = every.filter(is_dismissed=False).order_by("name")
        dismissed = every.filter(is_dismissed=True).order_by("-offered_at", "name")
        shown = [
            [OfferRow.of(each, names, user if can_decide else None) for each in tools[:_MOST_SHOWN]]
            for tools in (waiting, dismissed)
        ]
        return cls(shown[0], waiting.count() - len(shown[0]), shown[1], can_decide)
