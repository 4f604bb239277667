"""The API's calls for schedules."""

from ninja import Status

from runs.access import find_project
from runs.actions import cron_schedules
from runs.api.base import ApiRequest, api
from runs.api.recurring_schemas import ScheduleEdit, ScheduleList, ScheduleOut, ScheduleSummary, Scheduling
from runs.api.schemas import PROBLEMS, Answers
from runs.errors import Refusal
from runs.models.recurring import Work
from runs.state.cron_schedules import get_schedule, schedules_of
from runs.state.saved_plans import get_saved_plan

_TAGS = ["Schedules"]
_ONE = "/schedules/{int:schedule_id}"
_ANSWERS: Answers = {200: ScheduleOut, **PROBLEMS}


@api.post("/schedules", response={201: ScheduleOut, **PROBLEMS}, summary="Add a schedule", tags=_TAGS)
def add_schedule(request: ApiRequest, body: Scheduling) -> Status[ScheduleOut]:
    """Each time submits the saved plan or the task in your name, unless the last run is still open."""
    if body.saved_plan is not None and body.project:
        raise Refusal("invalid_request", "A saved plan is scheduled in its own project. Leave out `project`.")
    user, work = request.auth.user, Work(inputs=body.inputs, task=body.task)
    place = find_project(user, body.project) if body.saved_plan is None else get_saved_plan(user, body.saved_plan)
    return Status(201, ScheduleOut.of(cron_schedules.add_schedule(request.auth, place, work, body.cron, body.zone)))


@api.get("/schedules", response={200: ScheduleList, **PROBLEMS}, summary="List schedules", tags=_TAGS)
def list_schedules(request: ApiRequest) -> ScheduleList:
    return ScheduleList(items=list(map(ScheduleSummary.of, schedules_of(request.auth.user))))


@api.get(_ONE, response=_ANSWERS, summary="Read a schedule and its times", tags=_TAGS)
def read_schedule_times(request: ApiRequest, schedule_id: int) -> ScheduleOut:
    return ScheduleOut.of(get_schedule(request.auth.user, schedule_id))


@api.put(_ONE, response=_ANSWERS, summary="Edit a schedule", tags=_TAGS)
def edit_schedule(request: ApiRequest, schedule_id: int, body: ScheduleEdit) -> ScheduleOut:
    """You become its owner."""
    work = Work(inputs=body.inputs, task=body.task)
    cron_schedules.edit_schedule(request.auth, schedule_id, work, body.cron, body.zone)
    return read_schedule_times(request, schedule_id)


@api.post(f"{_ONE}/pause", response=_ANSWERS, summary="Pause a schedule", tags=_TAGS)
def pause_schedule(request: ApiRequest, schedule_id: int) -> ScheduleOut:
    cron_schedules.pause_schedule(request.auth, schedule_id)
    return read_schedule_times(request, schedule_id)


@api.post(f"{_ONE}/resume", response=_ANSWERS, summary="Resume a schedule", tags=_TAGS)
def resume_schedule(request: ApiRequest, schedule_id: int) -> ScheduleOut:
    cron_schedules.resume_schedule(request.auth, schedule_id)
    return read_schedule_times(request, schedule_id)


@api.delete(_ONE, response={204: None, **PROBLEMS}, summary="Remove a schedule", tags=_TAGS)
def remove_schedule(request: ApiRequest, schedule_id: int) -> Status[None]:
    cron_schedules.remove_schedule(request.auth, schedule_id)
    return Status(204, None)
