"""What runs have left undone, from their plans and from how their steps ended."""

from collections import defaultdict
from collections.abc import Collection

from django.db.models import OuterRef, Subquery

from runs.engine.cuts import Cut
from runs.engine.plans.gaps import Ending, Gap, gaps_of
from runs.engine.plans.status import StepStatus
from runs.models import Run, RunOutcome, Step


def gaps_in(runs: Collection[Run]) -> dict[int, list[Gap]]:
    """By id, for runs whose steps have all succeeded or been skipped."""
    endings: dict[int, dict[int, Ending]] = {run.pk: defaultdict(Ending) for run in runs}
    columns = ("run", "number", "status", "output_is_cut", "attempt__cut", "attempt__side_effect")
    for run, number, status, is_too_long, cut, side_effect in Step.objects.filter(run__in=endings).values_list(
        *columns
    ):
        ending = endings[run][number]
        ending.is_skipped = status == StepStatus.SKIPPED
        ending.side_effect |= bool(side_effect)
        ending.cuts |= ({Cut(cut)} if cut else set()) | ({Cut.TOO_LONG} if is_too_long else set())
    # Only the items of the list that each loop ended with. An earlier list's skips have been taken over, or are void.
    last_list = Step.objects.filter(run=OuterRef("run"), number=OuterRef("number")).values("attempt__version")
    skipped = Step.with_items.filter(run__in=endings, item__gt=0, status=StepStatus.SKIPPED)
    for run, number in skipped.filter(version=Subquery(last_list)).values_list("run", "number"):
        endings[run][number].skipped_items += 1
    return {run.pk: gaps_of(run.plan, endings[run.pk], was_replanned=run.replans > 0) for run in runs}


def missing_from(runs: Collection[Run]) -> dict[int, list[Gap]]:
    """By id, what is missing from those of the runs that are partly done."""
    ids = [run.pk for run in runs if run.outcome == RunOutcome.PARTLY_DONE]
    # Nothing is hidden from a reader here: the plan of a run that has succeeded was approved.
    partly = Run.objects.select_related("version__source").in_bulk(ids)
    return {run: gaps or _as_explained(partly[run]) for run, gaps in gaps_in(partly.values()).items()}


def missing_of(run: Run) -> list[Gap]:
    return missing_from([run]).get(run.pk, [])


def _as_explained(run: Run) -> list[Gap]:
    """Before plans had `left_out`, a planner said it in the explanation. After retention, not even that is there."""
    return [Gap(kind="left_out", step=None, text=run.plan.explanation or "The record no longer says what is missing.")]
