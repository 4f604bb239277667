"""The items of loops. Each is a `Step` row of its own once it has started, or has taken over an earlier result."""

from collections import defaultdict
from collections.abc import Iterable

from runs.engine.plans.status import FINISHED, StepStatus
from runs.models import Preview, Run, Step
from runs.models.steps import StepQuerySet


def item_rows(owner: Run | Preview) -> StepQuerySet:
    """The items that the run or the preview has had, under any version of the plan."""
    rows = Step.with_items.filter(run=owner) if isinstance(owner, Run) else Step.with_items.filter(preview=owner)
    return rows.filter(item__gt=0)


def items_by_loop(loops: Iterable[Step], rows: Iterable[Step]) -> dict[int, dict[int, Step]]:
    """By step and item: those of the rows that belong to the list that each loop was last given."""
    versions = {loop.number: loop.attempt.version for loop in loops if loop.attempt}
    found: dict[int, dict[int, Step]] = defaultdict(dict)
    for row in rows:
        if versions.get(row.number) == row.version:
            found[row.number][row.item] = row
    return found


def lasting(run: Run, rows: Iterable[Step]) -> list[Step]:
    """The rows that are finished for good. Changes that stayed on a draft are gone, so their items are not."""
    applied = set(run.applied.exclude(attempt=None).values_list("attempt", flat=True))
    return [
        row
        for row in rows
        if row.status in FINISHED
        and row.attempt
        and (row.status == StepStatus.SKIPPED or not row.attempt.changes_id or row.attempt_id in applied)
    ]


def left_over(run: Run, preview: Preview | None) -> list[Step]:
    """The finished items that a loop may take over, each once.

    They are those of loops that never came to their end, and that no step of the newest version has taken over.
    """
    assert run.version is not None
    rows = list(item_rows(run).with_results().select_related("attempt__file_hashes").order_by("pk"))
    if not rows:
        return []
    ended = set(run.steps.filter(status__in=FINISHED).values_list("number", flat=True))
    taken = {
        row.attempt_id
        for row in rows
        if row.number in ended or (row.version == run.version.number and row.number in run.plan.by_id)
    }
    if preview:
        taken.update(item_rows(preview).values_list("attempt", flat=True))
    return list({row.attempt_id: row for row in lasting(run, rows) if row.attempt_id not in taken}.values())
