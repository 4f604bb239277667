"""Which calls a grant covers: one tool, and a pattern for each argument that a call may have."""

import hashlib
from enum import StrEnum
from typing import Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from runs.engine.checks.outside import CheckedCall, is_same_value
from runs.engine.checks.planned import PlannedCall
from runs.engine.grants.commands import CommandPattern
from runs.engine.grants.limits import why_never_granted
from runs.engine.grants.paths import PathPattern
from runs.engine.grants.shell import NotSimple, simple_command
from runs.engine.toolkit.paths import Access
from runs.engine.toolkit.scope import Scope
from runs.engine.toolkit.tool import Tool
from runs.engine.values import Json, dumps, shorten

MOST_PATTERNS = 100  # for one argument


class Match(StrEnum):
    EXACT = "exact"
    ANY = "any"
    PATH = "path"
    COMMAND = "command"


class ArgumentPattern(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    match: Match
    value: Json = Field(
        None,
        description="For `exact`: the value. For `path` and `command`: a pattern, or a list of which one must fit.",
    )

    @model_validator(mode="after")
    def _is_usable(self) -> Self:
        if self.match is Match.ANY and self.value is not None:
            raise ValueError("`any` takes no value.")
        if self.match in (Match.PATH, Match.COMMAND):
            if not 0 < len(self.texts) <= MOST_PATTERNS or not all(isinstance(each, str) for each in self.texts):
                raise ValueError(f"Give a pattern as text, or a list of up to {MOST_PATTERNS}.")
            for text in self.texts:
                (PathPattern if self.match is Match.PATH else CommandPattern).of(text)
        return self

    @property
    def texts(self) -> list[str]:
        return self.value if isinstance(self.value, list) else [self.value]

    @property
    def choices(self) -> list[str]:
        """What the argument may be, in words. One of them must hold."""
        match self.match:
            case Match.ANY:
                return ["anything"]
            case Match.EXACT:
                return ["exactly this"]
            case Match.PATH:
                return [PathPattern.of(each).words for each in self.texts]
            case Match.COMMAND:
                return [CommandPattern.of(each).words for each in self.texts]

    def why_not(self, name: str, call: PlannedCall) -> str | None:
        """The rest of a sentence about the argument, if it does not fit."""
        if self.match is Match.ANY:
            return None
        if name not in call.args:
            return "is not given"
        value = call.args[name]
        if self.match is Match.EXACT:
            return None if is_same_value(value, self.value) else "has another value"
        if self.match is Match.COMMAND:
            try:
                words = simple_command(value if isinstance(value, str) else "")
            except NotSimple as fault:
                return str(fault)
            return None if any(CommandPattern.of(each).fits(words) for each in self.texts) else "is another command"
        used = [touch.path for touch, _ in call.paths if touch.argument == name]
        paths, rules = used or (value if isinstance(value, list) and value else [value]), call.scope.workspace.rules
        patterns = [PathPattern.of(each) for each in self.texts]
        fit = all(isinstance(path, str) and any(each.fits(path, rules) for each in patterns) for path in paths)
        return None if fit else "is another path"


ANYTHING = ArgumentPattern(match=Match.ANY)


class CallPattern(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    tool: str = Field(examples=["scale"])
    args: dict[str, ArgumentPattern] = Field(
        {},
        description="A call that has an argument which is not named here is not covered.",
        examples=[{"service": {"match": "exact", "value": "web"}, "replicas": {"match": "any"}}],
    )

    @property
    def hash(self) -> str:
        return hashlib.sha256(dumps(self.model_dump(mode="json")).encode()).hexdigest()

    @property
    def has_command(self) -> bool:
        return any(each.match is Match.COMMAND for each in self.args.values())

    def why_not(self, checked: CheckedCall) -> str | None:
        """Why it does not cover the call, or None if it does."""
        return self.misfit(checked.call) or why_never_granted(checked)

    def misfit(self, call: PlannedCall) -> str | None:
        if call.tool.name != self.tool:
            return "It uses another tool."
        if unnamed := sorted(call.given.keys() - self.args.keys()):
            return f"It has `{shorten(unnamed[0])}`, which the grant does not name."
        reasons = ((name, pattern.why_not(name, call)) for name, pattern in self.args.items())
        return next((f"Its `{shorten(name)}` {reason}." for name, reason in reasons if reason), self._fault(call.tool))

    def fault(self, scope: Scope) -> str | None:
        """Why it cannot be given, if it cannot."""
        tool = scope.catalog.get(self.tool)
        if tool is None:
            return None
        takes = tool.input_schema.get("properties", {})
        is_closed = tool.input_schema.get("additionalProperties") is False
        if is_closed and (unknown := sorted(self.args.keys() - takes.keys())):
            return f"`{self.tool}` has no argument `{shorten(unknown[0])}`. Leave it out."
        if needed := [name for name in tool.input_schema.get("required", ()) if name not in self.args]:
            return f"Every call of `{self.tool}` has `{needed[0]}`, so say what it may be."
        return self._fault(tool)

    def _fault(self, tool: Tool) -> str | None:
        if tool.plan_argument:
            return f"`{tool.name}` brings a plan, which people always review. No grant covers it."
        command = self.args.get(tool.command_argument or "")
        if command and command.match not in (Match.COMMAND, Match.EXACT):
            return f"`{tool.command_argument}` is a shell command. Give it a command pattern, or its exact value."
        return None

    def warnings(self, scope: Scope) -> list[str]:
        """Where it covers more, or less, than it may seem to."""
        tool = scope.catalog.get(self.tool)
        paths, found = path_arguments(tool, scope) if tool else {}, []
        if all(each.match is Match.ANY for each in self.args.values()):
            found.append(f"It covers every call of `{self.tool}` with these arguments, whatever their values.")
        for name, pattern in self.args.items():
            if pattern.match is Match.COMMAND:
                found += [CommandPattern.of(each).warning for each in pattern.texts]
            elif pattern.match is Match.PATH and name in paths:
                found += [PathPattern.of(each).warning(scope.workspace.rules, paths[name]) for each in pattern.texts]
            elif pattern.match is Match.ANY and name in paths:
                found.append(f"`{name}` may be any file that the policy allows.")
        return list(filter(None, found))


def path_arguments(tool: Tool, scope: Scope) -> dict[str, Access]:
    """The arguments in which the tool would take a text for a path, and what it would do there."""
    fields = tool.input_schema.get("properties", {}).items()
    texts = {name: "a" for name, field in fields if isinstance(field, dict) and field.get("type") == "string"}
    return {use.argument: use.access for use in tool.touches(texts, scope.policy)}


def other_arguments(tool: Tool, scope: Scope) -> list[str]:
    """Those that are no path."""
    paths = path_arguments(tool, scope)
    return [name for name in tool.input_schema.get("properties", {}) if name not in paths]
