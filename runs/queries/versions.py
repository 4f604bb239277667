"""A run's versions, how they differ, and why each replan was made."""

from dataclasses import dataclass
from datetime import datetime
from itertools import takewhile

from runs.engine.plans.diff import PlanDiff, diff_plans
from runs.engine.values import JsonObject
from runs.models import Cause, Kind, Version
from runs.queries.events import entries, events_of
from runs.queries.runs import RunState


@dataclass(frozen=True)
class Listed:
    number: int
    by: str
    at: datetime
    approvers: list[str]

    @classmethod
    def of(cls, version: Version) -> "Listed":
        by = version.origin if version.cause_id else version.by
        return cls(version.number, by, version.created_at, approvers_of(version))


def diff_of(version: Version | None) -> PlanDiff:
    """Against the version before, with what undoes a person's edit marked."""
    return PlanDiff.model_validate(version.diff.value) if version and version.diff else PlanDiff()


def approvers_of(version: Version) -> list[str]:
    return [approval.by for approval in version.approvals.all()]


def approved_from(number: int, every: list[Version]) -> Version | None:
    """That version if it was approved, or else the edit of it that was. `every` is the run's, oldest first."""
    own, *later = every[number - 1 :]
    edits = takewhile(lambda each: each.cause_id is None, later)
    return next((each for each in [own, *edits] if each.approvals.all()), None)


def _every(state: RunState) -> dict[int, Version]:
    found = state.run.versions.select_related("author").prefetch_related("approvals__user").order_by("number")
    return {version.number: version for version in found}


def _listed(every: dict[int, Version]) -> list[Listed]:
    return [Listed.of(version) for version in every.values()]


def newest_first(state: RunState) -> list[Listed]:
    return _listed(_every(state))[::-1]


def comparison(state: RunState, older: int | None, newer: int | None) -> JsonObject:
    """By default, all that has changed since a version was last approved, or else since the first."""
    every = _every(state)
    approved = [event.fields["data"]["version"] for event in events_of(state.run, Kind.RUN_STARTED, Kind.RUN_APPROVED)]
    last = max(every, default=0)
    since = max((number for number in approved if number < last), default=1)
    if older not in every:
        older = newer - 1 if newer in every else since
    newer = newer if newer in every else last
    shown: JsonObject = {"run": state.run.pk, "choices": _listed(every), "causes": _causes(state, every)}
    if older in every:
        diff = diff_of(every[newer]) if older == newer - 1 else diff_plans(every[older].plan, every[newer].plan)
        shown |= {"older": older, "newer": newer, "diff": diff, "is_default": (older, newer) == (since, last)}
    return shown | {"since": since, "was_approved": since in approved, "is_approved": last in approved, "last": last}


def raw(state: RunState, number: int | None) -> JsonObject:
    """One version, as the API gives it."""
    every = _every(state)
    version = every.get(number or 0, state.run.version)
    shown: JsonObject = {"run": state.run.pk, "choices": _listed(every)}
    if version:
        shown |= {"number": version.number, "hash": version.plan_hash, "plan": version.plan.data()}
        shown["is_whole"] = version.plan.hash == version.plan_hash
    return shown


def _causes(state: RunState, every: dict[int, Version]) -> list[JsonObject]:
    # One that was made after the versions were read is left for the next look.
    events = events_of(state.run, Kind.PLAN_REPLANNED, Kind.PLAN_DRIFTED).filter(seq__lte=state.run.chain.seq)
    return [
        entry.data
        | {
            "at": entry.at,
            "cause": Cause.model_validate(entry.data["cause"]),
            "diff": PlanDiff.model_validate(entry.data["diff"]),
            "approved": (approved := approved_from(entry.data["version"], [*every.values()])) and Listed.of(approved),
        }
        for entry in entries(events, only=("cause", "diff", "told", "explanation"))
    ]
