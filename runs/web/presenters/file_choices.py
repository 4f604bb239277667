"""The files that a person can choose from when a step names one that cannot be used."""

from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import islice
from pathlib import PurePosixPath

from runs.engine.checks.planned import PlannedCall
from runs.engine.plans.references import escape
from runs.engine.policy.patterns import composed
from runs.engine.toolkit.errors import ToolError
from runs.engine.toolkit.paths import Access
from runs.engine.toolkit.walk import walk
from runs.engine.toolkit.workspace import Workspace

_MOST_SEARCHED, _MOST_RANKED, _MOST_SHOWN = 10_000, 500, 12


@dataclass(frozen=True)
class NamedFile:
    """A file whose path is the whole value of an argument."""

    argument: str
    path: str
    accesses: frozenset[Access]
    must_exist: bool
    is_unlisted: bool


def named_file(call: PlannedCall | None, field: str) -> NamedFile | None:
    argument = field.removeprefix("args.")
    if call is None or not isinstance(call.step.args.get(argument), str):
        return None
    if any(use.where == (argument,) for use in call.unresolved):
        return None  # in a loop it stands for many files, and one path must not take their place
    found = [(t, verdict) for t, verdict in call.paths if t.argument == argument and t.access is not Access.LIST]
    if not found:
        return None
    verdict = found[0][1]
    accesses, must_exist = frozenset(t.access for t, _ in found), any(t.must_exist for t, _ in found)
    return NamedFile(argument, verdict.path, accesses, must_exist, verdict.refusal == "unlisted")


@dataclass(frozen=True)
class Choices:
    files: list[tuple[str, str]]  # each path, and how an argument spells it
    more: int
    is_partial: bool  # the workspace has more files than are searched


def allowed_files(workspace: Workspace, named: NamedFile, query: str) -> Choices:
    """The allowed files whose path has all the query's words, those most like the step's own file first."""
    try:
        paths = [entry.path for entry in islice(walk(workspace), _MOST_SEARCHED)]
    except ToolError:
        paths = []
    words, wanted = composed(query).casefold().split(), named.path[-200:]
    matches = (path for path in paths if all(word in composed(path).casefold() for word in words))
    found = [path for path in matches if not any(workspace.rules.judge(path, a).refusal for a in named.accesses)]
    name = PurePosixPath(wanted).name
    found.sort(key=lambda path: PurePosixPath(path).name != name)
    best = sorted(found[:_MOST_RANKED], key=lambda path: -SequenceMatcher(None, path, wanted).ratio())[:_MOST_SHOWN]
    return Choices([(path, escape(path)) for path in best], len(found) - len(best), len(paths) == _MOST_SEARCHED)
