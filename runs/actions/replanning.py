"""New versions for a run that had been approved: after a failure, or when its plan has gone stale."""

from dataclasses import dataclass, replace

from runs import projects
from runs.actions.change import Change
from runs.actions.planning import add_replan, fail_run
from runs.actions.versions import CheckedPlan, add_version, preview_or_review, set_running, withdraw_confirmations
from runs.engine.checks.planned import PlannedCall
from runs.engine.plans.status import StepStatus
from runs.engine.policy.schema import Effect
from runs.engine.toolkit.scope import Scope
from runs.models import Approval, Cause, EventKind, Origin, Run, RunStatus, Version
from runs.state.events import latest
from runs.state.history import RunHistory, diff_of
from runs.state.standing_approvals import has_run_unattended


@dataclass(frozen=True)
class Recheck:
    """A run's plan, checked again with the files as they are now. It is made before the run is locked."""

    checked: CheckedPlan
    cause: Cause

    @classmethod
    def of(cls, run: Run, scope: Scope, cause: Cause) -> "Recheck":
        run_history = RunHistory(run, scope)
        history = run_history.history(for_next_version=True)
        changed = {change.path for change in cause.files}
        files = {path: scope.workspace.state(path) if path in changed else was for path, was in history.files.items()}
        checked = CheckedPlan.of(run.plan.data(), run_history.scope, replace(history, files=files), run.plan)
        if scope.policy_file.error:  # it allows no file, so none was looked at
            checked = replace(checked, files=run_history.baseline)
        return cls(checked, cause)


def failure_of(run: Run) -> Cause | None:
    """Why the plan as it stands cannot go on, if a step in it has failed."""
    rows = run.steps.filter(status=StepStatus.FAILED).select_related("error").order_by("finished_at", "number")
    failed = [row for row in rows if row.number in run.plan.by_id]
    if not failed:
        return None
    return Cause(
        trigger="unmet" if all(row.output_id and run.plan.by_id[row.number].expect for row in failed) else "failed",
        steps=tuple(row.number for row in failed),
        detail=" ".join(f"Step {row.number} failed. {row.error.value if row.error else ''}" for row in failed),
    )


def after_failure(c: Change, cause: Cause, recheck: Recheck | None) -> None:
    """`recheck` is needed only if the policy cannot be read."""
    policy_file = projects.policy_file(c.run.project)
    most = policy_file.policy.max_replans
    if c.run.is_over_budget or c.run.reverts_id:  # a revert has no other plan
        fail_run(c, cause.detail)
    elif policy_file.error and recheck:
        back_to_review(c, recheck)
    elif policy_file.error:
        c.wake()  # it has broken only just now, so the next job checks the plan again
    elif c.run.replans >= most:
        fail_run(c, cause.detail + (f" The policy allows no more replans than {most} (max_replans)." if most else ""))
    else:
        withdraw_confirmations(c)
        c.run.crashes = 0  # crashes during execution do not count against the planner
        c.move(RunStatus.PLANNING)
        c.record(EventKind.RUN_REPLANNING, {"trigger": cause.trigger, "steps": cause.steps}, error=cause.detail)
        c.wake()


def put_off(c: Change, reason: str) -> None:
    """Pause a run whose replan cannot reach the model. The failed step stands, so resuming starts the replan again."""
    c.move(RunStatus.RUNNING)
    c.pause_for(f"{reason}\nResume the run to try again.")
    c.move(RunStatus.WAITING)
    c.record(EventKind.RUN_WAITING)


def replan(c: Change, checked: CheckedPlan, cause: Cause, planner: str, told: str | None) -> None:
    """Save a replan as a new version. `planner` is empty if there was no new plan, and failed steps were copied."""
    done = c.run.steps.filter(status__in=[StepStatus.SUCCEEDED, StepStatus.SKIPPED])
    finished = done.values_list("number", flat=True)
    c.run.replans += 1
    version = add_replan(c, checked, cause, planner, told, c.run.replans)
    # The first version after a restore is for a person, who is warned that the run may have gone on since.
    last = latest(c.run, EventKind.RUN_REPLANNING, EventKind.RUN_RESTORED)
    is_restored = last is not None and last.kind == EventKind.RUN_RESTORED
    if (
        planner not in ("", Version.OFFLINE)
        and not is_restored
        and not has_run_unattended(c.run)
        and _may_approve_by_policy(version, checked, set(finished))
    ):
        _approve_by_policy(c, version, checked.scope)
    else:
        preview_or_review(c)


def _may_approve_by_policy(version: Version, checked: CheckedPlan, finished: set[int]) -> bool:
    scope = checked.scope
    remaining = [step for step in checked.plan.steps if step.id not in finished]
    diff = diff_of(version)
    return (
        scope.policy.replans == "auto_if_read_only"
        # If the policy has changed while the planner was at work, the findings are out of date.
        and scope.policy_file.hash == projects.policy_file(version.its_run.project).hash
        and not any(scope.has_side_effect(step.tool) for step in remaining)
        and not any(call.uses_network for call in PlannedCall.all_planned(remaining, scope))
        # If an approved side effect were dropped, the run would end in a success that nobody agreed to.
        and not any(scope.has_side_effect(step.tool) for step in diff.steps if step.kind == "removed")
        and all(finding.effect in (Effect.WARN, Effect.CONFIRM) for finding in checked.findings)
        and not any(step.undoes for step in diff.steps)
    )


def _approve_by_policy(c: Change, version: Version, scope: Scope) -> None:
    policy = scope.policy_file
    Approval.objects.create(version=version, policy_hash=policy.hash, findings=version.findings, created_at=c.now)
    data = {"version": version.number, "plan_hash": version.plan_hash, "policy_hash": policy.hash}
    c.record(
        EventKind.PLAN_APPROVED,
        data | {"by_policy": scope.policy.replans},
        findings=version.findings,
        policy=policy.text,
    )
    set_running(c, version, scope)


def back_to_review(c: Change, recheck: Recheck) -> Version:
    """Put the same plan up for review, as a new version."""
    cause = recheck.cause
    version = add_version(c, recheck.checked, Origin.DRIFT, cause=cause, data={"trigger": cause.trigger})
    preview_or_review(c)
    return version
