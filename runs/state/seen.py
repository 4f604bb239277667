"""What a page needs in order to tell which version its person has seen. The rule itself is in static/seen.js.

A *request* is the event that set the planner or the run to work: a submitted task, a request for a revision, or the
start of an approved version. The version that the system then makes, if it makes one, is that request's *answer*.
"""

from runs.engine.plans.diff import PlanDiff, diff_plans
from runs.engine.plans.schema import Plan
from runs.engine.values import JsonObject
from runs.models import Event, EventKind, Origin, Run, User
from runs.models.payloads import VersionData
from runs.state.events import events_of
from runs.state.history import cause_of


def _last_request(run: Run) -> Event | None:
    return events_of(run, EventKind.RUN_SUBMITTED, EventKind.REVISION_REQUESTED, EventKind.RUN_STARTED).last()


def _version_of(request: Event) -> int:
    return 0 if request.kind == EventKind.RUN_SUBMITTED else request.payload(VersionData).version


def standing(run: Run) -> JsonObject:
    """The newest version's number, with the last request: as `answers` if that version answers it, or `awaits`."""
    version, request = run.version, _last_request(run)
    number = version.number if version else 0
    if request is None:
        return {"version": number}
    if version and version.origin != Origin.HUMAN and number == _version_of(request) + 1:
        return {"version": number, "answers": request.seq}
    return {"version": number, "awaits": request.seq if number == _version_of(request) else None}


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
