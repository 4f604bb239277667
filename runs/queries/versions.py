"""A run's versions, how they differ, and why each replan was made."""

from runs.engine.plans.diff import PlanDiff, diff_plans
from runs.engine.values import JsonObject
from runs.models import Cause, Kind, Version
from runs.queries.events import entries, events_of
from runs.queries.runs import RunState


def diff_of(version: Version | None) -> PlanDiff:
    """Against the version before, with what undoes a person's edit marked."""
    return PlanDiff.model_validate(version.diff.value) if version and version.diff else PlanDiff()


def versions(state: RunState) -> list[JsonObject]:
    every = state.run.versions.select_related("author").prefetch_related("approvals__user").order_by("-number")
    return [
        {
            "number": version.number,
            "by": version.origin if version.cause_id else version.by,
            "at": version.created_at,
            "has_cause": version.cause_id is not None,
            "approvers": [approval.by for approval in version.approvals.all()],
        }
        for version in every
    ]


def comparison(state: RunState, older: int | None, newer: int | None) -> JsonObject:
    every = {version.number: version for version in state.run.versions.select_related("author").order_by("number")}
    newer = newer if newer in every else max(every, default=0)
    older = older if older in every else (newer or 0) - 1
    shown: JsonObject = {"choices": [(number, version.by) for number, version in every.items()]}
    shown |= {"run": state.run.pk, "causes": _causes(state)}
    if older in every and newer in every:
        diff = diff_of(every[newer]) if older == newer - 1 else diff_plans(every[older].plan, every[newer].plan)
        shown |= {"older": older, "newer": newer, "diff": diff}
    return shown


def _causes(state: RunState) -> list[JsonObject]:
    every = versions(state)[::-1]
    events = events_of(state.run, Kind.PLAN_REPLANNED, Kind.PLAN_DRIFTED)
    return [
        entry.data
        | {
            "at": entry.at,
            "cause": Cause.model_validate(entry.data["cause"]),
            "diff": PlanDiff.model_validate(entry.data["diff"]),
            "approved": _approved_from(entry.data["version"], every),
        }
        for entry in entries(events, only=("cause", "diff", "told", "explanation"))
    ]


def _approved_from(number: int, every: list[JsonObject]) -> JsonObject | None:
    """That version if it was approved, or else the edit of it that was."""
    for version in every[number - 1 :]:
        if version["has_cause"] and version["number"] != number:
            break
        if version["approvers"]:
            return version
    return None
