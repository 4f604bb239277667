"""What the check says of a step's file before anyone approves."""

import os
import time

import pytest

from runs.engine.toolkit import workspace
from runs.engine.toolkit.errors import ToolError
from tests.engine.helpers import check, found, put, read, run, step, write

PATH = "reports/a.txt"
KOREAN = "이름,도시\r\n가게,x\r\n".encode("cp949")
PICTURE = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"


def edit(id, new, after=(), **args):
    return step(id, "edit_file", after, path=PATH, old="x", new=new, **args)


@pytest.mark.parametrize("args", [{}, {"encoding": "utf-8"}])
def test_picture_is_not_read_as_text(root, scope, args):
    put(root, {"a.png": PICTURE})
    report = check(scope, step(1, "read_file", path="a.png", **args))
    assert found(report) == [(1, "args.path", "unusable_file", "deny")]
    assert "`a.png` is a binary file (image/png), not text." in report.findings[0].message
    with pytest.raises(ToolError, match="not text"):
        run(scope, "read_file", path="a.png", **args)


@pytest.mark.parametrize(
    "planned", [read(1, PATH), edit(1, "y"), step(1, "write_file", path=PATH, content="y", mode="append")]
)
def test_file_over_the_limit_is_a_finding(root, scope, planned):
    os.truncate(put(root, {PATH: ""}) / PATH, 32_000_001)
    [finding] = check(scope, planned).findings
    assert (finding.code, finding.effect) == ("unusable_file", "deny")
    assert "larger than 32 MB" in finding.message


def test_replacing_a_binary_file_needs_a_confirmation(root, scope):
    put(root, {PATH: PICTURE})
    assert found(check(scope, write(1, PATH))) == [(1, "args.path", "unusable_file", "confirm")]


def test_file_that_an_earlier_step_replaces_is_not_judged_as_it_stands(root, scope):
    put(root, {PATH: PICTURE})
    assert [each.step for each in check(scope, write(1, PATH), read(2, PATH, after=[1])).findings] == [1]
    assert [each.step for each in check(scope, write(1, "reports/b"), read(2, PATH, after=[1])).findings] == [2]


def test_guessed_encoding_is_said_until_one_is_named(root, scope):
    put(root, {PATH: KOREAN})
    report = check(scope, read(1, PATH))
    assert found(report) == [(1, "args.encoding", "guessed_encoding", "warn")]
    assert "read as cp949, which is a guess" in report.findings[0].message
    assert found(check(scope, step(1, "read_file", path=PATH, encoding="cp949"))) == []


def test_encoding_that_does_not_fit_the_file_is_said(root, scope):
    put(root, {PATH: KOREAN})
    for planned in (step(1, "read_file", path=PATH, encoding="utf-8"), edit(1, "서울", encoding="utf-8")):
        assert "not valid utf-8" in check(scope, planned).findings[0].message


def test_each_edit_that_may_put_other_letters_into_a_legacy_file_is_asked_for_the_encoding(root, scope):
    put(root, {PATH: KOREAN})
    report = check(scope, read(1), edit(2, "서울"), edit(3, "${steps.1}", after=[1, 2]), edit(4, "y", after=[3]))
    assert [each.step for each in report.findings if each.code == "needs_encoding"] == [2, 3]
    assert found(check(scope, edit(1, "서울", encoding="cp949"))) == []


@pytest.mark.parametrize("name", ["klingon", "", "base64", "unicode_escape", "a\0"])
def test_unknown_encoding_is_an_invalid_argument(scope, name):
    report = check(scope, step(1, "read_file", path="src/llm.py", encoding=name))
    assert found(report) == [(1, "args.encoding", "invalid_argument", "deny")]


def test_findings_do_not_tell_what_a_file_says(root, scope):
    reports = []
    for text in ("x", "y", "x x"):
        put(root, {PATH: text})
        reports.append(check(scope, edit(1, "z")).all)
    assert reports == [(), (), ()]


def test_untouched_file_is_decoded_once_however_often_it_is_checked(root, scope, monkeypatch):
    put(root, {PATH: KOREAN})
    decoded, decode, later = [], workspace.decode, time.time() + 60
    monkeypatch.setattr(workspace, "decode", lambda *args: decoded.append(args) or decode(*args))
    monkeypatch.setattr(time, "time", lambda: later)
    assert check(scope, read(1, PATH)) == check(scope, read(1, PATH))
    assert len(decoded) == 1
    put(root, {PATH: "now plain"})
    assert found(check(scope, read(1, PATH))) == []
