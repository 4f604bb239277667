"""Asking for a preview, and recording how one ends."""

from dataclasses import dataclass

from runs import projects
from runs.access import Right, require, why_not_start_preview
from runs.actions.change import Change
from runs.actions.drafting import begin_preview, record_start
from runs.actions.guards import require_seen, require_workspace, wrong_state
from runs.actions.preparing import prepared_change
from runs.actions.replanning import Recheck, back_to_review
from runs.actions.versions import to_review
from runs.audit.ledger import Person
from runs.engine.checks.findings import groups_in
from runs.engine.checks.previews import PreviewResults
from runs.engine.toolkit.changes import ChangeSet
from runs.errors import Conflict, Forbidden
from runs.models import Cause, EventKind, Origin, Preview, PreviewStatus, Run, RunStatus, Version
from runs.state.limits import require_daily_budget
from runs.state.previews import PreviewState, failure_in, hash_of, steps_of
from runs.state.run_state import RunState


@dataclass(frozen=True)
class _Request:
    is_met: bool = False  # the run has a preview that is under way, or is as good as a new one
    recheck: Recheck | None = None  # set if files have changed since the version was made

    @classmethod
    def of(cls, run: Run, person: Person, number: int | None) -> "_Request":
        require(person.user, Right.EDIT, run)
        state = RunState(run)
        if (state.scope.policy.preview == "off" and not run.awaits_start) or not run.execute:
            why = "The policy has switched previews off." if run.execute else "This plan runs elsewhere."
            raise Conflict("no_previews", f"Run {run.pk} cannot be previewed. {why}")
        if reason := why_not_start_preview(person.user, run, state.scope.policy):
            raise Forbidden("forbidden", reason)
        if not (run.awaits_start or run.status == RunStatus.REVIEW or run.is_previewing):
            raise wrong_state(run, "previewed")
        require_seen(run, number, "previewed")
        require_workspace(run, "previewed")
        if run.awaits_start or run.is_previewing:
            return cls(is_met=run.is_previewing)
        if error := state.scope.policy_file.error:
            raise Conflict("policy_error", error)
        history, preview = state.run_history, state.preview
        if preview and preview.row.status == PreviewStatus.READY:
            if cause := preview.staleness():
                return cls(recheck=Recheck.of(run, history.scope, cause))
            if not preview.could_run_more:
                return cls(is_met=True)
        if moved := PreviewResults(run.plan, history.scope, history.baseline).moved(match_again=False):
            return cls(recheck=Recheck.of(run, history.scope, Cause(trigger="files", files=moved)))
        return cls()


def request_preview(person: Person, run_id: int, number: int | None = None) -> None:
    """Preview the newest version, or let the planner begin if the run waits for that. A good preview is kept."""
    with prepared_change(run_id, person, lambda run: _Request.of(run, person, number)) as (c, request):
        if request.is_met:
            return
        record_start(c)
        if c.run.awaits_start:
            require_daily_budget()
            c.move(RunStatus.PLANNING)
            c.wake()
        elif request.recheck:
            back_to_review(c, request.recheck)
        else:
            begin_preview(c)


@dataclass(frozen=True)
class Ending:
    """What is kept of a preview whose steps have all ended. It reads files, so it is made before the run is locked."""

    changes: ChangeSet
    files: dict[str, str]
    blocked: int
    groups: list[str]

    @classmethod
    def of(cls, state: PreviewState) -> "Ending":
        blocked = len({each.step for each in state.report.all if each.blocks})
        return cls(state.changes, state.files_relied_on(), blocked, groups_in(state.report.all))


def record_end(c: Change, preview: Preview, ending: Ending, *, has_failed: bool) -> Cause | None:
    """Returns why it has failed, if it has."""
    preview.status, preview.ended_at = PreviewStatus.FAILED if has_failed else PreviewStatus.READY, c.now
    preview.changes, preview.files = c.keep(ending.changes.model_dump()), c.keep(ending.files)
    preview.hash = hash_of(preview, steps_of(preview))
    preview.save()
    Version.objects.filter(pk=preview.version_id).update(blocked=ending.blocked, groups=ending.groups)
    cause = failure_in(preview) if has_failed else None
    c.record(
        EventKind.PREVIEW_FAILED if has_failed else EventKind.PREVIEW_READY,
        preview.named | {"preview_hash": preview.hash},
        {"changes": preview.changes, "files": preview.files, "error": cause and cause.detail},
    )
    c.run.crashes = 0
    return cause


def end_preview(c: Change, ending: Ending, *, has_failed: bool) -> None:
    """End the run's own preview. Its plan then goes to review, or back to the planner."""
    run, preview = c.run, c.run.preview
    assert preview is not None
    cause = record_end(c, preview, ending, has_failed=has_failed)
    if cause and _may_mend(run, preview.version):
        c.move(RunStatus.PLANNING)
        c.record(EventKind.RUN_REPLANNING, {"trigger": cause.trigger, "steps": cause.steps}, {"error": cause.detail})
        c.wake()
    elif run.status == RunStatus.PLANNING:
        to_review(c)


def _may_mend(run: Run, version: Version) -> bool:
    """Only a model's own plan is rewritten unasked, and never one that somebody has approved."""
    policy_file = projects.policy_file(run.project)
    return (
        version.origin in (Origin.PLANNER, Origin.REVISION, Origin.REPLAN)
        and version.planner not in ("", Version.OFFLINE)
        and run.mends < policy_file.policy.max_replans
        and not (run.is_over_budget or policy_file.error or version.approvals.exists())
    )
