"""The API's calls for a run's alternative plans."""

from typing import Self

from pydantic import BaseModel, Field

from runs.actions import alternatives
from runs.api.base import ApiRequest, api
from runs.api.schemas import ChangeOut, Choosing, Problem, RunOut
from runs.engine.checks.findings import Finding
from runs.engine.plans.status import StepStatus
from runs.engine.values import Json, JsonObject
from runs.models import PreviewStatus
from runs.state.alternatives import Alternatives, AlternativeState, AlternativeStatus, forecast
from runs.state.run_state import RunState, get_run
from runs.state.step_state import StepState
from runs.state.usage import Spend


class TriedStep(BaseModel):
    status: StepStatus = Field(description="`pending` if it has not run.")
    output: Json
    error: str | None

    @classmethod
    def of(cls, step: StepState) -> Self:
        return cls(status=step.status, output=step.output, error=step.error)


class TriedPreview(BaseModel):
    status: PreviewStatus
    hash: str | None
    steps: dict[int, TriedStep] = Field(description="By the steps' ids.")
    changes: list[ChangeOut]


class AlternativeOut(BaseModel):
    """For a requester, whatever rests on a file is null or empty."""

    number: int
    parent: int | None = Field(description="The failed one that this one mends.")
    angle: str = Field(description="What the planner was told to aim for.")
    status: AlternativeStatus
    rank: int | None = Field(description="1 is the best. Null unless it has passed, failed or is blocked.")
    reason: str = Field(description="Why it has this rank.")
    chosen: bool = Field(description="Whether the run's newest version comes from it.")
    chosen_by: str | None = Field(description="Who last chose it. Null if nobody did, or only the ranking.")
    pruned_by: str | None
    same_as: int | None = Field(description="The one that it was merged into.")
    error: str | None = Field(description="Why it has no plan.")
    plan: JsonObject | None
    findings: list[Finding] = Field(description="What the policy said when it was measured.")
    changed_tests: list[str] = Field(description="The files of existing tests, or their settings, that it changes.")
    preview: TriedPreview | None
    check: TriedStep | None = Field(description="The check command on its draft. Null if none was given.")
    usage: Spend = Field(description="With that of its parent, and without the shared look.")

    @classmethod
    def of(cls, each: AlternativeState, every: Alternatives, state: RunState) -> Self:
        same = ("number", "parent", "angle", "status", "rank", "reason", "pruned_by", "same_as", "error")
        chooser = each.chosen_as and each.chosen_as.author
        return cls(
            **{name: getattr(each, name) for name in same},
            chosen=each is every.chosen,
            chosen_by=chooser.username if chooser else None,
            plan=each.plan.data() if each.plan else None,
            findings=list(each.measure.findings) if each.measure else [],
            changed_tests=list(each.measure.changed_tests) if each.measure else [],
            preview=_preview(each, state),
            check=TriedStep.of(each.check) if every.check and each.check else None,
            usage=each.spend,
        )


def _preview(each: AlternativeState, state: RunState) -> TriedPreview | None:
    if (preview := each.preview) is None or each.plan is None:
        return None
    steps = {number: TriedStep.of(preview.step(number)) for number in each.plan.by_id}
    changes = ChangeOut.all_of(preview.changes, state)
    return TriedPreview(status=preview.status, hash=preview.hash, steps=steps, changes=changes)


class AlternativeList(BaseModel):
    items: list[AlternativeOut] = Field(description="By number. Empty for a run in another mode.")
    check: str | None = Field(description="The command that is run on each draft.")
    most_calls: int | None = Field(description="The most model calls that the planner can make for them.")
    likely_cost_usd: float | None = Field(description="A rough guess. Null if a price is unknown.")


_PROBLEMS = {frozenset({401, 403, 404, 409, 422, 507}): Problem}
_TAGS = ["Alternatives"]


@api.get(
    "/runs/{int:run_id}/alternatives",
    response={200: AlternativeList, frozenset({401, 404, 422}): Problem},
    summary="List alternatives",
    tags=_TAGS,
)
def list_alternatives(request: ApiRequest, run_id: int) -> AlternativeList:
    """The plans of a run that was submitted with `mode: "alternatives"`, with what was measured of each."""
    state = RunState(get_run(request.auth.user, run_id))
    every, count = Alternatives(state.run, state.scope), state.run.wanted_plans
    expected = forecast(count, state.scope.policy) if count > 1 else None
    return AlternativeList(
        items=[AlternativeOut.of(each, every, state) for each in every.items],
        check=every.check or None,
        most_calls=expected.calls if expected else None,
        likely_cost_usd=expected.cost_usd if expected else None,
    )


@api.post(
    "/runs/{int:run_id}/alternatives/{int:alternative}/choose",
    response={200: RunOut, **_PROBLEMS},
    summary="Choose an alternative",
    tags=_TAGS,
)
def choose(request: ApiRequest, run_id: int, alternative: int, body: Choosing) -> RunOut:
    """It becomes a new version, with the preview that it has. Approvals of the version before do not count for it."""
    alternatives.choose(request.auth, run_id, alternative, body.version)
    return RunOut.read_by(request.auth, run_id)


@api.post(
    "/runs/{int:run_id}/alternatives/{int:alternative}/prune",
    response={200: AlternativeList, **_PROBLEMS},
    summary="Prune an alternative",
    tags=_TAGS,
)
def prune(request: ApiRequest, run_id: int, alternative: int) -> AlternativeList:
    """While the run is `planning`: stop this one and its mend, and leave them out of the ranking."""
    alternatives.prune(request.auth, run_id, alternative)
    return list_alternatives(request, run_id)
