import pytest

from runs.engine.checks.findings import Code, finding
from runs.engine.planners.alternatives import essence
from runs.engine.planners.ranking import Measure, changed_tests, ranking
from runs.engine.plans.reader import read_plan
from runs.engine.toolkit.changes import ChangeSet, FileState, PathChange
from tests.support.helpers import plan, step

# Each is better than the next in one thing, and worse than all that follow in everything that counts for less.
IN_ORDER = [
    (Measure(size=8, files=1, cost_usd=8), None),
    (Measure(size=8, files=1, cost_usd=9), "makes as large a change, and cost more"),
    (Measure(size=8, files=2, cost_usd=7), "changes more files, 2 against 1"),
    (Measure(size=9, files=1, cost_usd=6), "makes a larger change, 9 lines against 8"),
    (Measure(size=6, without_diff=1), "changes 1 file with no diff"),
    (Measure(size=5, changed_tests=("test_a.py",)), "changes the tests"),
    (Measure(size=4, not_tried=(2,)), "has changes that could not be tried"),
    (Measure(size=4, cuts=("Step 1 skipped files.",)), "would be only partly done"),
    (Measure(size=4, left_out=1), "leaves out 1 part of the task"),
    (Measure(size=3, check_passed=False), "did not pass the check"),
    (Measure(size=2, preview_passed=False), "failed in its preview"),
    (Measure(size=1, findings=(finding(1, "args.path", Code.PATH_DENIED, "Denied."),)), "is blocked"),
]


def changing(path, existed):
    old, new = (FileState(hash=letter * 64, mode=0o644) for letter in "ab")
    return ChangeSet(items=(PathChange(path=path, before=old if existed else None, after=new),))


def test_each_measure_counts_for_more_than_all_that_follow_it():
    places = ranking({12 - index: measure for index, (measure, _) in enumerate(IN_ORDER)})
    assert [(number, place.rank) for number, place in places.items()] == [(13 - n, n) for n in range(1, 13)]
    assert [place.reason for place in places.values()] == [
        "Ahead of plan 11, which makes as large a change, and cost more.",
        *(f"Behind plan {12 - index}: it {why}." for index, (_, why) in enumerate(IN_ORDER[1:])),
    ]


def test_with_no_prices_tokens_decide_and_then_the_number():
    measures = {3: Measure(cost_usd=None, tokens=1), 2: Measure(cost_usd=None, tokens=1), 1: Measure(tokens=2)}
    assert list(ranking(measures)) == [2, 3, 1]


@pytest.mark.parametrize(
    ("path", "existed", "is_flagged"),
    [
        *(
            (path, True, True)
            for path in ("src/test_a.py", "Tests/data.csv", "a_test.go", "ui/a.spec.ts", "ATest.java")
        ),
        *((path, True, False) for path in ("src/latest.py", "contest/a.py", "src/attestation.py")),
        ("tests/test_new.py", False, False),
        ("tests/conftest.py", False, True),
        ("ci/check.sh", True, True),
    ],
)
def test_changes_that_could_weaken_the_tests_are_flagged(path, existed, is_flagged):
    assert changed_tests(changing(path, existed), "cat src/latest.py && sh './ci/check.sh'") == (path,) * is_flagged


@pytest.mark.parametrize(
    ("check", "path", "existed"),
    [
        ("make check", "Makefile", True),
        ("make check", "GNUmakefile", False),
        ("npm run verify", "package.json", True),
        ("python3 -m pytest -q", "pyproject.toml", True),
        ("cd src && sh verify.sh", "src/verify.sh", True),
        ("bash -eu ci/verify.sh", "ci/verify.sh", True),
        (". ./env.sh; python3 -B verify.py", "verify.py", True),
    ],
)
def test_a_change_to_what_the_check_runs_is_flagged_only_for_that_check(check, path, existed):
    assert [changed_tests(changing(path, existed), each) for each in (check, "true")] == [(path,), ()]


def test_plans_are_the_same_however_they_word_and_number_their_steps():
    def copying(first, second, path):
        read = step(first, "read_file", path=path)
        return read_plan(plan(read, step(second, "write_file", path="b", content=f"${{steps.{first}}}")))

    assert essence(copying(1, 2, "a")) == essence(copying(4, 7, "a")) != essence(copying(1, 2, "c"))
