"""The check of a call that an outside agent asks about."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property

import rfc8785

from runs.engine.checks.calls import check_call
from runs.engine.checks.findings import Code, Finding, Report, finding
from runs.engine.checks.plan import PLAN_SECONDS, policy_error
from runs.engine.checks.planned import PlannedCall
from runs.engine.deadline import OutOfTime, time_limit
from runs.engine.mcp.listed_tools import ListedTool
from runs.engine.plans.references import escaped
from runs.engine.plans.schema import Step
from runs.engine.policy.schema import Effect
from runs.engine.toolkit.file_diff import FileDiff
from runs.engine.toolkit.paths import Access
from runs.engine.toolkit.scope import Scope
from runs.engine.values import Json, JsonObject, storable


@dataclass(frozen=True)
class CheckedCall:
    """A call with its findings, which name no step. Its arguments are real values, and never references."""

    call: PlannedCall
    report: Report

    @classmethod
    def of(cls, tool: str, args: JsonObject, scope: Scope) -> "CheckedCall":
        """A tool that nobody has described takes any arguments, and the policy judges it by its name."""
        if tool not in scope.catalog:
            scope = replace(scope, catalog={**scope.catalog, tool: ListedTool({"name": tool}, scope.policy)})
        described = scope.catalog[tool]
        call = PlannedCall(
            Step(id=0, tool=tool, args=escaped(args)), described, scope, described.defaults("") | args, ()
        )
        return cls(call, Report.of(each.model_copy(update={"step": None}) for each in _findings(call)))

    @property
    def tool(self) -> str:
        return self.call.tool.name

    @property
    def args(self) -> JsonObject:
        return self.call.given

    @property
    def scope(self) -> Scope:
        return self.call.scope

    @property
    def has_side_effect(self) -> bool:
        return self.call.tool.side_effect

    @property
    def needs_person(self) -> bool:
        """Whether it is a plan for people to review, or has a finding above `warn`."""
        return bool(self.call.tool.plan_argument) or any(each.effect is not Effect.WARN for each in self.report.all)

    @property
    def edited_file(self) -> str | None:
        """The file that it would change, if its tool edits files and nothing stands against showing how."""
        written = self.call.files(Access.WRITE) if self.call.tool.edits_files and not self.call.invalid else []
        return written[0] if written else None

    def file_diff(self, old_text: str | None) -> FileDiff | None:
        path = self.edited_file
        return None if path is None else self.call.tool.diff_from_arguments(self.args, path, old_text)

    @cached_property
    def hash(self) -> str:
        return self._hash_without(())

    @property
    def effect_hash(self) -> str:
        """The same for two calls that differ only in what does not change their effect, such as a description."""
        incidental = self.call.tool.incidental_arguments
        return self._hash_without(incidental) if incidental else self.hash

    def _hash_without(self, names: tuple[str, ...]) -> str:
        args = {name: value for name, value in self.args.items() if name not in names}
        return hashlib.sha256(rfc8785.dumps([self.tool, args])).hexdigest()


def is_same_value(one: Json, other: Json) -> bool:
    """Compared in canonical form, because Python takes True for 1. What has no such form equals nothing."""
    try:
        return rfc8785.dumps(one) == rfc8785.dumps(other)
    except rfc8785.CanonicalizationError:
        return False


def _findings(call: PlannedCall) -> list[Finding]:
    if call.scope.policy_file.error:
        return [policy_error(call.scope)]
    # The record would keep such a call masked, and the agent would be given the mask to run it with.
    message = "The call holds a secret that agentui knows, which no reviewer may see. Pass it another way."
    if secret := [
        name for name, value in call.given.items() if storable({name: value}, call.scope.mask) != {name: value}
    ]:
        return [finding(None, call.scope.mask(f"args.{secret[0]}"), Code.HIDDEN_VALUE, message)]
    try:
        with time_limit(PLAN_SECONDS):
            return list(check_call(call))
    except OutOfTime:
        return [finding(None, "args", Code.INVALID_ARGUMENT, "The arguments take too long to check. Send less.")]
