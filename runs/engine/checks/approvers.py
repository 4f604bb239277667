"""The findings of the rules that ask for the approval of a group."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from runs.engine.checks.findings import Code, Finding
from runs.engine.checks.named_files import undeclared_paths
from runs.engine.checks.planned import PlannedCall
from runs.engine.deadline import check_time
from runs.engine.policy.schema import Effect, Policy, Rule, matching
from runs.engine.toolkit.errors import ToolError
from runs.engine.toolkit.paths import Access
from runs.engine.toolkit.walk import walk
from runs.engine.values import counted, shorten


def approval_finding(step: int, field: str, rule: Rule, what: str) -> Finding:
    """`what` is the subject of the message's sentence."""
    message = f"{what} needs an approval from the group `{rule.approvers}`. {rule.message}".strip()
    return Finding(
        step=step,
        field=field,
        code=Code.GUARDED_PATH if rule.writes else Code.RULE,
        effect=Effect.APPROVAL,
        message=f"{message} (rule `{rule.name}`)",
        group=rule.approvers,
    )


def guarded_paths(call: PlannedCall) -> Iterator[Finding]:
    """For the files that the call's arguments say it will change."""
    if not (call.tool.side_effect and (rules := _rules_on_writes(call.scope.policy, call.tool.name))):
        return
    declared = ((use.argument, verdict.path) for use, verdict in call.paths if use.access is Access.WRITE)
    for argument, path in (*declared, *undeclared_paths(call)):
        for rule in rules:
            if pattern := next(filter(None, map(rule.pattern_for, _reached_through(path, call))), None):
                yield approval_finding(call.step.id, f"args.{argument}", rule, f"A change to `{pattern}`")


def _reached_through(path: str, call: PlannedCall) -> Iterator[str]:
    """Someone else's tool that is given a folder may change any file in it."""
    yield path
    if not call.tool.strict_paths:
        with suppress(ToolError):  # it is no folder
            yield from (entry.path for entry in walk(call.scope.workspace, path) if check_time())


def guarded_changes(step: int, tool: str, paths: Iterable[str], policy: Policy) -> Iterator[Finding]:
    """For files that a call has changed on a draft. Each rule gives one finding, however many files it covers."""
    changed = sorted(paths)
    for rule in _rules_on_writes(policy, tool):
        if covered := [path for path in changed if rule.pattern_for(path)]:
            others = f" and {counted(len(covered) - 1, 'other file')}" if len(covered) > 1 else ""
            yield approval_finding(step, "changes", rule, f"The change to `{shorten(covered[0], 120)}`{others}")


def unnamed_guarded_changes(call: PlannedCall, paths: Iterable[str], policy: Policy) -> Iterator[Finding]:
    """For those of a call's changes that `guarded_paths` could not tell from its arguments."""
    return guarded_changes(call.step.id, call.tool.name, {*paths} - {*call.files(Access.WRITE)}, policy)


def _rules_on_writes(policy: Policy, tool: str) -> list[Rule]:
    return [rule for rule in policy.rules if rule.writes and matching([rule.tool], tool)]
