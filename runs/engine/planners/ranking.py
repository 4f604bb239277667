"""Ranks alternative plans by what was measured of them. No model judges."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from pathlib import PurePosixPath

from pydantic import BaseModel

from runs.engine.checks.findings import Finding
from runs.engine.toolkit.changes import ChangeSet
from runs.engine.values import counted

_TEST_FOLDERS = {"test", "tests", "testing", "spec", "specs", "__tests__", "__snapshots__", "testdata"}
_TEST_FILES = (
    *("test_*", "test.*", "tests.*", "*_test.*", "*_tests.*", "*.test.*", "*_spec.*", "*.spec.*"),
    *("*Test.*", "*Tests.*"),
)
# These say which tests run, so even a new one can switch tests off.
_TEST_SETTINGS = ("conftest.py", "pytest.ini", "tox.ini", "jest.config.*", "vitest.config.*", ".mocharc.*")
# These programs take from a file what they are to run.
_RUNNER_SETTINGS = {
    "make": ("Makefile", "makefile", "GNUmakefile", "*.mk"),
    "pytest": ("pyproject.toml", "setup.cfg"),
    **dict.fromkeys(("npm", "npx", "yarn", "pnpm"), ("package.json",)),
}
# A file that a command runs: its first word, or the one after an interpreter and its options.
_SCRIPT = re.compile(
    r"""(?:^|[;&|(\n]|\b(?:sh|bash|python[\d.]*|node|ruby|perl)(?= ))(?=\s*(?:-[\w-]+\s+)*['"]?([\w./-]+))"""
)


class Verdict(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    BLOCKED = "blocked"


class Measure(BaseModel, frozen=True):
    """What was found when a plan was checked, and tried on a draft."""

    findings: tuple[Finding, ...] = ()
    preview_passed: bool = True
    check_passed: bool | None = None  # None if no check was given. One that could not run has not passed
    left_out: int = 0  # the parts of the task that the plan says it does not do
    cuts: tuple[str, ...] = ()  # what its preview has shown that it does only in part
    not_tried: tuple[int, ...] = ()  # steps that can change files and run only after approval, so no measure has them
    changed_tests: tuple[str, ...] = ()
    files: int = 0
    added: int = 0
    removed: int = 0
    size: int = 0  # the changed lines. A file whose change has no lines to show counts as one
    without_diff: int = 0  # the files whose old content it replaces or deletes with no lines to show, as in a database
    cost_usd: float | None = 0
    tokens: int = 0

    @property
    def blocking(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.blocks]

    @property
    def verdict(self) -> Verdict:
        if self.blocking:
            return Verdict.BLOCKED
        return Verdict.PASSED if self.preview_passed and self.check_passed is not False else Verdict.FAILED


@dataclass(frozen=True)
class _Criterion:
    badness: Callable[[Measure], tuple[float, ...]]
    lost: Callable[[Measure, Measure], str]  # what is said of the first, which loses to the second on this


def _larger(loser: Measure, winner: Measure) -> str:
    if loser.size == winner.size:
        return f"changes more files, {loser.files:,} against {winner.files:,}"
    return f"makes a larger change, {counted(loser.size, 'line')} against {winner.size:,}"


_CRITERIA = (
    _Criterion(lambda m: (bool(m.blocking),), lambda *_: "is blocked"),
    _Criterion(lambda m: (not m.preview_passed,), lambda *_: "failed in its preview"),
    _Criterion(lambda m: (m.check_passed is False,), lambda *_: "did not pass the check"),
    _Criterion(lambda m: (m.left_out,), lambda m, _: f"leaves out {counted(m.left_out, 'part')} of the task"),
    _Criterion(lambda m: (bool(m.cuts),), lambda *_: "would be only partly done"),
    # Before the size, or a plan would be the smaller for each change that its preview could not make.
    _Criterion(lambda m: (bool(m.not_tried),), lambda *_: "has changes that could not be tried"),
    # Before the size, or deleting the test that fails would be the smallest fix.
    _Criterion(lambda m: (bool(m.changed_tests),), lambda *_: "changes the tests"),
    _Criterion(lambda m: (m.without_diff,), lambda m, _: f"changes {counted(m.without_diff, 'file')} with no diff"),
    _Criterion(lambda m: (m.size, m.files), _larger),
    _Criterion(lambda m: (m.cost_usd or 0, m.tokens), lambda *_: "makes as large a change, and cost more"),
)


@dataclass(frozen=True)
class Place:
    rank: int
    reason: str


def ranking(measures: Mapping[int, Measure]) -> dict[int, Place]:
    """The place of each alternative, by its number, with the best first. Of equal ones, the earlier comes first."""
    order = sorted(measures, key=lambda number: ([each.badness(measures[number]) for each in _CRITERIA], number))
    places = {}
    for index, number in enumerate(order):
        if index:
            above = order[index - 1]
            reason = f"Behind plan {above}: it {_why_behind(measures[number], measures[above])}."
        elif len(order) > 1:
            reason = f"Ahead of plan {order[1]}, which {_why_behind(measures[order[1]], measures[number])}."
        else:
            reason = "There is no other plan to compare it with."
        places[number] = Place(index + 1, reason)
    return places


def _why_behind(loser: Measure, winner: Measure) -> str:
    deciding = (each for each in _CRITERIA if each.badness(loser) != each.badness(winner))
    return next((each.lost(loser, winner) for each in deciding), "measures the same, and has a higher number")


def changed_tests(changes: ChangeSet, check: str) -> tuple[str, ...]:
    """The changed files that could make the tests ask for less. A new test only asks for more."""
    # By name alone, since the command can change its folder first.
    scripts = [name for script in _SCRIPT.findall(check) if (name := PurePosixPath(script).name)]
    runners = [name for word in re.findall(r"\w+", check) for name in _RUNNER_SETTINGS.get(word, ())]
    return tuple(
        change.path
        for change in changes.items
        if _matches(change.path, [*_TEST_SETTINGS, *runners])
        or (change.before and (_matches(change.path, scripts) or _is_test(change.path)))
    )


def _is_test(path: str) -> bool:
    return _matches(path, _TEST_FILES) or not _TEST_FOLDERS.isdisjoint(path.lower().split("/")[:-1])


def _matches(path: str, patterns: Iterable[str]) -> bool:
    return any(map(PurePosixPath(path).match, patterns))
