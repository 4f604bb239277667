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
    """By default, all that has changed since a version was last approved, or else since the first."""
    every, listed = _by_number(state), versions(state)[::-1]
    approved = [event.fields["data"]["version"] for event in events_of(state.run, Kind.RUN_STARTED, Kind.RUN_APPROVED)]
    last = max(every, default=0)
    since = max((number for number in approved if number < last), default=1)
    if older not in every:
        older = newer - 1 if newer in every else since
    newer = newer if newer in every else last
    shown: JsonObject = {"run": state.run.pk, "choices": listed, "causes": _causes(state, listed)}
    if older in every:
        diff = diff_of(every[newer]) if older == newer - 1 else diff_plans(every[older].plan, every[newer].plan)
        shown |= {"older": older, "newer": newer, "diff": diff, "is_default": (older, newer) == (since, last)}
    return shown | {"since": since, "was_approved": since in approved, "is_approved": last in approved, "last": last}


def raw(state: RunState, number: int | None) -> JsonObject:
    """One version, as the API gives it."""
    version = _by_number(state).get(number or 0, state.run.version)
    shown: JsonObject = {"run": state.run.pk, "choices": versions(state)[::-1]}
    if version:
        shown |= {"number": version.number, "hash": version.plan_hash, "plan": version.plan.data()}
        shown["is_whole"] = version.plan.hash == version.plan_hash
    return shown


def _by_number(state: RunState) -> dict[int, Version]:
    return {version.number: version for version in state.run.versions.all()}


def _causes(state: RunState, every: list[JsonObject]) -> list[JsonObject]:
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
