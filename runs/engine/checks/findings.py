from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from operator import not_

from pydantic import BaseModel, Field

from runs.engine.policy.schema import Effect


class Code(StrEnum):
    """The kinds of finding. If one field has several findings with the same effect, the earliest kind here is shown."""

    POLICY_ERROR = "policy_error"
    INVALID_PLAN = "invalid_plan"
    TOO_MANY_STEPS = "too_many_steps"
    TOO_MANY_ITEMS = "too_many_items"
    DUPLICATE_ID = "duplicate_id"
    UNKNOWN_DEPENDENCY = "unknown_dependency"
    CYCLE = "cycle"
    UNKNOWN_TOOL = "unknown_tool"
    INVALID_ARGUMENT = "invalid_argument"
    BAD_REFERENCE = "bad_reference"
    PLACEHOLDER = "placeholder"
    HIDDEN_VALUE = "hidden_value"
    PATH_TRAVERSAL = "path_traversal"
    TOOL_NOT_ALLOWED = "tool_not_allowed"
    PATH_DENIED = "path_denied"
    HOST_DENIED = "host_denied"
    DUPLICATE_STEP = "duplicate_step"
    WRITE_CONFLICT = "write_conflict"
    MISSING_FILE = "missing_file"
    CHANGED_SINCE = "changed_since"
    UNUSABLE_FILE = "unusable_file"
    NEEDS_ENCODING = "needs_encoding"
    NEEDS_MODEL = "needs_model"
    OVER_BUDGET = "over_budget"
    RULE = "rule"
    GUARDED_PATH = "guarded_path"
    REPEATS_EFFECT = "repeats_effect"
    LATE_ARGUMENTS = "late_arguments"
    DRIFT = "drift"
    PATHS_UNCHECKED = "paths_unchecked"
    NO_INPUT = "no_input"
    ESCAPED_DOLLAR = "escaped_dollar"
    GUESSED_ENCODING = "guessed_encoding"


class Finding(BaseModel, frozen=True):
    step: int | None
    field: str
    code: Code
    effect: Effect
    message: str
    group: str = Field("", exclude_if=not_, description="With the effect `approval`: the group that must approve.")

    @property
    def blocks(self) -> bool:
        return self.effect in (Effect.DENY, Effect.OVERRIDE)

    @property
    def guards_call(self) -> bool:
        """Whether a group must approve the call itself. A rule on files lets a draft be changed before that."""
        return self.effect is Effect.APPROVAL and self.code is Code.RULE

    @property
    def where(self) -> str:
        return f"{'plan' if self.step is None else f'step {self.step}'}, {self.field}"

    @property
    def with_step(self) -> str:
        """The message with the step's number in front, for showing it away from that step."""
        return self.message if self.step is None else f"Step {self.step}: {self.message}"


def finding(step: int | None, field: str, code: Code, message: str, effect: Effect = Effect.DENY) -> Finding:
    return Finding(step=step, field=field, code=code, effect=effect, message=message)


def groups_in(findings: Iterable[Finding]) -> list[str]:
    """The groups from each of which these findings ask for an approval."""
    return sorted({each.group for each in findings if each.group})


@dataclass(frozen=True)
class GroupApprovals:
    """The steps that groups have approved, each with its group."""

    steps: frozenset[tuple[int | None, str]] = frozenset()

    @classmethod
    def of(cls, findings: Iterable[Finding]) -> "GroupApprovals":
        return cls(frozenset((each.step, each.group) for each in findings if each.group))

    def covers(self, found: Finding) -> bool:
        return (found.step, found.group) in self.steps


@dataclass(frozen=True)
class Report:
    all: tuple[Finding, ...]

    @classmethod
    def of(cls, findings: Iterable[Finding]) -> "Report":
        return cls(tuple(dict.fromkeys(findings)))

    @cached_property
    def findings(self) -> list[Finding]:
        """The findings that people are shown: the most serious one for each field, and one for each group."""
        effects, codes = list(Effect), list(Code)
        shown: dict[tuple[int | None, str, str], Finding] = {}
        for each in sorted(self.all, key=lambda f: (effects.index(f.effect), codes.index(f.code))):
            shown.setdefault((each.step, each.field, each.group), each)
        return sorted(shown.values(), key=lambda f: -1 if f.step is None else f.step)

    def having(self, effect: Effect) -> list[Finding]:
        """All findings with this effect. Hidden ones count too: a `confirm` behind an `override` still pauses."""
        return [each for each in self.all if each.effect == effect]

    @property
    def blocked(self) -> bool:
        return any(each.blocks for each in self.all)
