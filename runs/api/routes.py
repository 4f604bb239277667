import datetime

from ninja import Query, Status
from ninja.params import functions as param

from runs.access import find_project
from runs.actions import decisions, previews, review, steering, submitting
from runs.api.base import ApiRequest, api
from runs.api.schemas import (
    PROBLEMS,
    Answers,
    Approving,
    Comment,
    Confirming,
    Edit,
    EventList,
    EventOut,
    Holding,
    Previewing,
    Problem,
    RunFilters,
    RunList,
    RunOut,
    RunSummary,
    Steering,
    StepDecision,
    Submission,
    ThoughtList,
    Verdict,
)
from runs.downloads import Download
from runs.errors import NotFound
from runs.state import timetables
from runs.state.events import entries, events_of
from runs.state.run_state import RunState, as_seen_by, get_run
from runs.state.searches import RecordedSearch, searches_of
from runs.web.presenters.lists import find_runs

_READ_PROBLEMS: Answers = {frozenset({401, 404, 422}): Problem}
_RUN: Answers = {200: RunOut, **PROBLEMS}
_LIMITED: Answers = {429: Problem}
IDEMPOTENCY_KEY = param.Header(
    None,
    alias="Idempotency-Key",
    description="Any text that is unique to this submission. Sent again with the same body, it gives the same run, "
    "so a request whose answer was lost is safe to repeat.",
)
_AFTER = param.Query(0, description="Only events with a higher `seq`.")


@api.post("/runs", response={201: RunOut, **PROBLEMS, **_LIMITED}, summary="Submit a task", tags=["Runs"])
def submit(request: ApiRequest, body: Submission, key: str | None = IDEMPOTENCY_KEY) -> Status[RunOut]:
    """With a plan, the run goes straight to `review`, even if the policy blocks it. Without one it is `planning`.

    With `preview` it is `planning` until its first preview has ended. If you may not start previews, someone else has
    to: until then a plan is under review without one, and a task with no plan is `waiting`.

    In place of a plan, the planner may ask a `question`, or end the run with the outcome `declined`.
    """
    options = body.model_dump(include={"execute", "external", "mode", "preview", "alternatives", "check", "follows"})
    project = find_project(request.auth.user, body.project) if body.project else None
    run = submitting.submit(request.auth, body.task, body.plan, project=project, key=key, folder=body.folder, **options)
    state = RunState(as_seen_by(request.auth.user, run), just_checked=not key)  # a key may give an earlier run
    return Status(201, RunOut.of(state))


@api.get("/runs", response={200: RunList, **_READ_PROBLEMS}, summary="List runs", tags=["Runs"])
def list_runs(request: ApiRequest, filters: Query[RunFilters]) -> RunList:
    """Newest first, and without results, outputs or changes. Read a run for those."""
    user = request.auth.user
    project = find_project(user, filters.project) if filters.project else None
    runs = find_runs(user, filters.status or "", filters.requester, filters.outcome or "", project)
    page = runs.with_details()[filters.offset : filters.offset + filters.limit]
    items = [RunSummary.of(RunState(as_seen_by(user, run), with_outputs=False)) for run in page]
    return RunList(items=items, count=runs.count())


@api.get("/runs/{int:run_id}", response={200: RunOut, **_READ_PROBLEMS}, summary="Read a run", tags=["Runs"])
def read_run(request: ApiRequest, run_id: int) -> RunOut:
    return RunOut.read_by(request.auth, run_id)


@api.put("/runs/{int:run_id}/plan", response=_RUN, summary="Edit the plan", tags=["Review"])
def edit_plan(request: ApiRequest, run_id: int, body: Edit) -> RunOut:
    """Saves a new version, which needs its own approval. The run must be under review or paused."""
    review.edit_plan(request.auth, run_id, body.version, body.plan)
    return RunOut.read_by(request.auth, run_id)


@api.post("/runs/{int:run_id}/preview", response=_RUN | _LIMITED, summary="Start a preview", tags=["Review"])
def preview(request: ApiRequest, run_id: int, body: Previewing = Previewing()) -> RunOut:  # noqa: B008
    """Try the plan on a draft of the workspace. The run stays in `review`, and a preview that still holds is kept.

    For a run that waits with no plan, this lets the planner look at files, and then previews its plan.
    """
    previews.request_preview(request.auth, run_id, body.version)
    return RunOut.read_by(request.auth, run_id)


@api.post("/runs/{int:run_id}/approve", response=_RUN, summary="Approve", tags=["Review"])
def approve(request: ApiRequest, run_id: int, body: Approving) -> RunOut:
    """With the approvals that the policy asks for, the run starts, or ends `approved` if it runs elsewhere."""
    review.approve(request.auth, run_id, body.version, body.comment or "", body.override, body.preview)
    return RunOut.read_by(request.auth, run_id)


@api.post("/runs/{int:run_id}/reject", response=_RUN, summary="Reject", tags=["Review"])
def reject(request: ApiRequest, run_id: int, body: Verdict) -> RunOut:
    review.reject(request.auth, run_id, body.version, body.comment or "")
    return RunOut.read_by(request.auth, run_id)


@api.post("/runs/{int:run_id}/revise", response=_RUN | _LIMITED, summary="Ask for a revision", tags=["Review"])
def revise(request: ApiRequest, run_id: int, body: Verdict) -> RunOut:
    """Ask the planner for a revision, under review or while the run is paused. The comment says what to change."""
    review.revise(request.auth, run_id, body.version, body.comment or "")
    return RunOut.read_by(request.auth, run_id)


@api.post("/runs/{int:run_id}/pause", response=_RUN, summary="Pause", tags=["A run under way"])
def pause(request: ApiRequest, run_id: int, body: Comment = Comment()) -> RunOut:  # noqa: B008
    """No more steps start. Once none is under way the run is `waiting`, and its remaining steps can be edited."""
    decisions.pause(request.auth, run_id, body.comment or "")
    return RunOut.read_by(request.auth, run_id)


@api.post("/runs/{int:run_id}/resume", response=_RUN, summary="Resume", tags=["A run under way"])
def resume(request: ApiRequest, run_id: int, body: Comment = Comment()) -> RunOut:  # noqa: B008
    decisions.resume(request.auth, run_id, body.comment or "")
    return RunOut.read_by(request.auth, run_id)


@api.post("/runs/{int:run_id}/cancel", response=_RUN, summary="Cancel", tags=["Runs"])
def cancel(request: ApiRequest, run_id: int, body: Comment = Comment()) -> RunOut:  # noqa: B008
    decisions.cancel(request.auth, run_id, body.comment or "")
    return RunOut.read_by(request.auth, run_id)


@api.post(
    "/runs/{int:run_id}/steps/{int:step}/decision", response=_RUN, summary="Decide on a step", tags=["A run under way"]
)
def decide(request: ApiRequest, run_id: int, step: int, body: StepDecision) -> RunOut:
    """Skipping a step skips all that depends on it. Skipping an item skips only that. Rejecting ends the run."""
    decisions.decide(request.auth, run_id, step, body.attempt, body.decision, body.comment or "", item=body.item)
    return RunOut.read_by(request.auth, run_id)


@api.post("/runs/{int:run_id}/confirm", response=_RUN, summary="Confirm several steps", tags=["A run under way"])
def confirm(request: ApiRequest, run_id: int, body: Confirming) -> RunOut:
    """All of them are confirmed, or none: the answer is 409 if one no longer waits, or has been asked again."""
    attempts = {each.step: each.attempt for each in body.steps}
    decisions.confirm_together(request.auth, run_id, attempts, body.comment or "")
    return RunOut.read_by(request.auth, run_id)


@api.get(
    "/runs/{int:run_id}/events", response={200: EventList, **_READ_PROBLEMS}, summary="List its events", tags=["Runs"]
)
def list_events(request: ApiRequest, run_id: int, after: int = _AFTER) -> EventList:
    events = events_of(get_run(request.auth.user, run_id)).filter(seq__gt=after)
    return EventList(items=[EventOut(**vars(entry)) for entry in entries(events, restricted=True)])


_THOUGHTS = {200: ThoughtList, **PROBLEMS}


@api.get(
    "/runs/{int:run_id}/steps/{int:step}/thoughts", response=_THOUGHTS, summary="List thoughts", tags=["Tree search"]
)
def list_thoughts(request: ApiRequest, run_id: int, step: int) -> ThoughtList:
    run = get_run(request.auth.user, run_id)
    searches = searches_of(run)
    if step not in searches and step not in run.plan.by_id:
        raise NotFound("not_found", f"Run {run_id} has no step {step}.")
    search = searches.get(step, RecordedSearch())
    return ThoughtList(items=search.as_shown(), held=search.is_held, each_level=search.holds_each_level)


@api.post(
    "/runs/{int:run_id}/steps/{int:step}/thoughts/{int:thought}",
    response=_THOUGHTS,
    summary="Steer a search",
    tags=["Tree search"],
)
def steer(request: ApiRequest, run_id: int, step: int, thought: int, body: Steering) -> ThoughtList:
    """Prune, revive, pin or accept a thought, or add one after it. What would have no effect is refused."""
    steering.steer(request.auth, run_id, step, thought, body.action, body.text)
    return list_thoughts(request, run_id, step)


@api.post("/runs/{int:run_id}/steps/{int:step}/hold", response=_THOUGHTS, summary="Hold a search", tags=["Tree search"])
def hold(request: ApiRequest, run_id: int, step: int, body: Holding) -> ThoughtList:
    """Hold a search or let it go on, and choose whether it holds after each level."""
    steering.hold(request.auth, run_id, step, held=body.held, each_level=body.each_level)
    return list_thoughts(request, run_id, step)


_DATES = param.Query([], description="Once for each day that has a meeting, unless the days' names tell their dates.")


@api.get(
    "/runs/{int:run_id}/steps/{int:step}/schedule.ics",
    response=_READ_PROBLEMS,
    openapi_extra={"responses": {200: {"description": "An iCalendar file", "content": {timetables.MEDIA_TYPE: {}}}}},
    summary="Download a schedule",
    tags=["Tree search"],
)
def read_schedule(request: ApiRequest, run_id: int, step: int, date: list[datetime.date] = _DATES) -> Download:
    """The meetings that a search has placed, in local time."""
    return timetables.download_ics(RunState(get_run(request.auth.user, run_id)), step, date)


@api.post(
    "/runs/{int:run_id}/steps/{int:step}/judge",
    response=_RUN | _LIMITED,
    summary="Test the judge",
    tags=["Tree search"],
)
def try_judge(request: ApiRequest, run_id: int, step: int, body: Verdict) -> RunOut:
    """Test a search's judge on its `examples`. The run comes back to review with a `judge.tested` event."""
    steering.try_judge(request.auth, run_id, body.version, step)
    return RunOut.read_by(request.auth, run_id)
