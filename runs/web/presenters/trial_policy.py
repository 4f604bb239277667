"""What a trial policy would have said of past runs. Nothing is saved."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from django.db.models import Exists, OuterRef, QuerySet

from runs import projects
from runs.access import visible_runs
from runs.engine.checks.calls import check_call
from runs.engine.checks.findings import Code, Finding
from runs.engine.checks.plan import check_plan
from runs.engine.checks.planned import PlannedCall
from runs.engine.deadline import OutOfTime, time_limit
from runs.engine.plans.schema import Step
from runs.engine.policy.file import PolicyFile, parse_policy
from runs.engine.policy.schema import Effect, Policy
from runs.engine.toolkit.empty_workspace import EmptyWorkspace
from runs.engine.toolkit.scope import Scope
from runs.errors import Refusal, TooLarge
from runs.models import Attempt, Event, EventKind, Project, Run, User
from runs.state.history import BY_POLICY
from runs.state.policy_history import fault_alone
from runs.state.run_state import as_seen_by, title_of

MOST_RUNS = 200
SECONDS = 3.0  # for one run, and after which no other is begun
_MOST_REASONS = 10


@dataclass(frozen=True)
class Judged:
    """A run, with what the trial policy and the policy in force hold against it."""

    run: Run
    by_trial: list[Finding]
    in_force: list[Finding]

    @property
    def title(self) -> str:
        return title_of(self.run)

    @property
    def effect(self) -> Effect | None:
        return _strongest(self.by_trial)

    @property
    def effect_in_force(self) -> Effect | None:
        return _strongest(self.in_force)

    @property
    def differs(self) -> bool:
        return set(self.by_trial) != set(self.in_force)

    @property
    def reasons(self) -> list[tuple[str, Finding]]:
        """The first few, those that differ before the rest."""
        proposed, in_force = set(self.by_trial), set(self.in_force)
        return [
            *(("new", each) for each in self.by_trial if each not in in_force),
            *(("lifted", each) for each in self.in_force if each not in proposed),
            *(("same", each) for each in self.by_trial if each in in_force),
        ][:_MOST_REASONS]

    @property
    def more_reasons(self) -> int:
        return max(len({*self.by_trial, *self.in_force}) - _MOST_REASONS, 0)


def _strongest(findings: list[Finding]) -> Effect | None:
    return min((each.effect for each in findings), key=list(Effect).index, default=None)


@dataclass
class Trial:
    notices: list[str]  # about the entries of the trial policy that have no effect
    judged: list[Judged] = field(default_factory=list)
    too_slow: list[Run] = field(default_factory=list)
    goes_on_before: int | None = None  # set if older runs are left

    @property
    def listed(self) -> list[Judged]:
        return sorted((each for each in self.judged if each.by_trial or each.in_force), key=lambda j: not j.differs)

    @property
    def blocked(self) -> int:
        return sum(bool(each.by_trial) for each in self.judged)

    @property
    def newly_blocked(self) -> int:
        return sum(bool(each.by_trial) and not each.in_force for each in self.judged)

    @property
    def newly_allowed(self) -> int:
        return sum(bool(each.in_force) and not each.by_trial for each in self.judged)


def read_trial_policy(text: str) -> PolicyFile:
    with _briefly():
        proposed = parse_policy(text, "on trial")
    _require_usable(proposed)
    return proposed


@contextmanager
def _briefly() -> Iterator[None]:
    try:
        with time_limit(SECONDS):
            yield
    except OutOfTime:
        raise TooLarge(
            "policy_too_slow", "The trial policy's rules take too long to read. Make them simpler."
        ) from None


def _require_usable(proposed: PolicyFile) -> None:
    if proposed.error:
        raise Refusal("invalid_policy", fault_alone(proposed.error).replace("policy file on trial", "trial policy", 1))


def _without_files(scope: Scope) -> Scope:
    """Otherwise a trial policy that denies nothing could show what denied files hold."""
    return replace(scope, workspace=EmptyWorkspace(scope.workspace.rules))


def _confined(proposed: Policy, in_force: Policy) -> Policy:
    """Anyone may try a trial policy, so it gets to read no file or environment variable of the server that it names."""
    tools = proposed.tools.model_copy(update={"external": in_force.tools.external})
    endpoints = {name: endpoint for name, endpoint in in_force.endpoints.items() if name in proposed.endpoints}
    return proposed.model_copy(update={"tools": tools, "endpoints": endpoints})


def try_policy(user: User, project: Project, proposed: PolicyFile, before: int | None = None) -> Trial:
    """Over the newest runs that this person may see, or those older than run `before`."""
    in_force = _without_files(projects.scope(project))
    with _briefly():
        on_trial = _without_files(
            projects.new_scope(project, replace(proposed, policy=_confined(proposed.policy, in_force.policy)))
        )
    _require_usable(on_trial.policy_file)
    planned = _with_plans(user).filter(project=project)
    planned = planned.filter(pk__lt=before) if before else planned
    trial, end = Trial(list(on_trial.policy_notices)), time.monotonic() + SECONDS
    newest = planned.select_related("task", "chain", "version__source")[: MOST_RUNS + 1]
    for count, run in enumerate(newest.iterator(chunk_size=20)):
        if count == MOST_RUNS or (count and time.monotonic() > end):
            trial.goes_on_before = run.pk + 1
            break
        if as_seen_by(user, run).is_plan_hidden:
            continue
        try:
            with time_limit(SECONDS):
                trial.judged.append(_judge(run, on_trial, in_force))
        except OutOfTime:
            trial.too_slow.append(run)
    return trial


def _with_plans(user: User) -> QuerySet[Run]:
    """Retention leaves a plan without its arguments, and so nothing to judge."""
    removals = Event.objects.filter(chain__run=OuterRef("pk"), kind=EventKind.CONTENT_REMOVED)
    is_blank = Exists(removals.filter(body__contains='"reason":"age"'))
    return visible_runs(user).exclude(is_blank).exclude(version=None).order_by("-pk")


def _judge(run: Run, on_trial: Scope, in_force: Scope) -> Judged:
    attempts = Attempt.objects.filter(step__run=run).exclude(started_at=None).select_related("step", "call")
    calls = (each for each in attempts.order_by("pk") if each.resolved.items is None)  # a loop's calls are its items
    made = [Step(id=each.step.number, tool=each.tool, args=each.resolved.args) for each in calls]
    ours, theirs = (_blocking(run, made, scope.for_run(execute=run.execute)) for scope in (on_trial, in_force))
    # An argument that is invalid under both policies is the plan's own fault.
    faulty = _invalid(ours) & _invalid(theirs)
    return Judged(run, *([each for each in found if not _invalid([each]) & faulty] for found in (ours, theirs)))


def _invalid(findings: list[Finding]) -> set[tuple[int | None, str]]:
    return {(each.step, each.field) for each in findings if each.code is Code.INVALID_ARGUMENT}


def _blocking(run: Run, made: list[Step], scope: Scope) -> list[Finding]:
    """Of the last plan, and of the calls that were made: those have their references filled in."""
    found = [*check_plan(run.plan, scope).all, *_of_calls(made, scope)]
    return list(dict.fromkeys(each for each in found if each.blocks and each.code in BY_POLICY))


def _of_calls(made: list[Step], scope: Scope) -> Iterator[Finding]:
    for call in () if scope.policy_file.error else PlannedCall.all_planned(made, scope):
        yield from check_call(replace(call, args=call.step.args, unresolved=()))
