"""What runs have left undone, from their plans and from how their steps ended."""

from collections import defaultdict
from collections.abc import Collection
from typing import Literal

from django.db.models import OuterRef, Q, Subquery

from runs.engine.cuts import Cut
from runs.engine.plans.gaps import Ending, Gap, gaps_of
from runs.engine.plans.status import FINISHED, StepStatus
from runs.models import Preview, Run, RunOutcome, Step


def _endings(owner: Literal["run", "preview"], ids: list[int], *statuses: StepStatus) -> dict[int, dict[int, Ending]]:
    """How the steps with these statuses have ended, by the id of their run or preview and then by number."""
    # Only the items of the list that each loop ended with. An earlier list's have been taken over, or are void.
    its_loop = Step.objects.filter(number=OuterRef("number"), **{owner: OuterRef(owner)})
    counts = Q(item=0) | Q(version=Subquery(its_loop.values("attempt__version")))
    rows = Step.with_items.filter(counts, status__in=statuses, **{f"{owner}__in": ids})
    columns = (owner, "number", "item", "status", "output_is_cut", "attempt__cut", "attempt__side_effect")
    endings: dict[int, dict[int, Ending]] = {each: defaultdict(Ending) for each in ids}
    for each, number, item, status, is_too_long, cut, side_effect in rows.values_list(*columns):
        if status == StepStatus.FAILED and item:
            continue  # its loop says what became of it
        ending = endings[each][number]
        ending.has_failed |= status == StepStatus.FAILED
        if status == StepStatus.SKIPPED and item:
            ending.skipped_items += 1
        elif status == StepStatus.SKIPPED:
            ending.is_skipped = True
        ending.side_effect |= bool(side_effect)
        ending.cuts |= ({Cut(cut)} if cut else set()) | ({Cut.TOO_LONG} if is_too_long else set())
    return endings


def gaps_in(runs: Collection[Run]) -> dict[int, list[Gap]]:
    """By id, for runs that have come to their end."""
    endings = _endings("run", [run.pk for run in runs], *FINISHED, StepStatus.FAILED)
    return {run.pk: gaps_of(run.plan, endings[run.pk], was_replanned=run.replans > 0) for run in runs}


def cuts_in_preview(run: Run, preview: Preview) -> list[Gap]:
    """The cuts that would make the run partly done if this preview were applied."""
    endings = _endings("preview", [preview.pk], StepStatus.SUCCEEDED)[preview.pk]
    return [gap for gap in gaps_of(run.plan, endings, was_replanned=run.replans > 0) if gap.kind == "cut"]


def missing_from(runs: Collection[Run]) -> dict[int, list[Gap]]:
    """By id, what is missing from those of the runs that are partly done."""
    ids = [run.pk for run in runs if run.outcome == RunOutcome.PARTLY_DONE]
    if not ids:
        return {}
    # Nothing is hidden from a reader here: the plan of a run that has succeeded was approved.
    partly = Run.objects.select_related("version__source").in_bulk(ids)
    return {run: gaps or _as_explained(partly[run]) for run, gaps in gaps_in(partly.values()).items()}


def missing_of(run: Run) -> list[Gap]:
    return missing_from([run]).get(run.pk, [])


def _as_explained(run: Run) -> list[Gap]:
    """Before plans had `left_out`, a planner said it in the explanation. After retention, not even that is there."""
    if run.is_external:
        return [Gap(kind="not_done", step=None, text="Some of its steps were settled only after it had ended.")]
    return [Gap(kind="left_out", step=None, text=run.plan.explanation or "The record no longer says what is missing.")]
