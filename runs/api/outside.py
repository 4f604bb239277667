"""The API's calls for external runs."""

from typing import Literal, Self

from django.http import HttpResponse
from ninja.params import functions as param
from pydantic import BaseModel, Field, model_validator

from runs.actions.outside import asking, deciding, results
from runs.actions.outside.requests import external_run
from runs.api.base import ApiRequest, api
from runs.api.schemas import PROBLEMS, Body, Comment, Moment, Number, Problem, RunOut
from runs.engine.plans.diff import PlanDiff
from runs.engine.values import Json, JsonObject
from runs.live.waiting_calls import LONGEST_WAIT, WAIT_HEADER
from runs.models import Basis, CallState, Cause, OutsideCall
from runs.state.events import if_kept
from runs.state.outside_calls import Answer
from runs.state.run_state import value_of

_ANSWER = {200: Answer, **PROBLEMS}
_TAGS = ["Outside agents"]
_WAIT = param.Query(0, ge=0, description=f"Seconds to wait while it is pending. Over {LONGEST_WAIT} counts as that.")
_AFTER = param.Query(0, ge=0, le=2**31, description="Only calls with a higher `number`.")
_STATE = param.Query(None, description="Only calls in this state.")
_CALLS_ON_A_PAGE = 100
_LONGEST_OLD_TEXT = 500_000
_MOST_PATHS = 5_000


class Asking(Body):
    key: str = Field(description="Your name for this one call, unique in the run.", examples=["call-1"])
    tool: str = Field(examples=["scale"])
    args: JsonObject = Field({}, description="The real values. Nothing in them is read as a reference.")
    old_text: str | None = Field(
        None,
        max_length=_LONGEST_OLD_TEXT,
        description='For the diff of `Write`: the file\'s text now, or `""` if it is new.',
    )


class Paths(Body):
    paths: list[str] = Field(
        max_length=_MOST_PATHS, description="Absolute, or relative to the agent's folder.", examples=[[".env"]]
    )


class CallResult(Body):
    output: Json = Field(None, description="What the call gave. Over 1 MB is cut.", examples=["6 replicas"])
    error: str | None = Field(None, description="Why it failed, if it did.")


class CallDecision(Comment):
    decision: Literal["allow", "deny"] = Field(examples=["allow"])
    args: JsonObject | None = Field(None, description="With `allow`: all its arguments, if you want other ones.")
    override: str | None = Field(None, description="An admin's reason for allowing what the policy does not list.")
    revision: Number | None = Field(None, description="The one that you saw. After another's edit, nothing is done.")

    @model_validator(mode="after")
    def _edits_only_to_allow(self) -> Self:
        if self.decision == "deny" and self.args is not None:
            raise ValueError("`args` goes only with `allow`")
        return self


class Finishing(Body):
    result: Json = Field(None, description="What the agent has to show for the task. Over 1 MB is cut.")
    error: str | None = Field(None, description="Why the run failed, if it did.")


class CallOut(BaseModel):
    number: int = Field(description="Counted from 1 in each run.")
    key: str
    tool: str
    args: JsonObject
    revision: int = Field(description="1, and one more for each edit.")
    state: CallState
    basis: Basis | None = Field(description="What allowed or denied it.")
    grant: int | None = Field(description="The one that allowed it.")
    step: int | None = Field(description="The step of the plan that it is.")
    cause: Cause | None = Field(description="For a departure: why it is one, and the step that it most resembles.")
    diff: PlanDiff | None = Field(description="For a departure: how it differed from that step.")
    output: Json
    error: str | None
    asked_at: Moment

    @classmethod
    def of(cls, call: OutsideCall) -> Self:
        own = {name: getattr(call, name) for name in ("number", "key", "tool", "args", "revision", "step", "asked_at")}
        return cls(
            state=CallState(call.state),
            basis=Basis(call.basis) if call.basis else None,
            grant=call.grant_id,
            cause=if_kept(Cause, value_of(call.cause)),
            diff=if_kept(PlanDiff, value_of(call.diff)),
            output=value_of(call.output),
            error=value_of(call.error),
            **own,
        )


class CallList(BaseModel):
    items: list[CallOut] = Field(description=f"At most {_CALLS_ON_A_PAGE}, oldest first.")


@api.post("/runs/{int:run_id}/calls", response=_ANSWER | {429: Problem}, summary="Ask about a call", tags=_TAGS)
def ask_about_call(request: ApiRequest, run_id: int, body: Asking) -> Answer:
    """Make the call only on `allow`, with the answer's `args`.

    Asking again with the same key gives its answer until a result is reported, and `deny` after that. The same key
    with another body gets 409.
    """
    return asking.ask(request.auth, run_id, body.key, body.tool, body.args, body.old_text)


@api.post("/runs/{int:run_id}/unreadable", response={200: Paths, **PROBLEMS}, summary="Sort out files", tags=_TAGS)
def unreadable_paths(request: ApiRequest, run_id: int, body: Paths) -> Paths:
    """Those of the paths that the policy does not let the agent read. Leave them out of a search, and send no text."""
    return Paths(paths=asking.unreadable_paths(request.auth, run_id, body.paths))


@api.get("/runs/{int:run_id}/calls", response={200: CallList, **PROBLEMS}, summary="List a run's calls", tags=_TAGS)
def list_calls(request: ApiRequest, run_id: int, after: int = _AFTER, state: CallState | None = _STATE) -> CallList:
    calls = external_run(request.auth, run_id).outside_calls.filter(number__gt=after).order_by("number")
    calls = (calls.filter(state=state) if state else calls).select_related("asked", "cause", "diff", "output", "error")
    return CallList(items=[CallOut.of(call) for call in calls[:_CALLS_ON_A_PAGE]])


@api.get("/runs/{int:run_id}/calls/{key}", response=_ANSWER, summary="Wait for a call's answer", tags=_TAGS)
def wait_for_call(request: ApiRequest, response: HttpResponse, run_id: int, key: str, wait: float = _WAIT) -> Answer:
    """Answers as soon as the call is decided, and with `pending` if the time has passed before that."""
    answer = asking.answer_to(request.auth, run_id, key)
    if answer.decision == "pending" and wait:
        response[WAIT_HEADER] = f"{min(wait, LONGEST_WAIT)} {run_id} {key}"
    return answer


@api.post("/runs/{int:run_id}/calls/{key}/result", response=_ANSWER, summary="Report a call's result", tags=_TAGS)
def report_result(request: ApiRequest, run_id: int, key: str, body: CallResult) -> Answer:
    """Send `output` or `error`. The answer is the one that the key has from now on, which is `deny`."""
    results.report_result(request.auth, run_id, key, body.output, body.error)
    return asking.answer_to(request.auth, run_id, key)


@api.post("/runs/{int:run_id}/calls/{key}/withdrawal", response=_ANSWER, summary="Withdraw a call", tags=_TAGS)
def withdraw_call(request: ApiRequest, run_id: int, key: str) -> Answer:
    """For a call that you no longer wait for, and have not made. People are no longer asked about it."""
    results.withdraw_call(request.auth, run_id, key)
    return asking.answer_to(request.auth, run_id, key)


@api.post("/runs/{int:run_id}/calls/{key}/decision", response=_ANSWER, summary="Decide on a call", tags=_TAGS)
def decide_on_call(request: ApiRequest, run_id: int, key: str, body: CallDecision) -> Answer:
    """The comment goes to the model. The call stays `pending` while it needs more approvals, or its run is paused."""
    comment = body.comment or ""
    if body.decision == "allow":
        deciding.allow_call(request.auth, run_id, key, body.args, comment, body.override or "", body.revision)
    else:
        deciding.refuse_call(request.auth, run_id, key, comment, body.revision)
    return asking.answer_to(request.auth, run_id, key)


@api.post("/runs/{int:run_id}/finish", response={200: RunOut, **PROBLEMS}, summary="Finish a run", tags=_TAGS)
def finish(request: ApiRequest, run_id: int, body: Finishing = Finishing()) -> RunOut:  # noqa: B008
    """Pending calls are denied, those with no result become `unknown`, and steps never called are not done."""
    results.finish_run(request.auth, run_id, body.result, body.error)
    return RunOut.read_by(request.auth, run_id)
