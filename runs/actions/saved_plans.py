"""Saving, editing, removing and starting saved plans."""

from collections.abc import Mapping, Sequence
from datetime import date

from runs import projects
from runs.access import Right, require, require_change, require_saving
from runs.actions.change import Change, system_change
from runs.actions.guards import typed_text
from runs.actions.standing_approvals import record_revocation
from runs.actions.standing_runs import note_if_not_previewed
from runs.actions.submitting import Provenance, submit
from runs.audit.ledger import Ledger, Person
from runs.engine.saved.document import Document, read_document
from runs.engine.saved.filling import check_places
from runs.engine.saved.inputs import Input
from runs.engine.saved.lifting import with_inputs
from runs.engine.values import Json, counted
from runs.errors import Conflict
from runs.models import EventKind, Project, Run, SavedPlan, SavedVersion, StandingApproval
from runs.state.copies import plan_to_repeat
from runs.state.run_state import RunState, get_run
from runs.state.saved_plans import (
    filled_version,
    get_saved_plan,
    refusing_faults,
    require_no_secret,
    require_version_seen,
)
from runs.state.standing_approvals import given_for, today, why_void


def save_plan(person: Person, project: Project, source: Json, *, from_run: int | None = None) -> SavedPlan:
    """Add a saved plan. `source` is a file's bytes, its text, or data that is already parsed."""
    require_saving(person.user, project)
    document = _checked(source, project)
    with system_change(person) as ledger:
        _require_free_name(document.name, project)
        saved = SavedPlan(project=project, owner=person.user, newest=0)
        _add_version(ledger, person, saved, document, from_run)
    return saved


def run_to_save(person: Person, run_id: int) -> RunState:
    """The run, if this person may save its plan."""
    state = RunState(get_run(person.user, run_id))
    require_saving(person.user, state.run.project)
    if not state.can_be_saved:
        raise Conflict("wrong_state", f"Run {run_id} has no whole plan that could run here again, so none was saved.")
    return state


def save_from_run(person: Person, run_id: int, name: str, inputs: Sequence[Input] = ()) -> SavedPlan:
    """Save a run's plan. Each input takes the place of its default, wherever that stands in the plan."""
    state = run_to_save(person, run_id)
    with refusing_faults():
        lifted = with_inputs(state.run.task.value, plan_to_repeat(state), inputs)
    source = {"name": name, "inputs": [each.model_dump() for each in inputs]} | lifted
    return save_plan(person, state.run.project, source, from_run=run_id)


def edit_saved_plan(person: Person, plan_id: int, seen: int, source: Json) -> None:
    """Save a new version, unless nothing has changed. No standing approval carries over to it."""
    saved = get_saved_plan(person.user, plan_id)
    require_change(person.user, saved)
    document = _checked(source, saved.project)
    with system_change(person) as ledger:
        saved = get_saved_plan(person.user, plan_id)
        require_version_seen(saved, seen, "saved")
        if document.hash != saved.version.document.hash:
            _require_free_name(document.name, saved.project, saved)
            _add_version(ledger, person, saved, document)


def _checked(source: Json, project: Project) -> Document:
    with refusing_faults():
        document = read_document(source)
        check_places(document, projects.scope(project))
    typed_text(document.task, "task")
    require_no_secret(document.data(), "The plan")
    return document


def _require_free_name(name: str, project: Project, own: SavedPlan | None = None) -> None:
    others = project.saved_plans.filter(is_removed=False).select_related("name")
    if any(each != own and each.name.value.casefold() == name.casefold() for each in others):
        raise Conflict("name_taken", f"There is already a saved plan `{name}`. Choose another name, or edit that one.")


def _add_version(
    ledger: Ledger, person: Person, saved: SavedPlan, document: Document, from_run: int | None = None
) -> None:
    saved.name, saved.newest = ledger.keep(document.name), saved.newest + 1
    saved.save()
    source = ledger.keep(document.data())
    SavedVersion.objects.create(
        saved_plan=saved, number=saved.newest, source=source, author=person.user, created_at=ledger.now
    )
    data = {"version": saved.newest, "document_hash": document.hash, "from_run": from_run}
    ledger.record(EventKind.SAVED_PLAN_SAVED, saved.named | data, title=saved.name, document=source)


def remove_saved_plan(person: Person, plan_id: int) -> None:
    """Its standing approvals are revoked with it. Its runs, and its versions in the record, stay."""
    with system_change(person) as ledger:
        saved = get_saved_plan(person.user, plan_id)
        require_change(person.user, saved)
        if count := saved.schedules.filter(is_removed=False).count():
            raise Conflict("has_schedules", f"This plan has {counted(count, 'schedule')}. Remove what starts it first.")
        for approval in StandingApproval.objects.filter(version__saved_plan=saved, is_revoked=False).order_by("pk"):
            record_revocation(ledger, approval)
        saved.is_removed = True
        saved.save(update_fields=["is_removed"])
        ledger.record(EventKind.SAVED_PLAN_REMOVED, saved.named, title=saved.name)


def start_saved_plan(
    person: Person, plan_id: int, inputs: Mapping[str, Json], seen: int | None = None, key: str | None = None
) -> Run:
    """Submit the newest version with these inputs. No planner is asked, and it is previewed and reviewed as usual."""
    saved = get_saved_plan(person.user, plan_id)
    require(person.user, Right.SUBMIT, saved.project)
    require_version_seen(saved, seen, "started")
    return submit_saved(person, saved, inputs, today(), Provenance(), key)


def submit_saved(
    person: Person, saved: SavedPlan, inputs: Mapping[str, Json], day: date, base: Provenance, key: str | None = None
) -> Run:
    """`day` is what the value `today` means. `base` is a schedule's provenance, or an empty one."""
    values, filled = filled_version(saved.version, inputs, day)
    approvals = given_for(saved, values)

    def on_created(c: Change) -> None:
        base.on_created(c)
        note_if_not_previewed(c, approvals)

    provenance = Provenance(
        base.data | {"saved": {"plan": saved.pk, "version": saved.newest, "day": day.isoformat()}},
        saved.version,
        values,
        has_standing_approval=any(why_void(each) is None for each in approvals),
        on_created=on_created,
    )
    return submit(person, filled.task, filled.plan, project=saved.project, preview=True, key=key, provenance=provenance)
