"""The calls that wait for a person, each with all that it takes to decide on it."""

from dataclasses import dataclass

from django.urls import reverse

from runs.access import Missing, Rights, missing_approvals
from runs.engine.checks.findings import Finding
from runs.engine.checks.outside import CheckedCall
from runs.engine.grants.limits import why_never_granted
from runs.engine.plans.diff import FieldChange, PlanDiff, StepChange
from runs.engine.policy.schema import Effect
from runs.engine.toolkit.file_diff import FileDiff
from runs.engine.values import Json, as_text
from runs.models import CallState, Cause, OutsideCall, User
from runs.state.events import if_kept
from runs.state.outside_calls import CallEdit, call_approvals, call_overrides, edits_of, holds_side_effects, why_barred
from runs.state.run_state import RunState, value_of
from runs.web.presenters.flags import Flag
from runs.web.presenters.outside.lines import why_held

MOST_CARDS = 10
_LONG_ARGUMENT = 300


@dataclass(frozen=True)
class CallArgument:
    name: str
    value: Json
    is_given: bool
    against_step: FieldChange | None  # how it differs from the step that the call most resembles
    flags: tuple[Flag, ...]

    @property
    def is_long(self) -> bool:
        return len(text := as_text(self.value)) > _LONG_ARGUMENT or "\n" in text


@dataclass(frozen=True)
class Given:
    """One person's approval of a call."""

    by: str
    comment: str
    is_override: bool


@dataclass(frozen=True)
class CallCard:
    run: int
    number: int
    key: str
    revision: int
    url: str
    tool: str
    cause: str
    resembles: StepChange | None
    arguments: tuple[CallArgument, ...]
    flags: tuple[Flag, ...]  # those that belong to no one argument
    file_diff: FileDiff | None
    edits: list[CallEdit]
    approvals: tuple[Given, ...]
    missing: Missing
    held: str  # for how long it would still wait once it is allowed
    is_denied: bool
    needs_override: bool
    can_decide: bool
    can_override: bool
    can_grant: bool
    why_not_allow: str  # for someone who may decide

    @property
    def is_allowed(self) -> bool:
        """Whether people have done their part, and it only waits for its run."""
        return not (self.missing or self.needs_override or self.is_denied)


def waiting_calls(state: RunState, chosen: int | None) -> list[OutsideCall]:
    """The oldest departures, after the one that the reader has asked for."""
    waiting = state.run.outside_calls.filter(state=CallState.DEPARTED).select_related("asked", "cause", "diff")
    first = list(waiting.filter(number=chosen)) if chosen else []
    return list(dict.fromkeys([*first, *waiting.order_by("number")[:MOST_CARDS]]))


def resembled_step(call: OutsideCall) -> StepChange | None:
    cause, diff = if_kept(Cause, value_of(call.cause)), if_kept(PlanDiff, value_of(call.diff))
    return diff.steps[0] if cause and cause.steps and diff and diff.steps else None


class CardMaker:
    def __init__(self, state: RunState, rights: Rights, user: User | None) -> None:
        """`user` is None where the policy treats everyone with these rights alike."""
        self._state, self._rights, self._user = state, rights, user
        self._edits = edits_of(state.run)

    def card(self, call: OutsideCall, checked: CheckedCall) -> CallCard:
        run, policy, rights = self._state.run, self._state.scope.policy, self._rights
        approvals = call_approvals(run, call, policy)
        overridden = call_overrides(run, approvals)
        flags = [Flag(each, is_overridden=each in overridden) for each in checked.report.findings]
        step, cause = resembled_step(call), if_kept(Cause, value_of(call.cause))
        arguments = _arguments(call, step, flags)
        placed = {flag.finding for argument in arguments for flag in argument.flags}
        missing = missing_approvals(policy, checked.report.all, [each.user for each in approvals])
        needs_override = not overridden.issuperset(checked.report.having(Effect.OVERRIDE))
        is_held = call.side_effect and holds_side_effects(run)
        barred = self._user and why_barred(self._user, run, call, policy)
        return CallCard(
            run=run.pk,
            number=call.number,
            key=call.key,
            revision=call.revision,
            url=reverse("call", args=[run.pk, call.number]),
            tool=call.tool,
            cause=cause.detail if cause else "",
            resembles=step,
            arguments=arguments,
            flags=tuple(flag for flag in flags if flag.finding not in placed),
            file_diff=checked.file_diff(call.old_text),
            edits=self._edits[call.number],
            approvals=tuple(Given(a.user.username, value_of(a.comment) or "", bool(a.overridden)) for a in approvals),
            missing=missing,
            held=why_held(run) if is_held else "",
            is_denied=bool(checked.report.having(Effect.DENY)),
            needs_override=needs_override,
            can_decide=rights.decide,
            can_override=needs_override and rights.override and not barred,
            can_grant=rights.decide and not (rights.is_own_work or why_never_granted(checked)),
            why_not_allow=barred or self._why_adds_nothing([each.user for each in approvals], missing),
        )

    def _why_adds_nothing(self, approvers: list[User], missing: Missing) -> str:
        if missing and self._user in approvers:
            return "You have approved it."
        return "" if missing.is_lessened_by(self._rights.groups) else "You are in no group that it waits for."


def _arguments(call: OutsideCall, step: StepChange | None, flags: list[Flag]) -> tuple[CallArgument, ...]:
    planned = {each.field.removeprefix("args."): each for each in step.fields if each.field != "tool"} if step else {}
    return tuple(
        CallArgument(
            name,
            call.args.get(name),
            name in call.args,
            _as_it_is_now(planned[name], name, call) if name in planned else None,
            tuple(flag for flag in flags if _is_at(flag.finding, name)),
        )
        for name in call.args | planned
    )


def _as_it_is_now(change: FieldChange, name: str, call: OutsideCall) -> FieldChange | None:
    """The difference was noted when the call departed, and someone may have edited the argument since."""
    if name not in call.args:
        return None if change.kind == "added" else change.model_copy(update={"kind": "removed", "after": None})
    if change.kind == "added":
        return change
    is_same = change.before == call.args[name] and type(change.before) is type(call.args[name])
    return None if is_same else change.model_copy(update={"kind": "changed", "after": call.args[name]})


def _is_at(finding: Finding, name: str) -> bool:
    return finding.field == f"args.{name}"
