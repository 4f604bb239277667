"""What the calls for saved plans, schedules and standing approvals take and give."""

from datetime import date
from typing import Self

from pydantic import BaseModel, Field

from runs.api.schemas import Body, Moment, Number, PlanSource, VersionSeen
from runs.engine.saved.inputs import Input
from runs.engine.values import JsonObject
from runs.models import Firing, SavedPlan, SavedVersion, Schedule, StandingApproval
from runs.state.cron_schedules import latest_firings, next_times
from runs.state.standing_approvals import why_void

_PROJECT = "A project's name. By default the default project, or your only one."
_INPUTS = "A value for each input that has no default. A date may be `today` or `yesterday`."


class _Document(Body):
    name: str = Field(examples=["Weekly report"])
    task: str = Field("", description="The task of each run. It may use inputs. By default the name.")
    inputs: list[Input] = []


class Saving(_Document):
    plan: PlanSource = None
    run: Number | None = Field(
        None,
        description="In place of `plan`, `task` and `project`: take those of this run. Each input then replaces its "
        "`default`, wherever that stands.",
    )
    project: str | None = Field(None, description=_PROJECT)


class SavedEdit(_Document):
    plan: PlanSource
    version: VersionSeen


class Starting(Body):
    inputs: JsonObject = Field({}, description=_INPUTS, examples=[{"topic": "Sales"}])
    version: Number | None = Field(None, description="If you give it and there is a newer one, nothing is done.")


class SavedPlanSummary(BaseModel):
    id: int
    project: str
    name: str
    owner: str
    newest_version: int

    @classmethod
    def of(cls, saved: SavedPlan) -> Self:
        return cls(**_summary(saved))


def _summary(saved: SavedPlan) -> JsonObject:
    named = {"id": saved.pk, "project": saved.project.name, "name": saved.name.value}
    return named | {"owner": saved.owner.username, "newest_version": saved.newest}


class SavedPlanOut(SavedPlanSummary):
    version: int
    author: str
    created_at: Moment
    task: str
    inputs: list[Input]
    plan: JsonObject

    @classmethod
    def at(cls, version: SavedVersion) -> Self:
        made = {"version": version.number, "author": version.author.username, "created_at": version.created_at}
        return cls(**_summary(version.saved_plan) | version.document.data() | made)


class SavedPlanList(BaseModel):
    items: list[SavedPlanSummary]


class ScheduleEdit(Body):
    cron: str = Field(description="Five fields: minute, hour, day, month and weekday.", examples=["0 9 * * MON"])
    zone: str = Field(description="The name of a time zone.", examples=["Europe/Berlin"])
    inputs: JsonObject = Field({}, description=f"For a saved plan. {_INPUTS}")
    task: str = Field("", description="Without a saved plan: the task that is planned each time.")


class Scheduling(ScheduleEdit):
    saved_plan: Number | None = Field(None, description="Each time starts its newest version.")
    project: str | None = Field(None, description=f"For a task. {_PROJECT}")


class FiringOut(BaseModel):
    due_at: Moment
    count: int = Field(description="More than 1 for times missed in a row, of which `due_at` is the last.")
    run: int | None
    reason: str | None = Field(description="Why there is no run.")

    @classmethod
    def of(cls, firing: Firing) -> Self:
        reason = firing.reason.value if firing.reason else None
        return cls(due_at=firing.due_at, count=firing.count, run=firing.run_id, reason=reason)


class ScheduleSummary(BaseModel):
    id: int
    project: str
    owner: str = Field(description="Who last saved it. Its runs are theirs.")
    saved_plan: int | None
    inputs: JsonObject
    task: str
    cron: str
    zone: str
    paused: bool
    next_times: list[Moment]

    @classmethod
    def of(cls, schedule: Schedule) -> Self:
        return cls(
            id=schedule.pk,
            project=schedule.project.name,
            owner=schedule.owner.username,
            saved_plan=schedule.saved_plan_id,
            cron=schedule.cron,
            zone=schedule.zone,
            paused=schedule.is_paused,
            next_times=next_times(schedule),
            **schedule.work.model_dump(),
        )


class ScheduleOut(ScheduleSummary):
    past_times: list[FiringOut] = Field([], description="The latest 30, newest first.")

    @classmethod
    def of(cls, schedule: Schedule) -> Self:
        return super().of(schedule).model_copy(update={"past_times": list(map(FiringOut.of, latest_firings(schedule)))})


class ScheduleList(BaseModel):
    items: list[ScheduleSummary]


class StandingApproving(Body):
    version: VersionSeen
    inputs: JsonObject = Field({}, description=_INPUTS)
    until: date = Field(description="Its last day, in UTC. At most 366 days from today.", examples=["2030-12-31"])
    paths: list[str] = Field([], description="Gitignore patterns for the files that may change.")
    steps: list[Number] = Field([], description="The steps whose values from earlier steps need no confirmation.")


class StandingApprovalOut(BaseModel):
    id: int
    project: str
    saved_plan: int
    version: int
    by: str
    created_at: Moment
    inputs: JsonObject
    until: date
    paths: list[str]
    steps: list[int]
    void: str | None = Field(description="Why it no longer covers any run, if that is so.")

    @classmethod
    def of(cls, approval: StandingApproval) -> Self:
        return cls(
            id=approval.pk,
            project=approval.version.saved_plan.project.name,
            saved_plan=approval.version.saved_plan_id,
            version=approval.version.number,
            by=approval.user.username,
            created_at=approval.created_at,
            void=why_void(approval),
            **approval.terms.model_dump(include={"inputs", "until", "paths", "steps"}),
        )


class StandingApprovalList(BaseModel):
    items: list[StandingApprovalOut]
