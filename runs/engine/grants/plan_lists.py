"""The paths and commands that come with an agent's plan, and the grants that they become when people allow it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from runs.engine.grants.commands import CommandPattern
from runs.engine.grants.paths import PathPattern
from runs.engine.grants.patterns import (
    ANYTHING,
    MOST_PATTERNS,
    ArgumentPattern,
    CallPattern,
    Match,
    other_arguments,
    path_arguments,
)
from runs.engine.toolkit.paths import Access
from runs.engine.toolkit.scope import Scope
from runs.engine.toolkit.tool import Tool
from runs.engine.values import Json, JsonObject, as_text, shorten


@dataclass(frozen=True)
class Entry:
    """One line of a list. Its sentences have code between backticks."""

    text: str
    words: str = ""  # what it covers
    warning: str = ""
    fault: str = ""  # why it cannot be used


@dataclass(frozen=True)
class PlanLists:
    paths: list[Entry]
    commands: list[Entry]
    tool: Tool
    scope: Scope

    @classmethod
    def of(cls, args: JsonObject, tool: Tool, scope: Scope) -> "PlanLists":
        def path(text: str) -> Entry:
            pattern = PathPattern.of(text)
            return Entry(text, pattern.words, pattern.warning(scope.workspace.rules, Access.WRITE))

        def command(text: str) -> Entry:
            pattern = CommandPattern.of(text)
            return Entry(text, pattern.words, pattern.warning)

        return cls(list(_entries(args, "paths", path)), list(_entries(args, "commands", command)), tool, scope)

    @property
    def faults(self) -> list[str]:
        return [each.fault for each in (*self.paths, *self.commands) if each.fault]

    def patterns(self) -> Iterator[CallPattern]:
        """One for each tool. A file may be changed in any way, but a command gets no argument that alters it."""
        catalog = self.scope.catalog
        paths, commands = ([each.text for each in side if not each.fault] for side in (self.paths, self.commands))
        for tool in (catalog[name] for name in self.tool.editing_tools if paths and name in catalog):
            if written := [name for name, access in path_arguments(tool, self.scope).items() if access is Access.WRITE]:
                within = dict.fromkeys(written, ArgumentPattern(match=Match.PATH, value=paths))
                free = dict.fromkeys(other_arguments(tool, self.scope), ANYTHING)
                yield CallPattern(tool=tool.name, args=within | free)
        for tool in (catalog[name] for name in self.tool.shell_tools if commands and name in catalog):
            if tool.command_argument:
                fitting = {tool.command_argument: ArgumentPattern(match=Match.COMMAND, value=commands)}
                yield CallPattern(tool=tool.name, args=fitting | dict.fromkeys(tool.incidental_arguments, ANYTHING))


def _entries(args: JsonObject, name: str, explain: Callable[[str], Entry]) -> Iterator[Entry]:
    given: Json = args.get(name) or []
    if not isinstance(given, list) or not all(isinstance(each, str) for each in given):
        yield Entry(shorten(as_text(given)), fault=f"`{name}` must be a list of patterns, each as text.")
    elif len(given) > MOST_PATTERNS:
        yield Entry("", fault=f"There are {len(given):,} {name}; the limit is {MOST_PATTERNS}. Use `*` to join some.")
    else:
        for text in dict.fromkeys(filter(None, map(str.strip, given))):
            try:
                yield explain(text)
            except ValueError as fault:
                yield Entry(text, fault=str(fault))
