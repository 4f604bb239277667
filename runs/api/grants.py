"""The API's calls for grants."""

from datetime import date
from typing import Self

from ninja import Status
from ninja.params import functions as param
from pydantic import BaseModel, Field, model_validator

from runs.access import Right, find_project, find_submitter, visible_grants
from runs.actions.outside import granting
from runs.api.base import ApiRequest, api
from runs.api.schemas import PROBLEMS, Moment, Number
from runs.engine.grants.patterns import ArgumentPattern, CallPattern
from runs.engine.values import JsonObject
from runs.state.grant_trials import LATEST, LATEST_REFUSED, Fate, TriedCall
from runs.state.grants import GrantState, GrantStatus, get_grant, loaded, not_ended

_TAGS = ["Grants"]
_ON_A_PAGE = 100
_RUN = param.Query(None, ge=1, le=2**31, description="Only those that were given for this run.")
_PROJECT = param.Query(None, description="Only those of the project with this name.")
_ENDED = param.Query(False, description="Also those that have expired or been revoked.")
_AFTER = param.Query(0, ge=0, le=2**31, description="Only grants with a higher `id`.")


class Trying(CallPattern):
    project: str | None = Field(None, description="Its name. By default `default`, or else your only project.")

    @property
    def pattern(self) -> CallPattern:
        return CallPattern(tool=self.tool, args=self.args)


class Giving(Trying):
    run: Number | None = Field(None, description="The run that it is for. Or else give `until`.", examples=[1])
    until: date | None = Field(None, description=f"Its last day in UTC, at most {granting.LONGEST.days} days away.")
    owner: str | None = Field(None, description="With `until`: the person whose agents it is for.")

    @model_validator(mode="after")
    def _has_one_reach(self) -> Self:
        if self.run is not None and (self.until or self.owner or self.project):
            raise ValueError("a grant for a `run` takes no `until`, `owner` or `project`")
        if self.run is None and not (self.until and self.owner):
            raise ValueError("say how long it lasts: give `run`, or `until` and `owner`")
        return self


class GrantOut(BaseModel):
    id: int
    status: GrantStatus
    tool: str
    args: dict[str, ArgumentPattern] | None = Field(description="Null once it has been removed from the record.")
    project: str
    owner: str = Field(description="The person whose agents it is for.")
    run: int | None
    expires_at: Moment | None
    plan_call: int | None = Field(description="The number of the call whose plan it came with.")
    givers: list[str] = Field(description="Those whose approvals count now.")
    missing_approvals: int
    created_at: Moment

    @classmethod
    def of(cls, state: GrantState) -> Self:
        grant = state.grant
        return cls(
            id=grant.pk,
            status=state.status,
            args=state.pattern.args if state.pattern else None,
            project=grant.project.name,
            owner=grant.owner.username,
            run=grant.run_id,
            givers=state.giver_names,
            missing_approvals=state.missing.count,
            **{name: getattr(grant, name) for name in ("tool", "expires_at", "plan_call", "created_at")},
        )


class GrantList(BaseModel):
    items: list[GrantOut] = Field(description=f"At most {_ON_A_PAGE}, oldest first.")


class TriedCallOut(BaseModel):
    run: int
    number: int
    args: JsonObject = Field(description="As the agent sent them.")
    fate: Fate = Field(description="`refused` and `edited` are what a person did. `denied` has any other cause.")
    why_not: str | None

    @classmethod
    def of(cls, tried: TriedCall) -> Self:
        call = tried.call
        return cls(run=call.run_id, number=call.number, args=tried.args, fate=tried.fate, why_not=tried.why_not)


class TrialOut(BaseModel):
    words: dict[str, list[str]] = Field(description="For each argument, what it may be.")
    warnings: list[str]
    covered: list[TriedCallOut] = Field(description="Those that people refused or edited come first.")
    others: list[TriedCallOut] = Field(
        description=f"The rest of the tool's latest {LATEST} calls, and of the latest {LATEST_REFUSED} refused ones."
    )


_GRANT = {200: GrantOut, **PROBLEMS}


@api.post("/grants/trial", response={200: TrialOut, **PROBLEMS}, summary="Try a grant on past calls", tags=_TAGS)
def try_grant(request: ApiRequest, body: Trying) -> TrialOut:
    """Nothing is saved."""
    trial = granting.try_pattern(request.auth, find_project(request.auth.user, body.project), body.pattern)
    return TrialOut(
        words={name: each.choices for name, each in body.args.items()},
        warnings=trial.warnings,
        covered=[TriedCallOut.of(each) for each in trial.covered],
        others=[TriedCallOut.of(each) for each in trial.others],
    )


@api.post("/grants", response={201: GrantOut, **PROBLEMS}, summary="Give a grant", tags=_TAGS)
def give_grant(request: ApiRequest, body: Giving) -> Status[GrantOut]:
    """Give `run`, or else `until` and `owner`. Once it has its approvals, the waiting calls that it covers go on."""
    reach: int | granting.Lasting = body.run or 0
    if body.until and body.owner:
        project = find_project(request.auth.user, body.project, Right.DECIDE)
        reach = granting.Lasting(project, find_submitter(project, body.owner), body.until)
    return Status(201, GrantOut.of(granting.give_grant(request.auth, body.pattern, reach)))


@api.get("/grants", response={200: GrantList, **PROBLEMS}, summary="List grants", tags=_TAGS)
def list_grants(
    request: ApiRequest,
    run: int | None = _RUN,
    project: str | None = _PROJECT,
    ended: bool = _ENDED,
    after: int = _AFTER,
) -> GrantList:
    """A requester gets only those for their own agents."""
    grants = visible_grants(request.auth.user).filter(pk__gt=after)
    grants = grants.filter(run=run) if run else grants
    grants = grants.filter(project=find_project(request.auth.user, project)) if project else grants
    grants = grants if ended else grants.filter(not_ended())
    return GrantList(items=[GrantOut.of(GrantState.of(each)) for each in loaded(grants)[:_ON_A_PAGE]])


@api.get("/grants/{int:grant_id}", response=_GRANT, summary="Get a grant", tags=_TAGS)
def get_one_grant(request: ApiRequest, grant_id: int) -> GrantOut:
    return GrantOut.of(get_grant(request.auth.user, grant_id))


@api.post("/grants/{int:grant_id}/approve", response=_GRANT, summary="Approve a grant", tags=_TAGS)
def approve_grant(request: ApiRequest, grant_id: int) -> GrantOut:
    """A grant needs as many different people as a plan does."""
    return GrantOut.of(granting.approve_grant(request.auth, grant_id))


@api.post("/grants/{int:grant_id}/revoke", response=_GRANT, summary="Revoke a grant", tags=_TAGS)
def revoke_grant(request: ApiRequest, grant_id: int) -> GrantOut:
    """The calls that it has allowed stay allowed."""
    return GrantOut.of(granting.revoke_grant(request.auth, grant_id))
