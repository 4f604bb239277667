import hashlib
import posixpath
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from django.utils import timezone

from runs import projects
from runs.access import Right, find_project, may_start_preview, require
from runs.actions.alternatives import Wanted
from runs.actions.change import Change, writing
from runs.actions.drafting import record_start
from runs.actions.guards import typed_text
from runs.actions.versions import CheckedPlan, add_version, preview_or_review, wait_for_start
from runs.audit.ledger import Person, new_content
from runs.engine.planners.modes import Mode, exploring
from runs.engine.text import repair
from runs.engine.tools.assemble import for_outside_agent
from runs.engine.values import Json, JsonObject, dumps
from runs.errors import Conflict, Refusal
from runs.masking import mask
from runs.models import Chain, EventKind, Origin, Project, Run, RunStatus, SavedVersion, User
from runs.models.payloads import SubmissionData
from runs.models.projects import stored_path
from runs.state.alternatives import check_command
from runs.state.events import events_of
from runs.state.limits import require_daily_budget, require_room_for_run
from runs.state.run_state import get_run
from runs.state.threads import summary_for_follow_up


@dataclass(frozen=True)
class Provenance:
    """The saved plan or the schedule that a run comes from."""

    data: JsonObject = field(default_factory=dict)  # how the run's first event names them
    saved_version: SavedVersion | None = None
    inputs: JsonObject | None = None
    has_standing_approval: bool = False  # whoever gave it has agreed to a preview, whoever starts the run
    on_created: Callable[[Change], None] = lambda c: None  # in the same transaction, so it can still prevent the run


def submit(
    person: Person,
    task: str,
    plan: Json = None,
    *,
    project: Project | None = None,
    execute: bool = True,
    external: bool = False,
    folder: str | None = None,
    key: str | None = None,
    mode: Mode = Mode.PLAN,
    copy_of: int | None = None,
    preview: bool = False,
    reverts: Run | None = None,
    follows: int | None = None,
    alternatives: int | None = None,
    check: str | None = None,
    provenance: Provenance = Provenance(),
) -> Run:
    """Create a run. With no plan, the planner writes one. A key that was used before returns the earlier run.

    A revert or a follow-up stays in its run's project. Without a `project`, others go where `find_project` says.
    """
    followed = None if follows is None else get_run(person.user, follows)
    project = _project_for(person, project, reverts or followed)
    require(person.user, Right.SUBMIT, project)
    preview, execute = preview or mode is Mode.ALTERNATIVES, execute and not external
    if external and mode is not Mode.PLAN:
        raise Refusal("invalid_request", "An outside agent makes its own plan. Leave out `mode` or `external`.")
    if preview and not execute:
        raise Refusal("no_previews", "A plan that runs elsewhere cannot be previewed. Leave out `preview`.")
    policy = projects.policy_file(project).policy
    own_folder = None if folder is None else _agents_folder(folder, external=external)
    workspace = stored_path(own_folder or project.real_workspace)
    task = typed_text(task, "task", required=True)
    content = new_content(task)
    if followed:
        _require_can_follow(followed, mode)
    summary = summary_for_follow_up(followed) if followed and plan is None and not external else None
    if plan is None and mode is Mode.EXPLORE:
        plan = exploring(task)
    scope = projects.scope_to_revert(reverts) if reverts else projects.scope(project)
    scope = for_outside_agent(scope, own_folder) if external else scope
    wanted = Wanted.of(mode, alternatives, check, scope, has_plan=plan is not None)
    checked = None if plan is None else CheckedPlan.of(plan, scope.for_run(execute=execute))
    agent = person.user.agent_token
    key = f"{agent}\0{key}" if key and agent else key  # one agent must not be given another's run
    digest = hashlib.sha256(key.encode(errors="replace")).hexdigest() if key else None
    with writing():
        # One person's submissions take turns, so that they can neither share a key nor pass the limit together.
        User.objects.select_for_update(no_key=True).get(pk=person.user.pk)
        if digest and (earlier := person.user.runs.filter(idempotency_key=digest).first()):
            request = [
                content.value,
                checked and checked.plan.hash,
                execute,
                external,
                workspace if own_folder else None,
                preview,
                wanted.count,
                wanted.check,
                follows,
                project.pk,
            ]
            if _request_of(earlier) != dumps(request):
                raise Conflict("key_reused", f"This Idempotency-Key was used for run {earlier.pk}, with another body.")
            return earlier
        require_room_for_run(person.user)
        if (checked is None and not external) or (checked and execute and checked.uses_model):
            require_daily_budget()
        now = timezone.now()
        run = Run(
            project=project,
            stored_workspace=workspace,
            requester=person.user,
            task=content,
            execute=execute,
            is_external=external,
            has_own_folder=own_folder is not None,
            agent_token=agent,
            reverts=reverts,
            saved_version=provenance.saved_version,
            follows_id=follows,
            thread_id=(followed.thread_id or followed.pk) if followed else None,
            wants_preview=preview and policy.preview != "off",
            wanted_plans=wanted.count,
            idempotency_key=digest,
            created_at=now,
            status=RunStatus.PLANNING,
            status_since=now,
        )
        run.save()
        change = Change(run, Chain.objects.create(name=f"run-{run.pk}", run=run), person)
        place = {"project": {"name": project.name, "workspace": repair(str(run.workspace))}}
        origin = {"reverts": reverts.pk} if reverts else {"copy_of": copy_of} if copy_of else {}
        origin |= {"follows": followed.pk} if followed else {}
        asked = {"execute": execute, "mode": mode} | ({"preview": True} if preview else {})
        asked |= {"alternatives": wanted.count} if wanted.count > 1 else {}
        asked |= ({"external": True} if external else {}) | ({"agent_token": agent} if agent else {})
        change.record(
            EventKind.RUN_SUBMITTED,
            asked | place | origin | provenance.data,
            {"earlier": summary},
            task=content,
            check=wanted.check or None,
            inputs=provenance.inputs,
        )
        if run.wants_preview and (provenance.has_standing_approval or may_start_preview(person.user, run, policy)):
            record_start(change)
        if checked:
            add_version(change, checked, Origin.HUMAN)
            preview_or_review(change)
        elif external:
            change.move(RunStatus.RUNNING)
        elif run.wants_preview and not run.may_look:
            wait_for_start(change)
        else:
            change.wake()
        provenance.on_created(change)
        change.seal()
    return run


def _project_for(person: Person, named: Project | None, earlier: Run | None) -> Project:
    if earlier and named and earlier.project != named:
        raise Refusal(
            "other_project", f"Run {earlier.pk} is in the project {earlier.project.name}. Leave out `project`."
        )
    return named or (earlier.project if earlier else find_project(person.user, None))


def _agents_folder(folder: str, *, external: bool) -> Path:
    if not external:
        raise Refusal("invalid_request", "Only an outside agent has a folder of its own. Add `external: true`.")
    if not (folder.startswith("/") and len(folder) <= 4096 and repair(mask(folder)) == folder and "\0" not in folder):
        raise Refusal("invalid_request", "`folder` must be an absolute path, such as /home/me/project.")
    return Path("/", posixpath.normpath(folder).lstrip("/"))


def _require_can_follow(run: Run, mode: Mode) -> None:
    if not run.has_ended:
        raise Conflict("wrong_state", f"Run {run.pk} has not ended, so it cannot be followed up yet.")
    if mode is Mode.EXPLORE:
        raise Refusal("invalid_request", "Only the planner is told of an earlier run. Leave out `mode` or `follows`.")


def _request_of(run: Run) -> str:
    given = run.versions.filter(number=1, origin=Origin.HUMAN).first()
    preview = events_of(run)[0].payload(SubmissionData).preview
    return dumps(
        [
            run.task.value,
            given and given.plan_hash,
            run.execute,
            run.is_external,
            run.stored_workspace if run.has_own_folder else None,
            preview,
            run.wanted_plans,
            check_command(run),
            run.follows_id,
            run.project_id,
        ]
    )
