"""The diff of a file that a step would change."""

import random
import re

import pytest

from runs.engine.toolkit import alignment
from runs.engine.toolkit.file_diff import text_diff
from tests.engine.helpers import planned, put

LONG = [f"line {number}\n" for number in range(1, 2_101)]


def applied(preview, before):
    """The new text, from nothing but the old one and the diff's lines and numbers."""
    old, new, done = re.findall(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+", before), [], 0
    for run in preview.lines:
        if run.kind == "gap":
            continue
        lines = [line + run.end for line in run.text.split("\n")]
        skipped = run.new - 1 - len(new) if run.kind == "added" else run.old - 1 - done
        new += old[done : done + skipped]
        done += skipped
        if run.kind != "removed":
            assert run.new == len(new) + 1
            new += lines
        if run.kind != "added":
            assert old[done : done + len(lines)] == lines
            done += len(lines)
    return "".join(new + old[done:])


@pytest.mark.parametrize(
    "lines", [LONG, ["same\n"] * 2_100, LONG[:7] * 300, LONG * 15], ids=lambda lines: len(set(lines))
)
def test_two_changes_far_apart_are_two_lines_each_way(lines):
    after = [*lines[:2], "first\n", *lines[3:-10], "second\n", *lines[-9:]]
    preview = text_diff("a.txt", "", "".join(lines), "".join(after))
    assert (preview.added, preview.removed) == (2, 2)
    assert [(run.text, run.new) for run in preview.lines if run.kind == "added"] == [
        ("first", 3),
        ("second", len(lines) - 9),
    ]


@pytest.mark.parametrize(("size", "times"), [(0, 20), (4, 300), (40, 200), (2_500, 10), (25_000, 2)])
def test_diff_applied_to_the_old_text_gives_the_new_one(size, times):
    chance = random.Random(size)

    def lines(count):
        ends = chance.choice([["\n"], ["\r\n"], ["\n", "\r\n", "\r", ""]])
        words = chance.choice([["", "a", "é\f", "\u2028"], range(10**6)])
        return [f"{chance.choice(words)}{chance.choice(ends)}" for _ in range(count)]

    for _ in range(times):
        old = lines(size)
        new = old[:]
        for _ in range(chance.choice([1, 2, 30])):
            start = chance.randint(0, len(new))
            new[start : start + chance.randrange(3)] = lines(chance.randrange(3))
        before, after = "".join(old), "".join(new)
        preview = text_diff("a.txt", "", before, after)
        assert applied(preview, before) == after
        assert bool(preview.lines) == (before != after)


def test_diff_that_is_too_large_to_align_still_holds_every_line(monkeypatch):
    monkeypatch.setattr(alignment, "_MOST_PAIRS", 100)
    monkeypatch.setattr(alignment, "_MOST_WORK", 10_000)
    before, after = "".join(LONG), "".join(reversed(LONG))
    assert applied(text_diff("a.txt", "", before, after), before) == after


@pytest.fixture
def diff(root, scope):
    def of(data, content, path="reports/a.py", **args):
        put(root, {} if data is None else {path: data})
        return planned(scope, "write_file", path=path, content=content, **args).file_diff()

    return of


@pytest.mark.parametrize(("data", "content"), [("a\n", "a"), ("a", "a\n"), ("a\n", "a\r\n"), ("a\n", "\ufeffa\n")])
def test_change_that_is_hard_to_see_is_still_a_changed_line(diff, data, content):
    preview = diff(data, content)
    assert (preview.added, preview.removed) == (1, 1)


def test_diff_says_no_change_only_when_no_byte_changes(diff):
    assert diff(None, "").note == "Makes a new, empty file"
    assert diff("a\r\n", "a\n").note == "The file would stay exactly as it is"
    assert diff("a\n", "a\n", encoding="utf-8-sig").warnings == (
        "The file's encoding would change from utf-8 to utf-8 with a byte order mark.",
    )
    assert "All that it holds would be lost" in diff(bytes(64), "").warnings[0]


@pytest.mark.parametrize(
    ("path", "data", "content", "is_said"),
    [
        ("reports/a.py", "x = 1\n", "```python\nx = 2\n```\n", True),
        ("reports/a.py", None, "Here it is:\n\n```\nx = 2\n```\nDone.", True),
        ("reports/a.md", None, "```\n# Title\n```", True),
        ("reports/a.md", None, "Here it is:\n```markdown\n# Title\n```\n", True),
        ("reports/a.md", None, "# Title\n\n```sh\nmake\n```\n", False),
        ("reports/a.md", None, "```sh\nmake\n```\nThen:\n```sh\nmake test\n```\n", False),
        ("reports/a.py", '"""\n```\nx\n```\n"""\n', '"""\n```\ny\n```\n"""\n', False),
    ],
)
def test_leftover_code_fence_is_said_in_words(diff, path, data, content, is_said):
    assert ["code fence" in warning for warning in diff(data, content, path).warnings] == [True] * is_said


def test_loss_of_most_of_a_file_is_said_in_words(diff):
    data = "".join(LONG[:201])
    loss, omission = diff(data, "line 0\n# ... rest unchanged\n").warnings
    assert loss.startswith("Most of the file would be lost: 201 lines would become 2 lines")
    assert "says that a part is unchanged" in omission
    assert diff(data, "").warnings == ("All of the file's text would be lost (201 lines).",)
    assert diff(data, "".join(LONG[:150])).warnings == ()
