"""The check of one call against its tool and the policy. It runs at save, at approval and just before the call."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from runs.engine.checks.approvers import approval_finding, guarded_paths
from runs.engine.checks.findings import Code, Finding, finding
from runs.engine.checks.marks import marks_in_arguments, mask_over_secret
from runs.engine.checks.named_files import denied_files
from runs.engine.checks.planned import PlannedCall
from runs.engine.deadline import check_time
from runs.engine.plans import references
from runs.engine.plans.history import EffectOutcome, PastEffect
from runs.engine.plans.schema import Step
from runs.engine.policy.patterns import composed
from runs.engine.policy.schema import Effect, Policy, matching
from runs.engine.schemas import Breach, hint
from runs.engine.toolkit.scope import Scope
from runs.engine.toolkit.tool import Tool
from runs.engine.values import JsonObject, place, shorten, storable

_PATH_CODES = {"invalid": Code.INVALID_ARGUMENT, "outside": Code.PATH_TRAVERSAL}
_EARLIER_OUTCOMES = {
    EffectOutcome.DONE: "has already done {}",
    EffectOutcome.SKIPPED: "was to do {}, and was skipped",
    EffectOutcome.IN_DOUBT: "has already tried {}. It did not end well, but may have had its effect",
}


def unknown_tool(step: Step, scope: Scope) -> Finding:
    return finding(step.id, "tool", Code.UNKNOWN_TOOL, _no_tool(step.tool, scope))


def _no_tool(name: str, scope: Scope) -> str:
    if not name:
        return "Choose a tool for this step."
    if name in scope.external:
        return f"`{name}` runs elsewhere, so only a run that is submitted with `execute: false` can use it."
    return scope.outage(name) or f"There is no tool `{shorten(name)}`{hint(name, scope.catalog)}. Choose another."


def check_call(call: PlannedCall) -> Iterator[Finding]:
    """The findings about the call or, if it is a loop whose list is known, about each of its items."""
    for each in call.each_call:
        check_time()
        yield from (_naming_item(found, each) for found in _check_one(each))


def _naming_item(found: Finding, call: PlannedCall) -> Finding:
    """Say which item is at fault, where the message does not quote the value."""
    if not (call.item and found.blocks and found.code in (Code.INVALID_ARGUMENT, Code.RULE, Code.HIDDEN_VALUE)):
        return found
    varying = (use for use in references.uses(call.step.args, in_loop=True) if use.reference.step == references.ITEM)
    if found.field not in ("args", *(argument_field(use.where) for use in varying)):
        return found
    return found.model_copy(update={"message": f"Item {call.item}: {found.message}"})


def _check_one(call: PlannedCall) -> Iterator[Finding]:
    for check in (
        *(_tool, _arguments, marks_in_arguments, mask_over_secret, _inputs),
        *(_paths, denied_files, _hosts, _rules, guarded_paths),
        *(late_arguments, model_faults, _nested_tools, _estimate),
    ):
        yield from check(call)


def argument_field(path: references.Path) -> str:
    return place(("args", *path[:1]))


def _tool(call: PlannedCall) -> Iterator[Finding]:
    if call.tool.judged_by_paths_alone:
        return
    policy, name, step = call.scope.policy, call.tool.name, call.step.id

    def entry_in(entries: list[str]) -> str | None:
        return matching(entries, name) or next((each for each in entries if each and each == call.tool.family), None)

    if glob := entry_in(policy.tools.deny):
        yield finding(step, "tool", Code.TOOL_NOT_ALLOWED, f"The policy denies `{glob}` (tools.deny).")
    elif not entry_in(policy.tools.allow):
        message = f"`{name}` is not among the tools that plans may use (tools.allow)."
        message += f" The entry `{call.tool.family}` allows it and its like." if call.tool.family else ""
        yield finding(step, "tool", Code.TOOL_NOT_ALLOWED, message, Effect(policy.unlisted))
    if entry_in(policy.tools.confirm):
        message = f"The policy pauses before every `{name}` for a person to confirm it (tools.confirm)."
        yield finding(step, "tool", Code.RULE, message, Effect.CONFIRM)
    for argument, message in call.tool.reasons_to_confirm(call.known):
        yield finding(step, f"args.{argument}", Code.RULE, message, Effect.CONFIRM)
    if not call.tool.declares_its_paths(policy):
        message = f"The policy cannot tell which files `{name}` uses (tools.path_args)."
        yield finding(step, "tool", Code.PATHS_UNCHECKED, message, Effect.WARN)


def _sentence(breach: Breach) -> str:
    return f"`{shorten(place(breach.path)) or 'args'}` {breach.message}."


def _arguments(call: PlannedCall) -> Iterator[Finding]:
    for breach in call.invalid:
        yield finding(call.step.id, argument_field(breach.path), Code.INVALID_ARGUMENT, _sentence(breach))
    if (choices := call.tool.one_of) and len(given := [name for name in choices if name in call.args]) != 1:
        message = f"Give {' or '.join(f'`{name}`' for name in choices)}{', but only one of them' if given else ''}."
        yield finding(call.step.id, f"args.{(given or choices[:1])[-1]}", Code.INVALID_ARGUMENT, message)
    for name, message in (
        *call.tool.reference_faults(call.step.args, in_loop=call.step.is_loop),
        *call.tool.faults(call.known, call.scope.policy),
    ):
        yield finding(call.step.id, f"args.{name}", Code.INVALID_ARGUMENT, message)


def _inputs(call: PlannedCall) -> Iterator[Finding]:
    if call.tool.needs_inputs and not call.step.depends_on:
        message = "This step waits for no other, so it is given nothing to work from. Add the steps that it should use."
        yield finding(call.step.id, "depends_on", Code.NO_INPUT, message, Effect.WARN)


def _paths(call: PlannedCall) -> Iterator[Finding]:
    for touch, verdict in call.paths:
        field = f"args.{touch.argument}"
        if verdict.refusal:
            effect = Effect(call.scope.policy.unlisted) if verdict.refusal == "unlisted" else Effect.DENY
            code = _PATH_CODES.get(verdict.refusal, Code.PATH_DENIED)
            yield finding(call.step.id, field, code, verdict.message, effect)


def _hosts(call: PlannedCall) -> Iterator[Finding]:
    for each in call.destinations:
        if each.refusal:
            effect = Effect(call.scope.policy.unlisted) if each.refusal == "unlisted" else Effect.DENY
            yield finding(call.step.id, f"args.{each.argument}", Code.HOST_DENIED, each.message, effect)


def _rules(call: PlannedCall) -> Iterator[Finding]:
    if call.tool.judged_by_paths_alone:
        return
    rules = [rule for rule in call.scope.policy.rules if matching([rule.tool], call.tool.name) and not rule.writes]
    # A rule must hold however a path is spelt, and however the rule or an argument composes its accents.
    judged = replace(call, args=storable(normalised_arguments(call), composed)) if rules else call
    for rule in rules:
        if rule.approvers and not rule.require:
            yield approval_finding(call.step.id, "tool", rule, f"`{call.tool.name}`")
        for breach in judged.breaches(storable(rule.require, composed)):
            field = argument_field(breach.path)
            if rule.approvers:
                yield approval_finding(call.step.id, field, rule, f"{_sentence(breach)} Anything else")
            else:
                message = f"{(breach.keyword and rule.message) or _sentence(breach)} (rule `{rule.name}`)"
                yield finding(call.step.id, field, Code.RULE, message, rule.effect)


def normalised_arguments(call: PlannedCall) -> JsonObject:
    args = dict(call.args)
    for touch, verdict in call.paths:
        value = args.get(touch.argument)
        if isinstance(value, list):
            args[touch.argument] = [composed(verdict.path) if item == touch.path else item for item in value]
        elif value == touch.path:
            args[touch.argument] = composed(verdict.path)
    return args


def repeated_effects(call: PlannedCall, effects: Iterable[PastEffect]) -> Iterator[Finding]:
    # Running a command again, such as the tests, is no mistake, and a person sees whatever it changes.
    for effect in () if call.tool.changes_unseen else effects:
        # A loop that has begun can be edited and keep its id, so its items count against the same step too.
        is_other = effect.step != call.step.id or effect.is_item
        if effect.tool == call.tool.name and is_other and _is_repeated(effect, call):
            happened = _EARLIER_OUTCOMES[effect.outcome].format(
                "one of these items" if call.is_loop else "exactly this"
            )
            message = f"Step {effect.step} {happened}. So a person must confirm it."
            yield finding(call.step.id, "args", Code.REPEATS_EFFECT, message, Effect.CONFIRM)


def _is_repeated(effect: PastEffect, call: PlannedCall) -> bool:
    if call.step.is_loop:  # there can be 200 on each side, which is too many to judge the paths of each pair
        return not effect.is_kept and any(each.sent == effect.args for each in call.each_call)
    earlier = replace(call, args=call.tool.defaults(call.step.description) | effect.args, unresolved=())
    return normalised_arguments(earlier) == normalised_arguments(call)


def late_arguments(call: PlannedCall) -> Iterator[Finding]:
    if _needs_confirmation(call.tool, call.known, call.scope.policy):
        if references.steps_named(call.step.for_each):
            message = "The run pauses here once, for a person to see every item and confirm them all."
            yield finding(call.step.id, "for_each", Code.LATE_ARGUMENTS, message, Effect.CONFIRM)
            return
        for use in references.uses(call.step.args):
            message = "The run pauses here, for a person to see the real value and confirm it."
            yield finding(call.step.id, argument_field(use.where), Code.LATE_ARGUMENTS, message, Effect.CONFIRM)


def model_faults(call: PlannedCall) -> Iterator[Finding]:
    if call.scope.has_model:
        return
    message = "This needs a model, and there is none. Set ANTHROPIC_API_KEY and restart, or take this out of the plan."
    if name := call.tool.needs_model(call.args):
        yield finding(call.step.id, f"args.{name}", Code.NEEDS_MODEL, message)
    if call.step.expect and call.step.expect.judge:
        yield finding(call.step.id, "expect.judge", Code.NEEDS_MODEL, message)


def _nested_tools(call: PlannedCall) -> Iterator[Finding]:
    for name in call.tool.nested_tools(call.known):
        tool, policy = call.scope.catalog.get(name), call.scope.policy
        if tool is None:
            yield finding(call.step.id, "args.tools", Code.UNKNOWN_TOOL, _no_tool(name, call.scope))
        elif tool.side_effect or not tool.nestable:
            message = f"`{name}` cannot be used inside a step. Only tools that just read can."
            yield finding(call.step.id, "args.tools", Code.INVALID_ARGUMENT, message)
        elif not policy.allows_tool(name) or matching(policy.tools.confirm, name):
            message = f"The policy does not let `{name}` run without a person, so it cannot be used inside a step."
            yield finding(call.step.id, "args.tools", Code.TOOL_NOT_ALLOWED, message)
        elif refusal := _refusal_to_run_unconfirmed(tool, tool.defaults(""), policy):
            yield finding(call.step.id, "args.tools", Code.TOOL_NOT_ALLOWED, refusal)


def _needs_confirmation(tool: Tool, args: JsonObject, policy: Policy) -> bool:
    """Whether a person must confirm the arguments that the plan does not spell out, because they are
    written or sent.
    """
    is_weighty = tool.side_effect or tool.uses_network(args, policy)
    return is_weighty and not matching(policy.tools.no_confirm, tool.name)


def _refusal_to_run_unconfirmed(tool: Tool, args: JsonObject, policy: Policy) -> str | None:
    if _needs_confirmation(tool, args, policy):
        return (
            f"Inside a step, `{tool.name}` would send out what no person has seen. "
            "Give it a step of its own, or ask an admin to let it run unconfirmed (tools.no_confirm)."
        )
    return None


def _estimate(call: PlannedCall) -> Iterator[Finding]:
    estimate, allowed = call.tool.estimate(call.known), call.scope.policy.max_model_calls
    if estimate and estimate.most_calls > allowed:
        message = f"This can make {estimate.most_calls:,} model calls; the policy allows {allowed:,} (max_model_calls)."
        yield finding(call.step.id, "args", Code.OVER_BUDGET, message)


def nested_refusal(call: PlannedCall) -> str | None:
    """Why a running tool may not make this call, or None if it may. A call that would need a person is refused."""
    if call.scope.policy_file.error:
        return call.scope.policy_file.error
    if call.tool.side_effect or not call.tool.nestable:
        return f"`{call.tool.name}` cannot be used inside a step."
    if refusal := _refusal_to_run_unconfirmed(call.tool, call.known, call.scope.policy):
        return refusal
    return " ".join(each.message for each in check_call(call) if each.effect is not Effect.WARN) or None
