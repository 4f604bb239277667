"""Halts the runs that were live in a restored backup. They may have gone on since, and nobody knows how far."""

from contextlib import suppress
from datetime import datetime

from django.db.models import Q

from runs import projects
from runs.actions import applying
from runs.actions.calls import charge_lost
from runs.actions.change import Change, change, system_change
from runs.actions.leases import release
from runs.actions.outside.results import close_calls
from runs.actions.steps import Outcome, finish
from runs.actions.versions import to_review
from runs.audit.ledger import SYSTEM, timestamp
from runs.engine.checks.planned import PlannedCall
from runs.engine.plans import schema
from runs.engine.plans.status import StepStatus
from runs.engine.toolkit.applying import already_made
from runs.engine.toolkit.paths import Access
from runs.engine.toolkit.scope import Scope
from runs.errors import Conflict
from runs.models import Attempt, EventKind, ResolvedCall, Run, RunStatus, Step
from runs.models.previews import change_set_in
from runs.models.runs import LIVE
from runs.state.events import is_revising_paused_run
from runs.state.items import item_rows
from runs.state.previews import has_run_here, steps_of

_UNFINISHED = (StepStatus.PENDING, StepStatus.WAITING, StepStatus.RUNNING)
_IN_DOUBT = "The run was restored from a backup, and this step may have run after the backup was made."
_NOT_APPLIED = "The run was restored from a backup, and none of these changes is in the workspace."


def take_back(made_at: datetime, next_run: int) -> list[Run]:
    """Halt the runs that were live, record the restore, and return those runs."""
    live = Run.objects.filter(Q(status__in=LIVE) | Q(lease_until__isnull=False) | Q(applying_to__isnull=False))
    data, runs = {"made_at": timestamp(made_at)}, []
    # Nothing can be added to a chain whose head is forged, so its run cannot start either.
    for run_id in list(live.order_by("pk").values_list("pk", flat=True)):
        with suppress(Conflict), change(run_id, SYSTEM) as c:
            c.record(EventKind.RUN_RESTORED, data)
            _halt(c)
            runs.append(c.run)
    live.update(applying_to=None)  # or such a run would keep all others from changing files
    with suppress(Conflict), system_change(SYSTEM) as ledger:
        ledger.record(EventKind.RECORD_RESTORED, data | {"runs": [run.pk for run in runs], "next_run": next_run})
    return runs


def _halt(c: Change) -> None:
    run = c.run
    run.fence, run.crashes, run.wakes = run.fence + 1, 0, 0
    charge_lost(c)
    release(c)
    _settle_changes(c)
    close_calls(c, "The run was restored from a backup, and this call may have been decided since. Ask again.")
    previewing = Step.with_items.filter(preview__run=run, status=StepStatus.RUNNING)
    for row in previewing.select_related("attempt", "preview"):
        finish(c, row, Outcome(StepStatus.PENDING))
    if run.awaits_start or run.open_question:
        c.set_expiry()
    elif run.status == RunStatus.REVIEW:
        to_review(c)  # this restarts the time until the review expires
    elif run.status != RunStatus.PLANNING or is_revising_paused_run(run):
        _doubt_steps(c)
        if not run.has_ended:
            run.is_paused = True
            c.move(RunStatus.WAITING)
    if run.needs_worker:
        run.due_at = c.now  # planning and previewing change nothing, and end in review


def _settle_changes(c: Change) -> None:
    """Record how much of a change set that was being applied is in the workspace. The rest is not written."""
    if row := applying.under_way(c.run):
        made = already_made(projects.scope_of(c.run).workspace, change_set_in(row.changes))
        if made.items:
            applying.settle(c, made)
        else:
            applying.abandon(c, _NOT_APPLIED)


def _steps_of_unapplied_preview(run: Run) -> set[int]:
    """They are not in doubt: once the run is resumed, the files are compared with the preview before it is applied."""
    if run.preview is None or run.applied.filter(preview=run.preview).exists():
        return set()
    return {row.number for row in steps_of(run.preview) if has_run_here(row)}


def _doubt_steps(c: Change) -> None:
    scope, planned = projects.scope_of(c.run).for_run(execute=c.run.execute), c.run.plan.by_id
    # A loop that has begun is in doubt as a whole, because any of its other items may have run since.
    begun = item_rows(c.run).filter(status__in=[StepStatus.RUNNING, StepStatus.UNKNOWN])
    unfinished = Q(status__in=_UNFINISHED) | Q(status=StepStatus.UNKNOWN, number__in=begun.values("number"))
    rows = c.run.steps.filter(unfinished).exclude(number__in=_steps_of_unapplied_preview(c.run))
    for row in [*rows.select_related("attempt").order_by("number"), *begun.filter(status=StepStatus.RUNNING)]:
        is_loop = row.attempt is not None and row.attempt.side_effect and row.attempt.resolved.items is not None
        if row.status == StepStatus.RUNNING and not is_loop:
            is_effect = row.attempt is not None and row.attempt.side_effect
            finish(c, row, Outcome(StepStatus.UNKNOWN, _IN_DOUBT) if is_effect else Outcome(StepStatus.PENDING))
        # A tool that is not set up here yet might have a side effect.
        elif (step := planned.get(row.number)) and (step.tool not in scope.catalog or scope.has_side_effect(step.tool)):
            row.attempt = _supposed_attempt(c, row, step, scope)
            row.save(update_fields=["attempt"])
            finish(c, row, Outcome(StepStatus.UNKNOWN, _IN_DOUBT))


def _supposed_attempt(c: Change, row: Step, step: schema.Step, scope: Scope) -> Attempt:
    """An attempt for a step that may have run since the backup. It is unconfirmed, so a retry asks again."""
    last = row.attempt
    if last and (row.status == StepStatus.WAITING or last.resolved.items):
        resolved = last.resolved
    else:
        targets = PlannedCall.planned(step, scope).files(Access.WRITE) if step.tool in scope.catalog else []
        resolved = ResolvedCall(args=step.args, files={path: scope.workspace.state(path) for path in targets})
    return Attempt.objects.create(
        step=row,
        number=last.number + 1 if last else 1,
        version=c.run.version.number if c.run.version else 0,
        tool=step.tool,
        side_effect=True,
        call=c.keep(resolved.model_dump()),
    )
