"""Beginning a preview of a run's newest version."""

from collections.abc import Mapping

from runs import projects
from runs.actions.change import Change
from runs.engine.plans.status import StepStatus
from runs.models import EventKind, Preview, PreviewStatus, Step, Version
from runs.state.history import RunHistory

_SETTLED = (StepStatus.SUCCEEDED, StepStatus.SKIPPED, StepStatus.FAILED)


def record_start(c: Change) -> None:
    """The actor, who may do so, starts looking and previewing for this run."""
    c.run.wants_preview = c.run.may_look = True
    c.record(EventKind.PREVIEW_REQUESTED, {"version": c.run.version.number if c.run.version else None})


def begin_preview_if_started(c: Change) -> None:
    """Preview the newest version, if someone who may has started looking and previewing for this run."""
    if c.run.may_look and projects.policy_file(c.run.project).policy.preview != "off":
        begin_preview(c)


def begin_preview(c: Change) -> None:
    run, version = c.run, c.run.version
    assert version is not None
    c.stop_preview()
    # In mid-run, a step that has finished keeps its result, unless it read a file that has changed since.
    finished = {row.number: row for row in run.steps.filter(status__in=_SETTLED)}
    for number in RunHistory(run, projects.scope_of(run)).outdated_reads() if finished else ():
        del finished[number]
    run.preview = new_preview(c, version, finished)
    run.crashes, run.is_over_budget = 0, False
    c.wake()


def new_preview(c: Change, version: Version, finished: Mapping[int, Step], alternative: int | None = None) -> Preview:
    preview = Preview.objects.create(
        run=c.run,
        number=c.run.previews.count() + 1,
        version=version,
        status=PreviewStatus.RUNNING,
        started_by=c.actor.user,
        created_at=c.now,
    )
    Step.objects.bulk_create(_row(preview, number, finished.get(number)) for number in version.plan.by_id)
    c.record(EventKind.PREVIEW_STARTED, preview.named | ({"alternative": alternative} if alternative else {}))
    return preview


def _row(preview: Preview, number: int, finished: Step | None) -> Step:
    copied = ("status", "attempt_id", "output_id", "output_is_cut", "error_id", "finished_at") if finished else ()
    return Step(preview=preview, number=number, **{name: getattr(finished, name) for name in copied})
