import hashlib

from django.utils import timezone

from runs import projects
from runs.access import Right, require
from runs.actions.change import Change, writing
from runs.actions.guards import typed_text
from runs.actions.versions import CheckedPlan, add_version, to_review
from runs.audit.ledger import Person, new_content
from runs.engine.planners.modes import Mode, exploring
from runs.engine.text import repair
from runs.engine.values import Json, dumps
from runs.errors import Conflict
from runs.models import Chain, EventKind, Origin, Run, RunStatus, User
from runs.models.projects import stored_path
from runs.state.limits import require_daily_budget, require_room_for_run


def submit(
    person: Person,
    task: str,
    plan: Json = None,
    *,
    execute: bool = True,
    key: str | None = None,
    mode: Mode = Mode.PLAN,
    copy_of: int | None = None,
) -> Run:
    """Create a run. With no plan, the planner writes one. A key that was used before returns the earlier run."""
    require(person.user, Right.SUBMIT)
    project = projects.default_project()
    workspace = stored_path(project.real_workspace)
    task = typed_text(task, "task", required=True)
    content = new_content(task)
    if plan is None and mode is Mode.EXPLORE:
        plan = exploring(task)
    checked = None if plan is None else CheckedPlan.of(plan, projects.scope(project).for_run(execute=execute))
    digest = hashlib.sha256(key.encode(errors="replace")).hexdigest() if key else None
    with writing():
        # One person's submissions take turns, so that they can neither share a key nor pass the limit together.
        User.objects.select_for_update(no_key=True).get(pk=person.user.pk)
        if digest and (earlier := person.user.runs.filter(idempotency_key=digest).first()):
            if _request_of(earlier) != dumps([content.value, checked and checked.plan.hash, execute]):
                raise Conflict("key_reused", f"This Idempotency-Key was used for run {earlier.pk}, with another body.")
            return earlier
        require_room_for_run(person.user)
        if checked is None or (execute and checked.uses_model):
            require_daily_budget()
        now = timezone.now()
        run = Run(
            project=project,
            stored_workspace=workspace,
            requester=person.user,
            task=content,
            execute=execute,
            idempotency_key=digest,
            created_at=now,
            status=RunStatus.PLANNING,
            status_since=now,
        )
        run.save()
        change = Change(run, Chain.objects.create(name=f"run-{run.pk}", run=run), person)
        place = {"project": {"name": project.name, "workspace": repair(str(run.workspace))}}
        copied = {"copy_of": copy_of} if copy_of else {}
        change.record(EventKind.RUN_SUBMITTED, {"execute": execute, "mode": mode} | place | copied, task=content)
        if checked:
            add_version(change, checked, Origin.HUMAN)
            to_review(change)
        else:
            change.wake()
        change.seal()
    return run


def _request_of(run: Run) -> str:
    given = run.versions.filter(number=1, origin=Origin.HUMAN).first()
    return dumps([run.task.value, given and given.plan_hash, run.execute])
