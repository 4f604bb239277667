from ninja import Query, Status
from pydantic import BaseModel

from runs import installation
from runs.actions import decisions, review, steering, submitting
from runs.api.base import ApiRequest, api
from runs.api.schemas import (
    Approving,
    Comment,
    Edit,
    EventList,
    EventOut,
    Holding,
    Problem,
    RunFilters,
    RunList,
    RunOut,
    Steering,
    StepDecision,
    Submission,
    ThoughtList,
    Verdict,
)
from runs.errors import NotFound
from runs.queries.events import entries, events_of
from runs.queries.lists import find_runs
from runs.queries.runs import RunState, get_run, with_details
from runs.queries.searches import Search, searches_of

_Answers = dict[int | frozenset[int], type[BaseModel]]
_PROBLEMS: _Answers = {frozenset({401, 403, 404, 409, 413, 422, 507}): Problem}
_RUN: _Answers = {200: RunOut, **_PROBLEMS}


def _run(request: ApiRequest, run_id: int) -> RunOut:
    return RunOut.of(RunState(get_run(request.auth.user, run_id)))


@api.post("/runs", response={201: RunOut, **_PROBLEMS})
def submit(request: ApiRequest, body: Submission) -> Status[RunOut]:
    """Submit a task, with or without a plan. An `Idempotency-Key` header makes it safe to send again."""
    key = request.headers.get("Idempotency-Key")
    run = submitting.submit(request.auth, body.task, body.plan, execute=body.execute, key=key, mode=body.mode)
    return Status(201, _run(request, run.pk))


@api.get("/runs", response={200: RunList, **_PROBLEMS})
def list_runs(request: ApiRequest, filters: Query[RunFilters]) -> RunList:
    """Newest first."""
    runs, scope = find_runs(request.auth.user, filters.status or "", filters.requester), installation.scope()
    page = with_details(runs)[filters.offset : filters.offset + filters.limit]
    return RunList(items=[RunOut.of(RunState(run, scope)) for run in page], count=runs.count())


@api.get("/runs/{int:run_id}", response=_RUN)
def read_run(request: ApiRequest, run_id: int) -> RunOut:
    return _run(request, run_id)


@api.put("/runs/{int:run_id}/plan", response=_RUN)
def edit_plan(request: ApiRequest, run_id: int, body: Edit) -> RunOut:
    """Save a new version. `version` is the one that was edited."""
    review.edit_plan(request.auth, run_id, body.version, body.plan)
    return _run(request, run_id)


@api.post("/runs/{int:run_id}/approve", response=_RUN)
def approve(request: ApiRequest, run_id: int, body: Approving) -> RunOut:
    review.approve(request.auth, run_id, body.version, body.comment or "", body.override)
    return _run(request, run_id)


@api.post("/runs/{int:run_id}/reject", response=_RUN)
def reject(request: ApiRequest, run_id: int, body: Verdict) -> RunOut:
    review.reject(request.auth, run_id, body.version, body.comment or "")
    return _run(request, run_id)


@api.post("/runs/{int:run_id}/revise", response=_RUN)
def revise(request: ApiRequest, run_id: int, body: Verdict) -> RunOut:
    """Ask the planner for a revision. The comment says what to change."""
    review.revise(request.auth, run_id, body.version, body.comment or "")
    return _run(request, run_id)


@api.post("/runs/{int:run_id}/pause", response=_RUN)
def pause(request: ApiRequest, run_id: int, body: Comment = Comment()) -> RunOut:  # noqa: B008
    """No more steps start. Once none is under way the run is `waiting`, and its remaining steps can be edited."""
    decisions.pause(request.auth, run_id, body.comment or "")
    return _run(request, run_id)


@api.post("/runs/{int:run_id}/resume", response=_RUN)
def resume(request: ApiRequest, run_id: int, body: Comment = Comment()) -> RunOut:  # noqa: B008
    decisions.resume(request.auth, run_id, body.comment or "")
    return _run(request, run_id)


@api.post("/runs/{int:run_id}/cancel", response=_RUN)
def cancel(request: ApiRequest, run_id: int, body: Comment = Comment()) -> RunOut:  # noqa: B008
    decisions.cancel(request.auth, run_id, body.comment or "")
    return _run(request, run_id)


@api.post("/runs/{int:run_id}/steps/{int:step}/decision", response=_RUN)
def decide(request: ApiRequest, run_id: int, step: int, body: StepDecision) -> RunOut:
    """For a waiting step: confirm, skip or reject. For an unknown one: done, retry or skip."""
    decisions.decide(request.auth, run_id, step, body.attempt, body.decision, body.comment or "")
    return _run(request, run_id)


@api.get("/runs/{int:run_id}/events", response={200: EventList, **_PROBLEMS})
def list_events(request: ApiRequest, run_id: int, after: int = 0) -> EventList:
    events = events_of(get_run(request.auth.user, run_id)).filter(seq__gt=after)
    return EventList(items=[EventOut(**vars(entry)) for entry in entries(events)])


_THOUGHTS = {200: ThoughtList, **_PROBLEMS}


@api.get("/runs/{int:run_id}/steps/{int:step}/thoughts", response=_THOUGHTS)
def list_thoughts(request: ApiRequest, run_id: int, step: int) -> ThoughtList:
    run = get_run(request.auth.user, run_id)
    searches = searches_of(run)
    if step not in searches and step not in run.plan.by_id:
        raise NotFound("not_found", f"Run {run_id} has no step {step}.")
    search = searches.get(step, Search())
    return ThoughtList(items=search.as_shown(), held=search.is_held, each_level=search.holds_each_level)


@api.post("/runs/{int:run_id}/steps/{int:step}/thoughts/{int:thought}", response=_THOUGHTS)
def steer(request: ApiRequest, run_id: int, step: int, thought: int, body: Steering) -> ThoughtList:
    """Prune, revive, pin or accept a thought, or add one after it. The search takes it up at the end of its level."""
    steering.steer(request.auth, run_id, step, thought, body.action, body.text)
    return list_thoughts(request, run_id, step)


@api.post("/runs/{int:run_id}/steps/{int:step}/hold", response=_THOUGHTS)
def hold(request: ApiRequest, run_id: int, step: int, body: Holding) -> ThoughtList:
    """Hold a search or let it go on, and choose whether it holds after each level."""
    steering.hold(request.auth, run_id, step, held=body.held, each_level=body.each_level)
    return list_thoughts(request, run_id, step)


@api.post("/runs/{int:run_id}/steps/{int:step}/judge", response=_RUN)
def try_judge(request: ApiRequest, run_id: int, step: int, body: Verdict) -> RunOut:
    """Test a search's judge on its `examples`. The run comes back to review with a `judge.tested` event."""
    steering.try_judge(request.auth, run_id, body.version, step)
    return _run(request, run_id)
