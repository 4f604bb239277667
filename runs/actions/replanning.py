"""New versions for a run that had been approved: after a failure, or when its plan has gone stale."""

from dataclasses import replace

from runs import projects
from runs.actions.change import Change
from runs.actions.planning import fail_run
from runs.actions.versions import CheckedPlan, add_version, set_running, to_review, withdraw_confirmations
from runs.engine.checks.planned import PlannedCall
from runs.engine.plans.diff import PlanDiff
from runs.engine.plans.status import StepStatus
from runs.engine.policy.schema import Effect
from runs.engine.toolkit.scope import Scope
from runs.models import Approval, Cause, EventKind, Origin, Run, RunStatus, Version
from runs.state.events import latest
from runs.state.history import RunHistory
from runs.state.usage import Spend


def failure_of(run: Run) -> Cause | None:
    """Why the plan as it stands cannot go on, if a step in it has failed."""
    rows = run.steps.filter(status=StepStatus.FAILED).select_related("error").order_by("finished_at", "number")
    failed = [row for row in rows if row.number in run.plan.by_id]
    if not failed:
        return None
    return Cause(
        trigger="unmet" if all(row.output_id for row in failed) else "failed",
        steps=tuple(row.number for row in failed),
        detail=" ".join(f"Step {row.number} failed. {row.error.value if row.error else ''}" for row in failed),
    )


def after_failure(c: Change, cause: Cause) -> None:
    policy_file = projects.policy_file(c.run.project)
    most = policy_file.policy.max_replans
    if c.run.is_over_budget:
        fail_run(c, cause.detail)
    elif policy_file.error:
        back_to_review(c, projects.scope_of(c.run), Cause(trigger="policy", detail=policy_file.error))
    elif c.run.replans >= most:
        fail_run(c, cause.detail + (f" The policy allows no more replans than {most} (max_replans)." if most else ""))
    else:
        withdraw_confirmations(c)
        c.run.crashes = 0  # the planner answers only for its own
        c.move(RunStatus.PLANNING)
        c.record(EventKind.RUN_REPLANNING, {"trigger": cause.trigger, "steps": cause.steps}, error=cause.detail)
        c.wake()


def replan(c: Change, draft: CheckedPlan, cause: Cause, planner: str, told: str | None) -> None:
    """`planner` is empty where the model gave no plan, and the failed steps were only copied."""
    began = latest(c.run, EventKind.RUN_REPLANNING)
    spend = Spend.of(c.run.calls.filter(step=None, started_at__gte=began.at if began else c.now))
    finished = c.run.steps.filter(status__in=[StepStatus.SUCCEEDED, StepStatus.SKIPPED]).order_by("number")
    c.run.replans += 1
    data = {
        "replan": c.run.replans,
        "trigger": cause.trigger,
        "failed": cause.steps,
        "finished": list(finished.values_list("number", flat=True)),
        "usage": spend.model_dump(),
    }
    content = {"error": cause.detail, "told": told, "explanation": draft.plan.explanation}
    version = add_version(c, draft, Origin.REPLAN, planner, cause, data, **content)
    to_review(c)
    scope = projects.scope_of(c.run)
    # The first version after a restore is for a person, who is warned that the run may have gone on since.
    last = latest(c.run, EventKind.RUN_REPLANNING, EventKind.RUN_RESTORED)
    is_restored = last is not None and last.kind == EventKind.RUN_RESTORED
    if (
        planner not in ("", Version.OFFLINE)
        and not is_restored
        and _may_go_on(version, RunHistory(c.run, scope), scope)
    ):
        _approve_by_policy(c, version, scope)


def _may_go_on(version: Version, past: RunHistory, scope: Scope) -> bool:
    finished = past.history().finished
    remaining = [step for step in version.plan.steps if step.id not in finished]
    diff = PlanDiff.model_validate(version.diff.value if version.diff else {})
    return (
        scope.policy.replans == "auto_if_read_only"
        and not any(scope.has_side_effect(step.tool) for step in remaining)
        and not any(call.uses_network for call in PlannedCall.all_planned(remaining, scope))
        # Giving up a change that was approved would end as a success that nobody agreed to.
        and not any(scope.has_side_effect(step.tool) for step in diff.steps if step.kind == "removed")
        and all(finding.effect in (Effect.WARN, Effect.CONFIRM) for finding in past.report.all)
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
    set_running(c, version)


def back_to_review(c: Change, scope: Scope, cause: Cause) -> Version:
    """The same plan, as a new version that sees the files as they are now."""
    past = RunHistory(c.run, scope)
    history = past.history(for_next_version=True)
    reported = {change.path for change in cause.files}
    files = {path: scope.workspace.state(path) if path in reported else state for path, state in history.files.items()}
    draft = CheckedPlan.of(c.run.plan.data(), past.scope, replace(history, files=files))
    if scope.policy_file.error:  # it allows no file, so none was looked at
        draft = replace(draft, files=past.baseline)
    version = add_version(c, draft, Origin.DRIFT, cause=cause, data={"trigger": cause.trigger})
    to_review(c)
    return version
