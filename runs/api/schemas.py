"""What the API takes and gives."""

from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, PlainSerializer, StrictBool, WithJsonSchema, field_validator

from runs.actions.decisions import Decision
from runs.audit.ledger import Person, timestamp
from runs.engine.checks.findings import Finding
from runs.engine.planners.modes import Mode
from runs.engine.plans.diff import PlanDiff
from runs.engine.plans.gaps import Gap
from runs.engine.plans.schema import Step
from runs.engine.plans.status import StepStatus
from runs.engine.text import repair
from runs.engine.toolkit.changed_files import ChangeKind
from runs.engine.toolkit.changes import ChangeSet
from runs.engine.toolkit.thoughts import Action, Thought
from runs.engine.values import Json, JsonObject
from runs.models import PreviewStatus, RunOutcome, RunStatus
from runs.state.changed_files import changed_files
from runs.state.planner_questions import questions_of, undisclosed
from runs.state.previews import PreviewState
from runs.state.run_state import RunState, get_run, value_of
from runs.state.step_state import StepState
from runs.state.threads import followed_by_reader, thread_of
from runs.state.usage import Spend

Moment = Annotated[
    datetime, PlainSerializer(timestamp, return_type=str), WithJsonSchema({"type": "string", "format": "date-time"})
]
Number = Annotated[int, Field(strict=True, examples=[1])]
VersionSeen = Annotated[
    Number, Field(description="The version that you saw. If there is a newer one, nothing is done.")
]
PlanSource = Annotated[
    Any,
    Field(
        description="An object with `steps`, a list of steps, or either as JSON or YAML text. A step has `tool` and "
        "`args`, and may have `id`, `description`, `depends_on`, `for_each` and `expect`. The object may have "
        "`left_out`: a sentence for each part of the task that the plan does not do.",
        examples=[{"steps": [{"id": 1, "tool": "read_file", "args": {"path": "README.md"}}]}],
    ),
]


class Body(BaseModel):
    # A misspelt `execute` must not mean "run it".
    model_config = ConfigDict(extra="forbid")


class Submission(Body):
    task: str = Field(description="What is to be done, in words.", examples=["Read the README"])
    project: str | None = Field(None, description="Its name. By default `default`, or else your only project.")
    plan: PlanSource = None
    execute: StrictBool = Field(
        True,
        description="If false, nothing runs here: the run ends `approved`, and you run the plan, which may also use "
        "the policy's `external` tools.",
    )
    external: StrictBool = Field(
        False,
        description="Your agent carries it out, and asks before each call. With no plan, it runs at once.",
    )
    folder: str | None = Field(
        None,
        description="With `external`: the agent's own folder, as an absolute path on its machine. The policy's "
        "`[paths]` are then relative to it, and no file of the server is read.",
    )
    mode: Mode = Field(
        Mode.PLAN,
        description="With no plan: plan steps, search a tree, let an agent explore, or preview and rank several plans.",
    )
    alternatives: Annotated[int, Field(strict=True)] | None = Field(
        None, description="For the mode `alternatives`: how many plans, from 2 to 5. By default 3."
    )
    check: str | None = Field(None, description="For that mode too: a command that is run on each plan's draft.")
    preview: StrictBool = Field(
        False, description="Let the planner read files, and try the plan on a draft of the workspace before review."
    )
    follows: Number | None = Field(
        None, description="A run that has ended. The planner is told its task, result and changes, as you may see them."
    )


class Answering(Body):
    question: Number = Field(description="The `number` of the question that you saw.")
    answer: str = Field(description="One of its choices, or your own words.", examples=["Those from before 2024"])


class Disclosing(Body):
    event: Number = Field(description="The run's `undisclosed`.")


class Edit(Body):
    version: VersionSeen
    plan: PlanSource


class Comment(Body):
    comment: str | None = Field(None, description="Kept in the record.", examples=["Checked with the team"])


class Verdict(Comment):
    version: VersionSeen


class Approving(Verdict):
    override: str | None = Field(None, description="An admin's reason for allowing what the policy does not list.")
    preview: str | None = Field(
        None,
        description="The `hash` of the ready preview that you saw. Its changes are then applied, and its steps do not "
        "run again. Without it, all steps run afresh.",
    )


class Choosing(Body):
    version: VersionSeen


class Previewing(Body):
    version: VersionSeen | None = None


class StepDecision(Comment):
    attempt: Number = Field(description="The step's `attempt` that you saw.")
    decision: Decision = Field(
        description="For a `waiting` step: confirm, skip or reject. For an `unknown` one: done, retry or skip.",
        examples=["confirm"],
    )
    item: Number | None = Field(None, description="In a loop: the `unknown` item to decide on. `attempt` is its own.")


class SeenStep(Body):
    step: Number = Field(description="The id of a `waiting` step.")
    attempt: Number = Field(description="The step's `attempt` that you saw.")


class Confirming(Comment):
    steps: list[SeenStep] = Field(min_length=1, max_length=1_000, examples=[[{"step": 2, "attempt": 1}]])

    @field_validator("steps")
    @classmethod
    def _each_once(cls, steps: list[SeenStep]) -> list[SeenStep]:
        if len({each.step for each in steps}) < len(steps):
            raise ValueError("names a step twice")
        return steps


class Steering(Body):
    action: Action = Field(examples=["pin"])
    text: str = Field("", description="For `add`: the thought that is to follow this one.")


class Holding(Body):
    held: StrictBool | None = Field(None, description="Hold it now, or let it go on.", examples=[True])
    each_level: StrictBool | None = Field(None, description="Hold it after each level.")


class ThoughtList(BaseModel):
    items: list[Thought]
    held: bool
    each_level: bool


class RunFilters(BaseModel):
    status: RunStatus | None = None
    outcome: RunOutcome | None = None
    project: str = Field("", description="A project's name.")
    requester: str = Field("", description="A user's name.")
    limit: int = Field(50, ge=1, le=200, description="At most 200.")
    offset: int = Field(0, ge=0, le=2**31)


class StepSummary(BaseModel):
    """A step without its output and its real arguments, which can be large."""

    id: int
    description: str
    tool: str
    args: JsonObject
    depends_on: list[int]
    expect: JsonObject | None
    for_each: Json = Field(None, description="For a loop: its list, or a reference to one.")
    status: StepStatus
    attempt: int = Field(description="0 until it is first started or asked about.")
    awaited_groups: list[str] = Field(description="While it is `waiting`: someone from each of these must confirm it.")
    error: str | None
    started_at: Moment | None
    finished_at: Moment | None
    usage: Spend

    @classmethod
    def of(cls, step: Step, state: RunState, preview: PreviewState | None = None) -> Self:
        now = (preview or state).step(step.id)
        progress = {name: getattr(now, name) for name in _PROGRESS_FIELDS}
        extras: JsonObject = {"resolved_args": now.resolved and now.resolved.args, "usage": state.spend_of(step.id)}
        extras["awaited_groups"] = now.awaited_groups
        extras["items"] = now.items and [ItemOut.of(number, each) for number, each in enumerate(now.items, 1)]
        return cls.model_validate({"expect": None} | step.data() | progress | extras)


class ItemOut(BaseModel):
    """One call of a loop."""

    item: int = Field(description="Its place in the list, counted from 1.")
    status: StepStatus
    attempt: int = Field(description="0 until it is first started.")
    resolved_args: JsonObject | None = Field(description="Its real values: what the loop's confirmation is for.")
    output: Json
    error: str | None
    kept: bool = Field(description="True if it took over the result of a loop that a replan has replaced.")
    started_at: Moment | None
    finished_at: Moment | None

    @classmethod
    def of(cls, item: int, now: StepState) -> Self:
        progress = {name: getattr(now, name) for name in _PROGRESS_FIELDS}
        return cls(item=item, resolved_args=now.resolved and now.resolved.args, kept=now.is_kept, **progress)


class StepOut(StepSummary):
    items: list[ItemOut] | None = Field(description="For a loop whose list is known: each of its calls.")
    resolved_args: JsonObject | None = Field(description="The real values of this attempt: what a confirmation is for.")
    output: Json


class ChangeOut(BaseModel):
    path: str
    change: ChangeKind
    source: str | None = Field(serialization_alias="from", description="The path that a renamed file had.")
    diff: str = Field(description="A unified diff, with known secrets masked. Empty if it has no lines to show.")
    note: str = Field(description="What the lines do not tell, such as a new mode, or that the file is not text.")

    @classmethod
    def all_of(cls, changes: ChangeSet, state: RunState) -> list[Self]:
        return [
            cls(path=each.path, change=each.change, source=each.source, diff=each.unified, note=each.diff.note)
            for each in changed_files(state.run, changes, state.scope)
        ]


_PREVIEWED_STEPS = "The plan's steps in the preview. One that it does not try is `pending`."


class PreviewSummary(BaseModel):
    status: PreviewStatus
    hash: str | None = Field(description="What an approval of this preview names. Null until it has ended.")
    steps: Sequence[StepSummary] = Field(description=_PREVIEWED_STEPS)


class PreviewOut(PreviewSummary):
    steps: Sequence[StepOut] = Field(description=_PREVIEWED_STEPS)
    changes: list[ChangeOut] = Field(description="What approving it would do to the workspace.")


class QuestionOut(BaseModel):
    number: int = Field(description="Counted from 1 in each run.")
    text: str | None = Field(description="Null for a requester, while it is hidden because it may quote files.")
    choices: list[str] = Field(description="Likely answers. Any other answer is taken too.")


class ApprovalsOut(BaseModel):
    approved_by: list[str] = Field(
        description="Whose approvals set this version running, or released it to be run elsewhere. Empty until then."
    )
    so_far: list[str] = Field(description="Who has approved it, while it needs more approvals.")
    not_counted: list[str] = Field(description="Who approved it to no effect, such as someone who was then disabled.")
    awaited_groups: list[str] = Field(description="Under review: the groups whose approval it still needs.")

    @classmethod
    def of(cls, state: RunState) -> Self:
        given, groups = state.approval, state.missing_approvals.groups if state.in_review else ()
        names = {name: getattr(given, name) for name in ("approved_by", "so_far", "not_counted")}
        return cls(**names, awaited_groups=list(groups))


_PREVIEW = "The newest version's preview. After approval, the one that was approved, if any was."
_STEPS = "The plan's steps, with how far each has come."
_REPLACED_STEPS = "Steps that ran and then left the plan in a replan."


class RunSummary(BaseModel):
    """A run in a list. Read the run itself for its result, its changes, and its steps' outputs and real arguments."""

    id: int
    task: str
    requester: str
    project: str
    workspace: str = Field(description="The folder on the server that the run was submitted in.")
    workspace_notice: str | None = Field(description="Why the run waits, while its project has another workspace.")
    external: bool = Field(description="True if an outside agent carries it out.")
    status: RunStatus
    outcome: RunOutcome | None = Field(
        description="For a run that has `succeeded`: `done` or `partly_done`. For one that has `failed` because the "
        "planner said that the task cannot be done: `declined`. Otherwise null."
    )
    missing: list[Gap] = Field(description="What a `partly_done` run has left out, skipped, or had only a part of.")
    question: QuestionOut | None = Field(description="What the planner asks, while the run is `waiting` for an answer.")
    version: int | None = Field(description="The newest, counted from 1. Null until there is a plan.")
    plan: JsonObject | None = Field(description="That version's plan, as an edit takes it. Null while it is hidden.")
    plan_hash: str | None = Field(description="The SHA-256 of the plan's RFC 8785 form, in hex.")
    steps: Sequence[StepSummary] = Field(description=_STEPS)
    replaced_steps: Sequence[StepSummary] = Field(description=_REPLACED_STEPS)
    preview: PreviewSummary | None = Field(description=_PREVIEW)
    hidden: str | None = Field(description="For a requester: what is left out until it is approved, and why.")
    findings: list[Finding] = Field(description="What the policy says now or, after review, what it said then.")
    approvals: ApprovalsOut = Field(description="Those of the newest version.")
    replans: int
    reverts: int | None = Field(description="The run whose changes this one takes back, if it is a revert.")
    follows: int | None = Field(description="The run that this one follows up, if you may see it.")
    paused: bool = Field(description="True from a pause until the run is resumed or edited.")
    content_removed: bool = Field(description="True if retention has taken some or all of its text out.")
    usage: Spend = Field(description="Model calls. `cost_usd` is null if a price is unknown.")
    error: str | None = Field(description="Why the run failed.")
    created_at: Moment

    @classmethod
    def of(cls, state: RunState) -> Self:
        run, version = state.run, state.run.version
        return cls(
            id=run.pk,
            task=run.task.value,
            requester=run.requester.username,
            project=run.project.name,
            workspace=repair(str(run.workspace)),
            workspace_notice=state.workspace_notice,
            external=run.is_external,
            status=RunStatus(run.status),
            outcome=RunOutcome(run.outcome) if run.outcome else None,
            missing=state.missing,
            question=QuestionOut(**vars(questions_of(run)[-1])) if run.open_question else None,
            version=version.number if version else None,
            plan=state.plan.data() if version and not run.is_plan_hidden else None,
            hidden=state.hidden_notice,
            plan_hash=version.plan_hash if version else None,
            findings=state.report.findings,
            approvals=ApprovalsOut.of(state),
            replans=run.replans,
            reverts=run.reverts_id,
            follows=followed_by_reader(run),
            paused=run.is_paused,
            content_removed=state.content_removed,
            usage=state.spend,
            error=value_of(run.error),
            created_at=run.created_at,
            **cls._about_steps(state),
        )

    @staticmethod
    def _about_steps(state: RunState) -> dict[str, Any]:
        return _steps_as(StepSummary, state)


class RunOut(RunSummary):
    steps: Sequence[StepOut] = Field(description=_STEPS)
    replaced_steps: Sequence[StepOut] = Field(description=_REPLACED_STEPS)
    result: Json = Field(description="The output of the plan's result step, or what an outside agent finished with.")
    preview: PreviewOut | None = Field(description=_PREVIEW)
    changes: list[ChangeOut] = Field(description="What the run has changed in the workspace.")
    thread: list[int] = Field(description="This run, and those that you may see of its thread, oldest first.")
    undisclosed: int | None = Field(
        description="The event with the open question, or the reason for declining, if the requester may not read it."
    )

    @classmethod
    def read_by(cls, person: Person, run_id: int) -> Self:
        """The run as it stands now, with what this person may see of it."""
        return cls.of(RunState(get_run(person.user, run_id)))

    @staticmethod
    def _about_steps(state: RunState) -> dict[str, Any]:
        about = _steps_as(StepOut, state)
        if state.preview:
            about["preview"]["changes"] = ChangeOut.all_of(state.preview.changes, state)
        about |= {
            "thread": list(thread_of(state.run).values_list("pk", flat=True)),
            "undisclosed": undisclosed(state.run),
        }
        return about | {"result": state.result, "changes": ChangeOut.all_of(state.changes, state)}


def _steps_as(shape: type[StepSummary], state: RunState) -> dict[str, Any]:
    preview = state.preview
    previewed = [shape.of(step, state, preview) for step in state.plan.steps] if preview else []
    return {
        "preview": preview and {"status": preview.status, "hash": preview.hash, "steps": previewed},
        "steps": [shape.of(step, state) for step in state.plan.steps],
        "replaced_steps": [shape.of(step, state) for step in state.replaced],
    }


_PROGRESS_FIELDS = ("status", "attempt", "output", "error", "started_at", "finished_at")


class RunList(BaseModel):
    items: list[RunSummary]
    count: int = Field(description="How many match, on all pages.")


class EventOut(BaseModel):
    seq: int = Field(description="Counted from 1 in each run, with no gaps.")
    at: Moment
    actor: str
    via: str = Field(description="`page`, `token`, `system`, `schedule`, or `standing` for a standing approval.")
    kind: str = Field(description="As in `plan.approved` or `step.failed`.")
    data: JsonObject
    hash: str


class EventList(BaseModel):
    items: list[EventOut]


class Problem(BaseModel):
    code: str = Field(description="As in `stale_version`, `wrong_state` or `blocked`.")
    message: str
    findings: list[Finding] | None = Field(None, description="With `blocked`: why.")
    version: int | None = Field(None, description="With `stale_version` and `drift`: the version that now stands.")
    diff: PlanDiff | None = Field(None, description="With those too: what has changed since the one that you saw.")


Answers = dict[int | frozenset[int], type[BaseModel]]
PROBLEMS: Answers = {frozenset({401, 403, 404, 409, 413, 422, 507}): Problem}  # those of a call that changes something
