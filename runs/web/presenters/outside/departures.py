"""Past and present departures, each with its cause, its difference, and what became of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from runs.engine.plans.diff import FieldChange, PlanDiff
from runs.engine.values import Json, JsonObject, as_text, shorten
from runs.models import Basis, CallState, Cause, Event, EventKind, OutsideCall, Run
from runs.models.outside import LET_THROUGH
from runs.models.payloads import DepartureData
from runs.state.events import entries, events_of, if_kept
from runs.web.presenters.outside.lines import who_decided, why_refused

_MOST_ON_A_TAB = 50
_LONGEST_VALUE, _LONGEST_IN_A_LIST = 200, 20_000


@dataclass(frozen=True)
class Departed:
    number: int
    tool: str
    is_plan: bool
    version: int | None
    at: datetime
    cause: Cause | None
    changes: tuple[FieldChange, ...]
    decision: str
    tone: str
    allowed_by: list[str]
    result: str  # of a call that was allowed
    message: str  # with which it was refused
    is_edited: bool  # since then, so that `changes` are not what it ran with

    @property
    def args(self) -> JsonObject:
        """For a call that resembles no step, so that all its arguments count as added."""
        return {each.field.removeprefix("args."): each.after for each in self.changes}

    @property
    def is_brief(self) -> bool:
        return self._size <= _LONGEST_VALUE

    @property
    def is_huge(self) -> bool:
        return self._size > _LONGEST_IN_A_LIST

    @property
    def _size(self) -> int:
        return sum(len(as_text([each.before, each.after])) for each in self.changes)

    @property
    def in_words(self) -> str:
        def value(each: Json) -> str:
            return shorten(as_text(each), _LONGEST_VALUE)

        def words(change: FieldChange) -> str:
            before = "" if change.kind == "added" else f"{value(change.before)} → "
            after = "not given" if change.kind == "removed" else value(change.after)
            return f"{change.field.removeprefix('args.')}: {before}{after}"

        return "; ".join(map(words, self.changes))


def departures(events: Sequence[Event]) -> list[Departed]:
    """One for each of these `plan.departed` events, which must have their chains loaded."""
    about = [(event.chain.run_id, event.payload(DepartureData)) for event in events]
    near = OutsideCall.objects.filter(run__in={run for run, _ in about}, number__in={data.call for _, data in about})
    calls = {(call.run_id, call.number): call for call in near.filter(cause__isnull=False).select_related("message")}
    return [
        _departed(calls[run or 0, data.call], data, entry.at, entry.data)
        for (run, data), entry in zip(about, entries(events, only=("cause", "diff")), strict=True)
    ]


def _departed(call: OutsideCall, data: DepartureData, at: datetime, content: JsonObject) -> Departed:
    diff = if_kept(PlanDiff, content["diff"]) or PlanDiff()
    fields = (field for step in diff.steps for field in step.fields)
    is_allowed, is_refused = call.state in LET_THROUGH, call.state == CallState.DENIED
    return Departed(
        number=call.number,
        tool=call.tool,
        is_plan=bool(call.plan_argument),
        version=data.plan_version,
        at=at,
        cause=if_kept(Cause, content["cause"]),
        changes=tuple(each for each in fields if (each.field, each.kind) != ("tool", "added")),
        decision=_decision(call),
        tone="green" if is_allowed else "grey" if is_refused else "amber",
        allowed_by=call.decided_by if is_allowed else [],
        result=str(CallState(call.state).label) if is_allowed else "",
        message=why_refused(call),
        is_edited=call.revision > 1,
    )


def _decision(call: OutsideCall) -> str:
    if call.is_pending:
        return "Waits"
    if call.basis == Basis.AGENT:
        return "Withdrawn"
    if call.state == CallState.DENIED:
        refused = "Sent back" if call.plan_argument else "Refused"
        return f"{refused} by {who_decided(call)}" if call.decided_by else "Not allowed"
    return f"{'Edited, and allowed' if call.revision > 1 else 'Allowed'} by {who_decided(call)}"


def departures_of_run(run: Run) -> JsonObject:
    newest = events_of(run, EventKind.PLAN_DEPARTED).select_related("chain").reverse()[:_MOST_ON_A_TAB]
    return {"is_external": True, "departures": departures(list(newest)), "departure_count": run.replans}
