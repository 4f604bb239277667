"""Whether the MCP tools that a plan uses are still those that were approved."""

from collections.abc import Iterable, Mapping

from runs.engine.checks.planned import PlannedCall
from runs.engine.plans.schema import Step
from runs.engine.toolkit.scope import Scope


def fingerprints(steps: Iterable[Step], scope: Scope) -> dict[str, str]:
    if not any(tool.fingerprint for tool in scope.catalog.values()):
        return {}
    calls = PlannedCall.all_planned(steps, scope)
    return {tool.name: tool.fingerprint for call in calls for tool in (call.tool, *call.nested) if tool.fingerprint}


def changed_tools(steps: list[Step], scope: Scope, approved: Mapping[str, str]) -> str:
    """Sentences that name the tools which have changed since approval, or an empty string if none has."""
    now = fingerprints(steps, scope) if approved else {}
    gone = approved.keys() & {step.tool for step in steps} - now.keys()
    changed = [name for name, fingerprint in now.items() if approved.get(name) != fingerprint]
    return " ".join(
        [f"`{name}` is no longer offered." for name in sorted(gone)]
        + [f"`{name}` takes other arguments, or gives another output, than when it was approved." for name in changed]
    )
