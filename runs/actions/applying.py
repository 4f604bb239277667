"""Records a change set's way into the workspace.

A run first claims the workspace and commits the set. Only then are files written, and the claim is given up when they
all are. So no two runs interleave their changes, and a dead worker's set is completed before anyone else's begins.
"""

from enum import Enum, auto

from django.db import IntegrityError, transaction

from runs.actions import steps
from runs.actions.change import Change
from runs.engine.plans.status import StepStatus
from runs.engine.toolkit.changes import ChangeSet, Drafted
from runs.engine.values import JsonObject
from runs.models import AppliedChanges, Attempt, Content, EventKind, Preview, Run, RunStatus, Step
from runs.models.previews import change_set_in
from runs.models.projects import stored_path
from runs.state.history import verbatim_steps
from runs.state.items import item_rows
from runs.state.pause import are_all_paused
from runs.state.previews import has_run_here, steps_of


class Claim(Enum):
    TAKEN = auto()
    BUSY = auto()  # another change set is being applied to this workspace
    UNWANTED = auto()  # the run has been stopped, has another plan, or must first complete other changes


def commit_preview(c: Change, preview: Preview) -> Claim:
    assert preview.changes is not None
    if c.run.is_paused or c.run.preview_id != preview.pk or (not c.run.applying_to and are_all_paused()):
        return Claim.UNWANTED
    if (claim := _claim(c, preview=preview)) is None:
        _commit(c, preview.changes, preview=preview)
    return claim or Claim.TAKEN


def commit_step(c: Change, attempt: Attempt, drafted: Drafted, output: object) -> Claim:
    if (claim := _claim(c, attempt=attempt)) is None:
        _commit(c, steps.keep_draft(c, attempt, drafted, output), attempt=attempt)
    return claim or Claim.TAKEN


def _claim(c: Change, **source: Preview | Attempt) -> Claim | None:
    """Claim the workspace and return None, or return how things stand if that is not to be done."""
    run = c.run
    if run.applying_to:
        # A write whose answer was lost is repeated, and then finds its own claim.
        # Any other claim was left by a step that broke. The run's next job completes it, so waiting would never end.
        return Claim.TAKEN if run.applied.filter(applied_at=None, **source).exists() else Claim.UNWANTED
    if run.status != RunStatus.RUNNING or not run.is_workspace_served:
        return Claim.UNWANTED
    workspace = stored_path(run.project.real_workspace)
    try:
        with transaction.atomic():
            Run.objects.filter(pk=run.pk).update(applying_to=workspace)
    except IntegrityError:
        return Claim.BUSY
    run.applying_to = workspace
    return None


def _commit(c: Change, changes: Content, preview: Preview | None = None, attempt: Attempt | None = None) -> None:
    row = AppliedChanges.objects.create(run=c.run, changes=changes, preview=preview, attempt=attempt)
    c.record(EventKind.CHANGES_COMMITTED, _named(row), changes=changes, output=attempt and attempt.held_output)


def _named(row: AppliedChanges) -> JsonObject:
    source = row.attempt.step.named if row.attempt else {"from_preview": row.preview and row.preview.number}
    return source | {"count": len(change_set_in(row.changes).items)}


def under_way(run: Run) -> AppliedChanges | None:
    return run.applied.filter(applied_at=None).select_related("changes", "preview", "attempt__step").first()


def abandon(c: Change, reason: str | None = None) -> None:
    """Give up a committed change set of which nothing stands in the workspace."""
    c.run.applying_to = None
    if row := under_way(c.run):
        c.record(EventKind.CHANGES_ABANDONED, _named(row), error=reason)
        Attempt.objects.filter(pk=row.attempt_id or 0).update(changes=None)
        row.delete()


def settle(c: Change, made: ChangeSet) -> None:
    """Record which of the committed changes now stand. A preview's steps become the run's."""
    c.run.applying_to = None
    if (row := under_way(c.run)) is None:
        return
    missing = set(change_set_in(row.changes).paths) - set(made.paths)
    if missing:
        row.changes = c.keep(made.model_dump())
    row.applied_at = c.now
    row.save()
    c.record(EventKind.CHANGES_APPLIED, _named(row), changes=row.changes)
    if row.preview:
        _adopt_steps(c, row.preview, missing)
    if row.preview and missing:
        c.pause_for(f"{steps.not_applied(missing)} Look at the workspace before you resume the run.")


def _adopt_steps(c: Change, preview: Preview, missing: set[str]) -> None:
    rows, verbatim = {row.number: row for row in c.run.steps.select_related("attempt")}, verbatim_steps(c.run, preview)
    for tried in filter(has_run_here, steps_of(preview)):
        assert tried.attempt is not None
        lost = missing.intersection(change_set_in(tried.attempt.changes).paths)
        _adopt(c, rows[tried.number], tried, steps.not_applied(lost) if lost else None, tried.number in verbatim)
    copied = ("number", "version", "item", "status", "attempt_id", "output_id", "output_is_cut", "finished_at")
    Step.with_items.bulk_create(Step(run=c.run, **each) for each in item_rows(preview).values(*copied))


def _adopt(c: Change, row: Step, tried: Step, doubt: str | None, is_verbatim: bool) -> None:
    assert tried.attempt is not None
    assert tried.preview is not None
    copied = ("version", "tool", "side_effect", "on_draft", "started_at", "call_id", "file_hashes_id", "changes_id")
    number = row.attempt.number + 1 if row.attempt else 1
    values = {name: getattr(tried.attempt, name) for name in (*copied, "cut")}
    attempt = Attempt.objects.create(step=row, number=number, **values)
    row.status = StepStatus.UNKNOWN if doubt else StepStatus.SUCCEEDED
    row.attempt, row.output, row.output_is_cut = attempt, tried.output, tried.output_is_cut
    row.error, row.finished_at = (c.keep(doubt), None) if doubt else (None, tried.finished_at)
    row.save()
    data = {"step": row.number, "attempt": number, "from_preview": tried.preview.number}
    c.record(
        EventKind.STEP_UNKNOWN if doubt else EventKind.STEP_SUCCEEDED,
        data | ({"verbatim": True} if is_verbatim else {}) | ({"cut": attempt.cut} if attempt.cut else {}),
        call=tried.attempt.call,
        output=row.output,
        error=row.error,
    )
