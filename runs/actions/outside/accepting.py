"""An admin accepts, dismisses or removes the tools that agents have offered. The policy is edited to match."""

import secrets
from collections.abc import Mapping
from dataclasses import replace
from enum import StrEnum

from runs import projects
from runs.access import Right, require
from runs.actions.change import system_change
from runs.actions.policy_history import record_policy, record_policy_in
from runs.audit.ledger import Ledger, Person
from runs.engine.policy.file import load_policy
from runs.engine.toolkit.policy_editing import CannotEdit, Lists, set_lists, with_lists
from runs.errors import Conflict, Forbidden, NotFound, Refusal
from runs.models import EventKind, OutsideTool, Project
from runs.state.offers import ToolNames, read_only_pattern
from runs.state.policy_history import fault_alone


class Choice(StrEnum):
    ACCEPT = "accept"
    ACCEPT_READ_ONLY = "read_only"
    DISMISS = "dismiss"


def decide_on_offers(person: Person, project: Project, choices: Mapping[str, Choice]) -> None:
    """Each offer is named by the digest of its content, so that only what was shown can be accepted. All or nothing."""
    require(person.user, Right.OVERRIDE, project)
    if not choices:
        raise Refusal("nothing_chosen", "Choose what to do with at least one tool.")
    record_policy(project)  # an edit by hand that no worker has recorded yet must not appear as this person's
    with system_change(person) as ledger:
        offers = project.outside_tools.filter(offered__in=choices).select_related("offered").order_by("name")
        if len(offers) < len(choices):
            message = "Nothing was saved: one of these offers has been changed or decided since. Reload the page."
            raise Conflict("stale_offer", message)
        projects.every_project()  # for the tools that were accepted while this waited for the lock
        names, only_reads = ToolNames(project), {}
        for tool in offers:
            if (choice := choices[str(tool.offered_id)]) is Choice.DISMISS:
                _dismiss(ledger, tool)
            else:
                only_reads[tool.name] = choice is Choice.ACCEPT_READ_ONLY
                _require_acceptable(person, names, tool, only_reads[tool.name])
                _accept(ledger, tool, only_reads[tool.name])
        if only_reads:
            _bring_into_force(ledger, names, names.lists_after_accepting(only_reads))


def _require_acceptable(person: Person, names: ToolNames, tool: OutsideTool, only_reads: bool) -> None:
    policy = names.scope.policy
    pattern, reason = read_only_pattern(policy, tool.name), names.why_not_accept(person.user, tool)
    if pattern and not only_reads:
        reason = reason or f"The policy says that it only reads, by `{pattern}` (tools.read_only). Change that first."
    if only_reads and not pattern and tool.name not in policy.tools.read_only and names.why_not_extend_policy:
        reason = reason or f"{names.why_not_extend_policy} Add it to tools.read_only by hand."
    if reason:
        raise Forbidden("cannot_accept", f"Nothing was saved, because of `{tool.name}`. {reason}")


def _accept(ledger: Ledger, tool: OutsideTool, only_reads: bool) -> None:
    tool.accepted, tool.offered, tool.is_dismissed = tool.offered, None, False
    tool.save()
    ledger.record(EventKind.OFFER_ACCEPTED, _named(tool) | {"read_only": only_reads}, described=tool.accepted)


def _dismiss(ledger: Ledger, tool: OutsideTool) -> None:
    if not tool.is_dismissed:
        tool.is_dismissed = True
        tool.save()
        ledger.record(EventKind.OFFER_DISMISSED, _named(tool), described=tool.offered)


def remove_tool(person: Person, project: Project, tool_id: int) -> None:
    """The tool becomes a dismissed offer, which can be accepted again."""
    require(person.user, Right.OVERRIDE, project)
    record_policy(project)
    with system_change(person) as ledger:
        tool = project.outside_tools.filter(pk=tool_id, accepted__isnull=False).first()
        if tool is None:
            raise NotFound("not_found", "That tool has been removed already. Reload the page.")
        projects.every_project()
        names = ToolNames(project)
        if error := load_policy(project.policy).error or names.scope.external_error:
            raise Conflict("policy_error", error)
        ledger.record(EventKind.OFFER_REMOVED, _named(tool), described=tool.accepted)
        tool.accepted, tool.offered, tool.is_dismissed = None, tool.offered or tool.accepted, True
        tool.save()
        _bring_into_force(ledger, names, names.lists_after_removing(tool.name))


def _named(tool: OutsideTool) -> dict[str, str]:
    return {"project": tool.project.name, "tool": tool.name}


def _bring_into_force(ledger: Ledger, names: ToolNames, lists: Lists) -> None:
    """The file is written last, and under the chain's lock, so that no worker records the change with no name."""
    project, seen = names.project, names.scope.policy_file
    Project.objects.filter(pk=project.pk).update(tools_stamp=secrets.token_hex(8))
    # Whether a name in the policy is a mistake depends on which tools there are.
    then = replace(seen, policy=with_lists(seen.policy, lists), error=None)
    error = projects.new_scope(project, then, accepted=projects.read_accepted_tools(project)).policy_file.error
    if error and not seen.error:
        raise Conflict("policy_error", f"Nothing was saved, since it would break the policy. {fault_alone(error)}")
    if lists:
        try:
            set_lists(project.policy, seen, lists)
        except CannotEdit as reason:
            raise Conflict("policy_not_saved", f"Nothing was saved. {reason}") from None
    projects.every_project()
    record_policy_in(ledger, project)
