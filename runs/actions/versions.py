"""Making a version of a run's plan."""

from dataclasses import dataclass
from datetime import timedelta

from runs import errors, installation
from runs.actions.change import Change
from runs.engine.checks.calls import Call
from runs.engine.checks.findings import Finding
from runs.engine.checks.plan import check_plan
from runs.engine.plans import syntax
from runs.engine.plans.diff import diff_plans
from runs.engine.plans.reader import read_plan
from runs.engine.plans.schema import Plan
from runs.engine.toolkit.paths import Access
from runs.engine.values import Json, storable
from runs.models import Kind, Origin, RunStatus, Version


@dataclass(frozen=True)
class Draft:
    """A plan that is read and checked. That touches the disk, so it is done before the run is locked."""

    plan: Plan
    findings: list[Finding]
    files: dict[str, str]

    @classmethod
    def of(cls, source: Json) -> "Draft":
        try:
            # Masked first, so that the hash is that of the plan which is stored.
            plan = read_plan(storable(read_plan(source).data(), installation.mask))
        except syntax.TooLarge as error:
            raise errors.TooLarge("plan_too_large", str(error)) from None
        except syntax.Unreadable as error:
            raise errors.Refusal("unreadable_plan", str(error)) from None
        scope = installation.scope()
        calls = (Call.planned(step, scope) for step in plan.steps if step.tool in scope.catalog)
        paths = {path for call in calls for path in call.files(Access.READ, Access.WRITE)}
        return cls(
            plan, check_plan(plan, scope).findings, {path: scope.workspace.state(path) for path in sorted(paths)}
        )


def add_version(change: Change, draft: Draft, origin: Origin, planner: str = "") -> None:
    run, previous = change.run, change.run.version
    run.version = version = Version.objects.create(
        run=run,
        number=previous.number + 1 if previous else 1,
        source=change.keep(draft.plan.data()),
        plan_hash=draft.plan.hash,
        origin=origin,
        author=change.actor.user,
        planner=planner,
        findings=change.keep([finding.model_dump() for finding in draft.findings]),
        blocked=len({finding.step for finding in draft.findings if finding.blocks}),
        files=change.keep(draft.files),
        created_at=change.now,
    )
    change.record(
        Kind.PLAN_EDITED if previous and origin is Origin.HUMAN else Kind.PLAN_PROPOSED,
        {"version": version.number, "origin": origin, "planner": planner or None, "plan_hash": version.plan_hash},
        plan=version.source,
        findings=version.findings,
        files=version.files,
        diff=diff_plans(previous.plan, draft.plan).model_dump() if previous else None,
    )


def to_review(change: Change) -> None:
    change.move(RunStatus.REVIEW)
    change.run.expires_at = change.now + timedelta(hours=installation.policy_file().policy.review_expires_hours)
