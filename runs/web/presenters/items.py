"""The items of a loop, as its card, its confirmation and the record show them."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from django.urls import reverse

from runs.access import Rights
from runs.engine.plans.references import ITEM, uses
from runs.engine.plans.schema import Step
from runs.engine.plans.status import FINISHED, StepStatus
from runs.engine.toolkit.file_diff import FileDiff
from runs.engine.values import Json, JsonObject, dumps
from runs.models import ResolvedCall
from runs.state.run_state import RunState
from runs.state.step_state import StepState
from runs.web.presenters.flags import STATUS_BADGES, Badge

_COUNTED = {
    StepStatus.RUNNING: "running",
    StepStatus.UNKNOWN: "unknown",
    StepStatus.FAILED: "failed",
    StepStatus.SKIPPED: "skipped",
    StepStatus.CANCELLED: "not run",
}


@dataclass(frozen=True)
class ItemRow:
    number: int
    state: StepState
    values: tuple[Json, ...]  # those of the list's columns
    done: str  # the word for an item that has succeeded

    @property
    def badge(self) -> Badge | None:
        if self.state.status is StepStatus.SUCCEEDED:
            return "Done earlier" if self.state.is_kept else self.done.capitalize(), "green"
        return STATUS_BADGES.get(self.state.status)

    @property
    def args(self) -> JsonObject:
        return self.state.resolved.args if self.state.resolved else {}

    @property
    def diff(self) -> FileDiff | None:
        return self.state.resolved.preview if self.state.resolved else None


@dataclass(frozen=True)
class ItemList:
    url: str  # each item's page is below it; empty where they have none
    columns: tuple[str, ...]  # the arguments that tell the items apart
    shared: JsonObject  # the others
    rows: tuple[ItemRow, ...]

    @classmethod
    def of(
        cls, items: Sequence[StepState], url: str = "", varying: Collection[str] = (), done: str = "done"
    ) -> "ItemList":
        """`varying` names the arguments that hold the element. They are the columns if all items are alike."""
        calls = [item.resolved.args if item.resolved else {} for item in items]
        names = list(dict.fromkeys(name for args in calls for name in args))
        differing = [name for name in names if len({dumps(args.get(name)) for args in calls}) > 1]
        columns = tuple(differing or (name for name in names if name in varying))
        rows = (
            ItemRow(number, item, tuple(args.get(name, "") for name in columns), done)
            for number, (item, args) in enumerate(zip(items, calls, strict=True), 1)
        )
        return cls(url, columns, {name: calls[0].get(name) for name in names if name not in columns}, tuple(rows))

    @classmethod
    def of_call(cls, call: ResolvedCall) -> "ItemList":
        """The list as it was recorded when a loop asked or started."""
        kept = StepStatus.SUCCEEDED
        return cls.of(
            [
                StepState(kept if each.is_kept else StepStatus.PENDING, resolved=each, is_kept=each.is_kept)
                for each in call.items or ()
            ]
        )

    def having(self, *statuses: StepStatus) -> list[ItemRow]:
        return [row for row in self.rows if row.state.status in statuses]

    @property
    def unknown(self) -> list[ItemRow]:
        return self.having(StepStatus.UNKNOWN)

    @property
    def finished(self) -> int:
        return len(self.having(*FINISHED))

    @property
    def to_run(self) -> int:
        return len(self.having(StepStatus.PENDING))

    @property
    def has_begun(self) -> bool:
        return self.to_run < len(self.rows)

    @property
    def progress(self) -> str:
        counts = Counter(row.state.status for row in self.rows)
        others = (f"{counts[status]:,} {word}" for status, word in _COUNTED.items() if counts[status])
        return " · ".join([f"{counts[StepStatus.SUCCEEDED]:,} of {len(self.rows):,} {self.rows[0].done}", *others])


def items_of(state: RunState, rights: Rights, step: Step, shown: StepState) -> ItemList | None:
    """None unless the step is a loop whose list is known. `shown` is its state in the run or in the preview."""
    # An earlier version's list says nothing about a loop that is under review again.
    is_outdated = state.in_review and shown is state.step(step.id) and shown.status is StepStatus.PENDING
    items = _as_planned(state, rights, step) if shown.items is None or is_outdated else shown.items
    if items is None:
        return None
    varying = {str(use.where[0]) for use in uses(step.args, in_loop=True) if use.reference.step == ITEM}
    is_on_a_draft = shown is not state.step(step.id) or (shown.status is StepStatus.WAITING and shown.changes)
    return ItemList.of(items, items_url(state, step), varying, "worked" if is_on_a_draft else "done")


def items_url(state: RunState, step: Step) -> str:
    return f"{reverse('run', args=[state.run.pk])}/steps/{step.id}/items"


def _as_planned(state: RunState, rights: Rights, step: Step) -> list[StepState] | None:
    """The items of a list that the plan spells out."""
    call = state.planned.get(step.id)
    if call is None or call.step is not step or call.items is None or not call.is_resolved:
        return None
    # A diff shows the file's text, which a requester could otherwise read without any approval.
    with_diffs = rights.see_all and state.is_editable
    calls = (ResolvedCall(args=item.sent, preview=item.file_diff() if with_diffs else None) for item in call.items)
    return [StepState(resolved=each) for each in calls]
