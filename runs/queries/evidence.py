"""For one event: who allowed it, and what they had before them. All of it is read from the run's chain."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import takewhile

from runs.engine.checks.findings import Finding
from runs.engine.plans.schema import Plan, Step
from runs.engine.values import Json
from runs.models import Event, Kind, Shown
from runs.queries.events import NEW_VERSION, Entry, entries, if_kept

_CALLS = (Kind.STEP_WAITING, Kind.STEP_STARTED)
_CONSENTS = (Kind.STEP_CONFIRMED, Kind.STEP_SETTLED)
# About a step, but nothing that an approval let happen.
_NOT_ACTS = (Kind.STEP_COMMENTED, Kind.STEP_REJECTED, Kind.STEP_SKIPPED, Kind.STEP_CANCELLED, Kind.STEP_WITHDRAWN)


@dataclass(frozen=True)
class Evidence:
    allowed_by: list[int]  # the ids of the events that allowed this one
    version: int | None
    steps: list[tuple[Step, list[Finding]]] | None  # None if the plan has been removed
    findings: list[Finding]  # about the plan as a whole
    call: Shown | None
    tool: str


def evidence(event: Event, entry: Entry) -> Evidence:
    """About a step, it is that step of the version which was running. Otherwise it is the whole version."""
    kinds = (*NEW_VERSION, *_CALLS, *_CONSENTS, Kind.STEP_WITHDRAWN, Kind.PLAN_APPROVED, Kind.RUN_STARTED)
    before = list(Event.objects.filter(chain=event.chain_id, seq__lte=event.seq, kind__in=kinds).order_by("seq"))
    step = entry.data.get("step")
    started = _having(before, [Kind.RUN_STARTED])
    version = entry.data.get("version") or (_data(started[-1], "version") if step is not None and started else None)
    is_act = entry.kind in (Kind.RUN_STARTED, Kind.RUN_APPROVED) or (step is not None and entry.kind not in _NOT_ACTS)
    approvals = _having(before, [Kind.PLAN_APPROVED], version=version) if is_act else []
    consents = [each for each in _standing(before, step) if is_act and each != event]
    asked = _having(before, _CALLS, step=step, attempt=entry.data.get("attempt"))
    made, approved, called = (
        entries(found[-1:], only=("plan", "findings", "call"))
        for found in (_having(before, NEW_VERSION, version=version), approvals, asked)
    )
    plan = if_kept(Plan, made[0].data["plan"]) if made else Plan()
    # An approval records the findings that stood then, which can differ from those that the version was saved with.
    judged = next((each.data["findings"] for each in (entry, *approved, *made) if "findings" in each.data), None)
    findings = if_kept(list[Finding], judged) or []
    return Evidence(
        allowed_by=[each.pk for each in approvals + consents],
        version=version,
        steps=None if plan is None else _with_findings(plan, step, findings),
        findings=[finding for finding in findings if finding.step is None],
        call=if_kept(Shown, called[0].data["call"]) if called else None,
        tool=called[0].data["tool"] if called else "",
    )


def _standing(events: list[Event], step: int | None) -> list[Event]:
    """A confirmation counts no more once it is withdrawn, or the step has asked again."""
    latest = _having(events, (*_CONSENTS, Kind.STEP_WAITING, Kind.STEP_WITHDRAWN), step=step)[::-1]
    return list(takewhile(lambda event: event.kind in _CONSENTS, latest))


def _with_findings(plan: Plan, only: int | None, findings: list[Finding]) -> list[tuple[Step, list[Finding]]]:
    return [(step, [f for f in findings if f.step == step.id]) for step in plan.steps if only in (None, step.id)]


def _data(event: Event, name: str) -> Json:
    return event.fields["data"].get(name)


def _having(events: list[Event], kinds: Collection[Kind], **data: Json) -> list[Event]:
    return [e for e in events if e.kind in kinds and all(_data(e, name) == value for name, value in data.items())]
