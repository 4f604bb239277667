"""What the API takes and gives."""

from datetime import datetime
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, PlainSerializer, StrictBool

from runs.actions.decisions import Decision
from runs.audit.ledger import timestamp
from runs.engine.checks.findings import Finding
from runs.engine.planners.modes import Mode
from runs.engine.plans.diff import PlanDiff
from runs.engine.plans.schema import Step
from runs.engine.schedule import StepStatus
from runs.engine.toolkit.thoughts import Action, Thought
from runs.engine.values import Json, JsonObject
from runs.models import RunStatus
from runs.queries.runs import RunState, value_of
from runs.queries.usage import Spend

Moment = Annotated[datetime, PlainSerializer(timestamp, return_type=str)]
Number = Annotated[int, Field(strict=True)]
PlanSource = Annotated[Any, Field(description="A plan as an object, a list of steps, or JSON or YAML text.")]


class _Body(BaseModel):
    # A misspelt `execute` must not mean "run it".
    model_config = ConfigDict(extra="forbid")


class Submission(_Body):
    task: str
    plan: PlanSource = None
    execute: StrictBool = True
    mode: Mode = Mode.PLAN


class Edit(_Body):
    version: Number
    plan: PlanSource


class Comment(_Body):
    comment: str | None = None


class Verdict(Comment):
    version: Number


class Approving(Verdict):
    override: str | None = Field(None, description="An admin's reason for allowing what the policy does not list.")


class StepDecision(Comment):
    attempt: Number
    decision: Decision


class Steering(_Body):
    action: Action
    text: str = Field("", description="For `add`: the thought that is to follow this one.")


class Holding(_Body):
    held: StrictBool | None = None
    each_level: StrictBool | None = None


class ThoughtList(BaseModel):
    items: list[Thought]
    held: bool
    each_level: bool


class RunFilters(BaseModel):
    status: RunStatus | None = None
    requester: str = ""
    limit: int = Field(50, ge=1, le=200)
    offset: int = Field(0, ge=0, le=2**31)


class StepOut(BaseModel):
    id: int
    description: str
    tool: str
    args: JsonObject
    depends_on: list[int]
    expect: JsonObject | None
    status: StepStatus
    attempt: int
    resolved_args: JsonObject | None = Field(description="The real values of this attempt: what a confirmation is for.")
    output: Json
    error: str | None
    started_at: Moment | None
    finished_at: Moment | None
    usage: Spend

    @classmethod
    def of(cls, step: Step, state: RunState) -> "StepOut":
        now = state.step(step.id)
        progress = {name: getattr(now, name) for name in _PROGRESS_FIELDS}
        extras = {"resolved_args": now.shown and now.shown.args, "usage": state.spend_of(step.id)}
        return cls.model_validate({"expect": None} | step.data() | progress | extras)


class RunOut(BaseModel):
    id: int
    task: str
    requester: str
    status: RunStatus
    version: int | None
    plan: JsonObject | None
    plan_hash: str | None
    steps: list[StepOut]
    replaced_steps: list[StepOut] = Field(description="Steps that ran and then left the plan in a replan.")
    findings: list[Finding]
    replans: int
    paused: bool
    usage: Spend
    result: Json
    error: str | None
    created_at: Moment

    @classmethod
    def of(cls, state: RunState) -> "RunOut":
        run, version = state.run, state.run.version
        return cls(
            id=run.pk,
            task=run.task.value,
            requester=run.requester.username,
            status=RunStatus(run.status),
            version=version.number if version else None,
            plan=state.plan.data() if version else None,
            plan_hash=version.plan_hash if version else None,
            steps=[StepOut.of(step, state) for step in state.plan.steps],
            replaced_steps=[StepOut.of(step, state) for step in state.replaced],
            findings=state.report.findings,
            replans=run.replans,
            paused=run.is_paused,
            usage=state.spend,
            result=state.result,
            error=value_of(run.error),
            created_at=run.created_at,
        )


_PROGRESS_FIELDS = ("status", "attempt", "output", "error", "started_at", "finished_at")


class RunList(BaseModel):
    items: list[RunOut]
    count: int


class EventOut(BaseModel):
    seq: int
    at: Moment
    actor: str
    via: str
    kind: str
    data: JsonObject
    hash: str


class EventList(BaseModel):
    items: list[EventOut]


class Problem(BaseModel):
    code: str
    message: str
    findings: list[Finding] | None = None
    version: int | None = None
    diff: PlanDiff | None = None
