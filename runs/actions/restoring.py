"""Halts the runs that were live in a restored backup. They may have gone on since, and nobody knows how far."""

from contextlib import suppress
from datetime import datetime

from django.db.models import Q

from runs import projects
from runs.actions.calls import charge_lost
from runs.actions.change import Change, change, system_change
from runs.actions.leases import release
from runs.actions.steps import Outcome, finish
from runs.actions.versions import to_review
from runs.audit.ledger import SYSTEM, timestamp
from runs.engine.checks.planned import PlannedCall
from runs.engine.plans import schema
from runs.engine.plans.status import StepStatus
from runs.engine.toolkit.paths import Access
from runs.engine.toolkit.scope import Scope
from runs.errors import Conflict
from runs.models import Attempt, EventKind, ResolvedCall, Run, RunStatus, Step
from runs.models.runs import LIVE

_UNFINISHED = (StepStatus.PENDING, StepStatus.WAITING, StepStatus.RUNNING)
_IN_DOUBT = "The run was restored from a backup, and this step may have run after the backup was made."


def take_back(made_at: datetime, next_run: int) -> list[Run]:
    """Halt the runs that were live, record the restore, and return those runs."""
    live = Run.objects.filter(Q(status__in=LIVE) | Q(lease_until__isnull=False)).order_by("pk")
    data, runs = {"made_at": timestamp(made_at)}, []
    # Nothing can be added to a chain whose head is forged, so its run cannot start either.
    for run_id in list(live.values_list("pk", flat=True)):
        with suppress(Conflict), change(run_id, SYSTEM) as c:
            c.record(EventKind.RUN_RESTORED, data)
            _halt(c)
            runs.append(c.run)
    with suppress(Conflict), system_change(SYSTEM) as ledger:
        ledger.record(EventKind.RECORD_RESTORED, data | {"runs": [run.pk for run in runs], "next_run": next_run})
    return runs


def _halt(c: Change) -> None:
    run = c.run
    run.fence, run.crashes, run.wakes = run.fence + 1, 0, 0
    charge_lost(c)
    release(c)
    if run.status == RunStatus.PLANNING:
        run.due_at = c.now  # planning changes nothing, and ends in review
    elif run.status == RunStatus.REVIEW:
        to_review(c)  # this restarts the time until the review expires
    else:
        _doubt_steps(c)
        if not run.has_ended:
            run.is_paused = True
            c.move(RunStatus.WAITING)


def _doubt_steps(c: Change) -> None:
    scope, planned = projects.scope_of(c.run), c.run.plan.by_id
    for row in c.run.steps.filter(status__in=_UNFINISHED).select_related("attempt").order_by("number"):
        if row.status == StepStatus.RUNNING:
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
    if last and row.status == StepStatus.WAITING:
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
