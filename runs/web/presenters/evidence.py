"""For one event: who allowed it, and what they were shown. All of it is read from the run's chain."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import takewhile

from runs.engine.checks.findings import Finding
from runs.engine.plans.schema import Plan, Step
from runs.engine.toolkit.changes import ChangeSet
from runs.engine.toolkit.file_diff import FileDiff
from runs.engine.values import Json
from runs.models import Event, EventKind, ResolvedCall
from runs.models.kinds import CONSENTS, NEW_VERSION
from runs.state.approvals import Approvals, Override, approvals_of, overrides_in
from runs.state.events import LoadedEvent, entries, if_kept
from runs.state.shown_diffs import ShownDiff, diffs_shown_with
from runs.web.presenters.items import ItemList

_CALLS = (EventKind.STEP_WAITING, EventKind.STEP_STARTED)
_PREVIEW_ENDS = (EventKind.PREVIEW_READY, EventKind.PREVIEW_FAILED)
_STARTS = (EventKind.RUN_STARTED, EventKind.PREVIEW_STARTED)
# These events are about a step, but no approval was needed for them.
_NOT_ACTS = (
    EventKind.STEP_COMMENTED,
    EventKind.STEP_REJECTED,
    EventKind.STEP_SKIPPED,
    EventKind.STEP_CANCELLED,
    EventKind.STEP_WITHDRAWN,
)


@dataclass(frozen=True)
class StepSeen:
    step: Step
    findings: list[Finding]
    diff: ShownDiff | None  # only where the event is an approval


@dataclass(frozen=True)
class Evidence:
    allowed_by: list[int]  # the ids of the events that allowed this one
    version: int | None
    approvals: Approvals  # of that version
    overrides: list[Override]  # those that stood when this happened
    steps: list[StepSeen] | None  # None if the plan has been removed
    findings: list[Finding]  # about the plan as a whole
    call: ResolvedCall | None
    tool: str
    changes: ChangeSet | None  # those of the preview that the event names, or those that it holds itself

    @property
    def items(self) -> ItemList | None:
        return ItemList.of_call(self.call) if self.call and self.call.items else None

    @property
    def overridden(self) -> set[Finding]:
        return {finding for override in self.overrides for finding in override.findings}

    @property
    def file_diffs(self) -> dict[str, FileDiff | None]:
        """The event's diffs: an approval's by step number, and that of its call under `call`."""
        of_steps = {str(each.step.id): each.diff.preview for each in self.steps or () if each.diff}
        return of_steps | {"call": self.call.preview if self.call else None}


def evidence(event: Event, entry: LoadedEvent) -> Evidence:
    """The evidence for an event. It covers one step if the event is about one, and otherwise the whole version."""
    kinds = (*NEW_VERSION, *_CALLS, *CONSENTS, EventKind.STEP_WITHDRAWN, *_STARTS)
    before = list(Event.objects.filter(chain=event.chain_id, seq__lte=event.seq, kind__in=kinds).order_by("seq"))
    step, item, run = entry.data.get("step"), entry.data.get("item"), event.chain.run_id
    before = [each for each in before if _data(each, "item") in (None, item)]  # a loop's other items do not count
    preview = entry.data.get("preview")  # what happens in one rests on no approval
    started = _having(before, _STARTS, preview=preview)
    version = entry.data.get("version") or (_data(started[-1], "version") if step is not None and started else None)
    approvals = approvals_of([run])[run][version] if run and version else Approvals()
    is_act = entry.kind in (EventKind.RUN_STARTED, EventKind.RUN_APPROVED) or (
        step is not None and not preview and entry.kind not in _NOT_ACTS
    )
    allowing = [each for each in approvals.counting if each.seq < event.seq] if is_act and approvals.took_effect else []
    consents = [each for each in _valid_consents(before, step) if is_act and each != event]
    asked = _having(before, _CALLS, step=step, item=item, attempt=entry.data.get("attempt"), preview=preview)
    made, approved, called = (
        entries(found[-1:], only=("plan", "findings", "call"), restricted=True)
        for found in (_having(before, NEW_VERSION, version=version), allowing, asked)
    )
    plan = if_kept(Plan, made[0].data["plan"]) if made else Plan()
    # An approval records the findings that stood then, which can differ from those that the version was saved with.
    judged = next((each.data["findings"] for each in (entry, *approved, *made) if "findings" in each.data), None)
    findings = if_kept(list[Finding], judged) or []
    return Evidence(
        allowed_by=[each.pk for each in allowing + consents],
        version=version,
        approvals=approvals,
        overrides=overrides_in(_counted_with(event, approvals) if entry.kind == EventKind.PLAN_APPROVED else allowing),
        steps=None if plan is None else _steps_seen(plan, step, findings, diffs_shown_with(event)),
        findings=[finding for finding in findings if finding.step is None],
        call=if_kept(ResolvedCall, called[0].data["call"]) if called else None,
        tool=called[0].data["tool"] if called else "",
        changes=_changes(event, entry),
    )


def _changes(event: Event, entry: LoadedEvent) -> ChangeSet | None:
    holder: Event | None = event
    if preview_hash := entry.data.get("preview_hash"):
        ended = Event.objects.filter(chain=event.chain_id, kind__in=_PREVIEW_ENDS, seq__lte=event.seq)
        holder = next((each for each in ended if _data(each, "preview_hash") == preview_hash), None)
    held = entries([holder], only=("changes",), restricted=True)[0].data if holder else {}
    return if_kept(ChangeSet, held.get("changes"))


def _counted_with(approval: Event, approvals: Approvals) -> list[Event]:
    """This approval, and the earlier ones of its version that counted when it was given."""
    counted = _data(approval, "approvers") or {*approvals.counted, approval.actor}
    return [each for each in approvals.events if each.seq <= approval.seq and each.actor in counted]


def _valid_consents(events: list[Event], step: int | None) -> list[Event]:
    """The step's confirmations that still count. One ends when it is withdrawn, or the step asks again."""
    latest = _having(events, (*CONSENTS, EventKind.STEP_WAITING, EventKind.STEP_WITHDRAWN), step=step)[::-1]
    return list(takewhile(lambda event: event.kind in CONSENTS, latest))


def _steps_seen(plan: Plan, only: int | None, findings: list[Finding], diffs: dict[int, ShownDiff]) -> list[StepSeen]:
    return [
        StepSeen(step, [finding for finding in findings if finding.step == step.id], diffs.get(step.id))
        for step in plan.steps
        if only in (None, step.id)
    ]


def _data(event: Event, name: str) -> Json:
    return event.fields["data"].get(name)


def _having(events: list[Event], kinds: Collection[EventKind], **data: Json) -> list[Event]:
    return [e for e in events if e.kind in kinds and all(_data(e, name) == value for name, value in data.items())]
