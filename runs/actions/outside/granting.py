"""Trying, giving, approving and revoking grants."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta

from django.utils import timezone

from runs import projects
from runs.access import Right, require, why_not_grant
from runs.actions.change import Change
from runs.actions.outside.asking import judge_again
from runs.actions.outside.grant_records import chain_of, for_run, record_grant, record_revocation
from runs.actions.outside.requests import external_run, require_storable
from runs.audit.ledger import Ledger, Person
from runs.engine.grants.patterns import CallPattern
from runs.engine.values import dumps, storable
from runs.errors import Conflict, Forbidden, Refusal, TooLarge
from runs.masking import mask
from runs.models import CallState, EventKind, Grant, Project, Run, User
from runs.models.projects import stored_path
from runs.models.runs import LIVE
from runs.state.grant_trials import Trial
from runs.state.grants import GrantState, GrantStatus, get_grant, in_force_for, loaded, not_ended
from runs.state.outside_calls import why_ended

LONGEST = timedelta(days=30)
MOST_AT_ONCE = 100  # for one tool, in one run or for one person's agents: each call is held against them all
_LARGEST_PATTERN = 64_000


@dataclass(frozen=True)
class Lasting:
    """For all the agents of one person in one project, until the end of a day in UTC."""

    project: Project
    owner: User
    until: date


def last_days() -> tuple[date, date]:
    """The earliest and the latest that can be chosen."""
    today = timezone.now().date()
    return today, today + LONGEST


def try_pattern(person: Person, project: Project, pattern: CallPattern) -> Trial:
    require(person.user, Right.DECIDE, project)
    _require_usable(pattern, project)
    return Trial.of(pattern, project)


def give_grant(person: Person, pattern: CallPattern, reach: int | Lasting) -> GrantState:
    """`reach` is a run's id, or else whose agents it is for and how long. Giving the same again approves it."""
    grant = _lasting(person, reach) if isinstance(reach, Lasting) else _of_run(person, reach)
    _require_usable(pattern, grant.project)
    policy = projects.policy_file(grant.project).policy
    with chain_of(grant, person) as ledger:
        if isinstance(ledger, Change) and ledger.run.has_ended:
            raise Conflict("wrong_state", why_ended(ledger.run))
        if reason := why_not_grant(person.user, grant.run or grant.project, grant.owner, policy):
            raise Forbidden("self_approval", reason)
        beside = Grant.objects.filter(not_ended(), project=grant.project, owner=grant.owner, run=grant.run)
        others = [GrantState(each, policy) for each in loaded(beside.filter(tool=pattern.tool))]
        if same := next((each for each in others if _is_same(each, grant, pattern)), None):
            grant = same.grant
            _approve(ledger, person, same)
        elif len(others) >= MOST_AT_ONCE:
            raise Conflict("too_many_grants", f"`{pattern.tool}` has {MOST_AT_ONCE} grants here. Revoke some first.")
        else:
            record_grant(ledger, grant, pattern, [person.user], policy)
    return _put_to_use(person, grant)


def approve_grant(person: Person, grant_id: int) -> GrantState:
    grant = _open_grant(person, grant_id).grant
    with chain_of(grant, person) as ledger:
        _approve(ledger, person, _open_grant(person, grant_id))
    return _put_to_use(person, grant)


def revoke_grant(person: Person, grant_id: int) -> GrantState:
    """One person is enough. The calls that it has allowed stay allowed."""
    with chain_of(_open_grant(person, grant_id).grant, person) as ledger:
        record_revocation(ledger, _open_grant(person, grant_id).grant)
    return get_grant(person.user, grant_id)


def _of_run(person: Person, run_id: int) -> Grant:
    run = external_run(person, run_id)
    require(person.user, Right.DECIDE, run)
    return for_run(run)


def _lasting(person: Person, reach: Lasting) -> Grant:
    require(person.user, Right.DECIDE, reach.project)
    first, last = last_days()
    if not first <= reach.until <= last:
        raise Refusal("invalid_request", f"A grant lasts {LONGEST.days} days at most. Choose from {first} to {last}.")
    end, workspace = datetime.combine(reach.until, time.max, UTC), stored_path(reach.project.real_workspace)
    return Grant(project=reach.project, owner=reach.owner, expires_at=end, stored_workspace=workspace)


def _require_usable(pattern: CallPattern, project: Project) -> None:
    values = {name: each.value for name, each in pattern.args.items()}
    require_storable(pattern.tool, values)
    if (size := len(dumps(values).encode())) > _LARGEST_PATTERN:
        raise TooLarge("too_large", f"The pattern has {size:,} bytes; the limit is {_LARGEST_PATTERN:,}.")
    if storable(values, mask) != values:
        raise Refusal("invalid_request", "The pattern holds a secret that agentui knows. Take it out.")
    scope = projects.outside_scope(project)
    if fault := scope.policy_file.error or pattern.fault(scope):
        raise Refusal("invalid_request", fault)


def _is_same(state: GrantState, grant: Grant, pattern: CallPattern) -> bool:
    has_same_reach = state.grant.expires_at == grant.expires_at and not (state.grant.plan_call or state.why_void)
    return has_same_reach and state.pattern is not None and state.pattern.hash == pattern.hash


def _open_grant(person: Person, grant_id: int) -> GrantState:
    state = get_grant(person.user, grant_id)
    require(person.user, Right.DECIDE, state.grant.project)
    if state.has_ended:
        ended = "been revoked" if state.grant.is_revoked else "expired"
        raise Conflict("wrong_state", f"Grant {grant_id} has {ended}, so nothing was done.")
    return state


def _approve(ledger: Ledger, person: Person, state: GrantState) -> None:
    grant = state.grant
    if reason := state.why_barred(person.user):
        raise Forbidden("self_approval", reason)
    if state.why_void:
        raise Conflict("wrong_state", f"Grant {grant.pk} covers nothing. {state.why_void}")
    if person.user in state.givers:
        rest = "It needs someone else too." if state.missing else "It is in force."
        raise Conflict("already_approved", f"You have given this already, as grant {grant.pk}. {rest}")
    approvers = [*state.giver_names, person.name]
    grant.givers.add(person.user)
    data = grant.named | {"approvers": approvers, "needed": state.policy.approvals}
    ledger.record(EventKind.GRANT_APPROVED, data, pattern=grant.source)


def _put_to_use(person: Person, grant: Grant) -> GrantState:
    """Release the waiting calls that it covers. If this is cut short, they are judged when their agent next asks."""
    state = get_grant(person.user, grant.pk)
    if state.status is GrantStatus.ACTIVE:
        owned = Run.objects.filter(project=grant.project, requester=grant.owner, status__in=LIVE, is_external=True)
        for run in owned.filter(pk=grant.run_id) if grant.run_id else owned:
            release_covered(run)
    return state


def release_covered(run: Run) -> None:
    """Let those of the run's departures go on that a grant now covers."""
    waiting = run.outside_calls.filter(state=CallState.DEPARTED, tool__in=in_force_for(run).values("tool"))
    if calls := list(waiting.select_related("asked")):
        judge_again(run, calls)
