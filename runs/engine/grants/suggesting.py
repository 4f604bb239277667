"""A pattern for "calls like this one". It errs on the narrow side, since a person can widen it."""

import posixpath
import shlex
from collections.abc import Iterator
from contextlib import suppress

from runs.engine.checks.planned import FILE_NAME, FILE_TEXT, PlannedCall
from runs.engine.grants.commands import CommandPattern
from runs.engine.grants.patterns import ANYTHING, ArgumentPattern, CallPattern, Match, other_arguments
from runs.engine.grants.shell import simple_command
from runs.engine.toolkit.paths import Access


def suggested(call: PlannedCall) -> CallPattern:
    tool = call.tool
    shaped = {name: pattern for name in call.given if (pattern := _shaped(name, call))}
    free = [*tool.incidental_arguments]
    if any(each.match is Match.PATH for each in shaped.values()):
        free += other_arguments(tool, call.scope) if tool.edits_files else [n for n in call.given if n in FILE_TEXT]
    exact = {name: ArgumentPattern(match=Match.EXACT, value=value) for name, value in call.given.items()}
    return CallPattern(tool=tool.name, args=exact | dict.fromkeys(free, ANYTHING) | shaped)


def _shaped(name: str, call: PlannedCall) -> ArgumentPattern | None:
    """The first pattern that can be used and fits the call itself, if the argument is a command or a path."""
    if not isinstance(value := call.given[name], str):
        return None
    used = [verdict.path for touch, verdict in call.paths if touch.argument == name]
    with suppress(ValueError):
        if name == call.tool.command_argument:
            match, texts = Match.COMMAND, [each for each in _commands(value) if not CommandPattern.of(each).warning]
        elif used or name in FILE_NAME:
            path = used[0] if used else call.scope.workspace.rules.judge(value, Access.LIST).path
            folder = posixpath.dirname(path)
            match, texts = Match.PATH, [f"{folder}/**" if folder.strip("/") else path]
        else:
            return None
        patterns = (ArgumentPattern(match=match, value=text) for text in texts)
        return next((each for each in patterns if not each.why_not(name, call)), None)
    return None


def _commands(command: str) -> Iterator[str]:
    """The same command for the files of that kind in the same folder, or else just the same command."""
    *start, last = simple_command(command)
    folder, name = posixpath.split(last)
    if start and folder.strip("/") and (ending := posixpath.splitext(name)[1]):
        yield f"{shlex.join(start)} {shlex.quote(f'{folder}/')}*{shlex.quote(ending)}"
    yield command.strip()
