"""A run's versions, how they differ, and why each replan was made."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from itertools import takewhile

from runs.engine.plans.diff import diff_plans
from runs.engine.values import JsonObject
from runs.models import EventKind, Origin, Version
from runs.models.payloads import VersionData
from runs.state.approvals import Approvals, without_effect
from runs.state.events import entries, events_of
from runs.state.history import cause_of, diff_of
from runs.state.run_state import RunState
from runs.web.presenters.failures import failures_behind


@dataclass(frozen=True)
class VersionRow:
    number: int
    made: str  # by whom, or why
    at: datetime
    approvals: Approvals

    @classmethod
    def of(cls, version: Version, state: RunState) -> "VersionRow":
        return cls(version.number, _how_made(version), version.created_at, state.approvals_by_version[version.number])


def _how_made(version: Version) -> str:
    if version.origin == Origin.DRIFT:
        return "back in review"
    return f"{'replanned by' if version.origin == Origin.REPLAN else 'by'} {version.by}"


@dataclass(frozen=True)
class ReplanOutcome:
    """What reviewers made of a replan, and of people's edits of it."""

    approved_as: int | None  # the replan's own version, or the edit of it that was approved
    approved_by: list[str]
    without_effect: str  # the other approvals, in words

    @classmethod
    def of(cls, number: int, every: list[Version], approvals: Mapping[int, Approvals]) -> "ReplanOutcome":
        """`every` has all the versions of the run, oldest first."""
        edits = takewhile(lambda each: each.cause_id is None, every[number:])
        considered = {}
        for each in (number, *(edit.number for edit in edits)):
            considered[each] = approvals[each]
            if approvals[each].took_effect:
                return cls(each, approvals[each].approved_by, without_effect(considered))
        return cls(None, [], without_effect(considered))


def _every(state: RunState) -> dict[int, Version]:
    found = state.run.versions.select_related("author").order_by("number")
    return {version.number: version for version in found}


def _listed(state: RunState, every: dict[int, Version]) -> list[VersionRow]:
    return [VersionRow.of(version, state) for version in every.values()]


def newest_first(state: RunState) -> list[VersionRow]:
    return _listed(state, _every(state))[::-1]


def comparison(state: RunState, older: int | None, newer: int | None) -> JsonObject:
    """Two versions compared. By default, the newest with the last approved one, or else with the first."""
    every = _every(state)
    approved = [number for number in every if state.approvals_by_version[number].took_effect]
    last = max(every, default=0)
    since = max((number for number in approved if number < last), default=1)
    if older not in every:
        older = newer - 1 if newer in every else since
    newer = newer if newer in every else last
    context: JsonObject = {"run": state.run.pk, "choices": _listed(state, every), "causes": _causes(state, every)}
    if older in every:
        diff = diff_of(every[newer]) if older == newer - 1 else diff_plans(every[older].plan, every[newer].plan)
        context["is_hidden"] = not all(map(state.run.sight.sees_version, (older, newer)))
        context |= {"older": older, "newer": newer, "diff": diff, "is_default": (older, newer) == (since, last)}
    return context | {"since": since, "was_approved": since in approved, "is_approved": last in approved, "last": last}


def raw(state: RunState, number: int | None) -> JsonObject:
    """One version, as the API gives it."""
    every = _every(state)
    version = every.get(number or 0, state.run.version)
    context: JsonObject = {"run": state.run.pk, "choices": _listed(state, every)}
    if version:
        context |= {"number": version.number, "hash": version.plan_hash, "plan": version.plan.data()}
        context["is_hidden"] = not state.run.sight.sees_version(version.number)
        context["is_whole"] = version.plan.hash == version.plan_hash
    return context


def _causes(state: RunState, every: dict[int, Version]) -> list[JsonObject]:
    # A version that was made after `every` was read is left for the next update.
    events = events_of(state.run, EventKind.PLAN_REPLANNED, EventKind.PLAN_DRIFTED).filter(seq__lte=state.run.chain.seq)
    made = [
        (entry, every[entry.payload(VersionData).version]) for entry in entries(events, only=("told", "explanation"))
    ]
    return [
        entry.data
        | {
            "at": entry.at,
            "cause": cause_of(version),
            "failures": failures_behind(version),
            "diff": diff_of(version),
            "outcome": ReplanOutcome.of(version.number, [*every.values()], state.approvals_by_version),
        }
        for entry, version in made
    ]
