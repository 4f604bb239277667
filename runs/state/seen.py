"""What a page needs in order to tell which version its person has seen. The rule itself is in static/seen.js.

A *request* is the event that set the planner or the run to work: a submitted task, a request for a revision or a
preview, or the start of an approved version. The version that the system then makes, if it makes one, is that request's
*answer*, and so are the planner's mends of that version.
"""

from runs.engine.plans.diff import PlanDiff, diff_plans
from runs.engine.plans.schema import Plan
from runs.engine.values import JsonObject
from runs.models import Event, EventKind, Origin, Run, RunStatus, User
from runs.models.payloads import PreviewRequestData, VersionData
from runs.state.events import events_of
from runs.state.history import cause_of


def _last_request(run: Run) -> Event | None:
    kinds = (EventKind.RUN_SUBMITTED, EventKind.REVISION_REQUESTED, EventKind.PREVIEW_REQUESTED, EventKind.RUN_STARTED)
    # Starting a run that has no plan yet only lets its submission go ahead.
    return next((event for event in events_of(run, *kinds).reverse() if not _is_start(event)), None)


def _is_start(request: Event) -> bool:
    return request.kind == EventKind.PREVIEW_REQUESTED and request.payload(PreviewRequestData).version is None


def _version_of(request: Event) -> int:
    return 0 if request.kind == EventKind.RUN_SUBMITTED else request.payload(VersionData).version


def standing(run: Run) -> JsonObject:
    """The newest version's number, with the last request: as `answers` if that version answers it, and as `awaits` if
    an answer may still come.
    """
    version, request = run.version, _last_request(run)
    number = version.number if version else 0
    if request is None:
        return {"version": number}
    later = run.versions.filter(number__gt=_version_of(request)).order_by("number")
    origins = list(later.values_list("origin", flat=True))
    is_answer = (
        bool(origins) and origins[0] not in (Origin.HUMAN, Origin.CHOICE) and set(origins[1:]) <= {Origin.REPLAN}
    )
    is_at_work = run.is_previewing or run.status != RunStatus.REVIEW
    may_come = (run.is_previewing or run.status == RunStatus.PLANNING) if is_answer else is_at_work and not origins
    return {
        "version": number,
        "answers": request.seq if is_answer else None,
        "awaits": request.seq if may_come else None,
    }


def own_request(run: Run, user: User, version: int) -> int | None:
    """The last request, if this person made it about this version."""
    request = _last_request(run)
    return request.seq if request and (request.actor, _version_of(request)) == (user.username, version) else None


def changes_since(run: Run, number: int) -> tuple[str, PlanDiff]:
    """What someone who has seen this version has missed: why the run came back to review, and the plans' diff."""
    seen = run.versions.filter(number=number).first() if run.version and 0 < number < run.version.number else None
    missed = run.versions.filter(number__gt=seen.number).select_related("cause").order_by("number") if seen else ()
    reasons = [
        f"Version {version.number} was made because {cause.headline}."
        for version in missed
        if (cause := cause_of(version))
    ]
    return " ".join(reasons), diff_plans(seen.plan if seen else Plan(), run.plan)
