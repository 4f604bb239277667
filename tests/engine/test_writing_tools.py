import errno
import os

import pytest

from runs.engine.toolkit.errors import ToolError
from runs.engine.toolkit.paths import Access
from tests.engine.helpers import planned, put, run, scope_of

PATH = "reports/a.md"


@pytest.mark.parametrize("mode", ["replace", "append"])
def test_write_makes_missing_folders_and_files(root, scope, mode):
    output = run(scope, "write_file", path="reports\\new\\a.md", content="é\n", mode=mode)
    assert output == {"path": "reports/new/a.md", "bytes": 3}
    assert (root / "reports/new/a.md").read_bytes() == "é\n".encode()


def test_append_keeps_encoding_and_line_ends(root, scope):
    put(root, {PATH: "one\r\n".encode("utf-16")})
    run(scope, "write_file", path=PATH, content="two\n", mode="append")
    assert (root / PATH).read_bytes() == "one\r\ntwo\r\n".encode("utf-16")


def test_replacing_keeps_permissions(root, scope):
    (put(root, {PATH: "old"}) / PATH).chmod(0o750)
    run(scope, "write_file", path=PATH, content="new")
    assert ((root / PATH).read_text(), (root / PATH).stat().st_mode & 0o777) == ("new", 0o750)


def test_reader_never_sees_a_half_written_file(root, scope):
    with (put(root, {PATH: "old"}) / PATH).open() as opened_before:
        run(scope, "write_file", path=PATH, content="new")
        assert (opened_before.read(), (root / PATH).read_text()) == ("old", "new")


@pytest.mark.parametrize("failing", ["fsync", "replace"])
def test_failed_write_leaves_the_old_file_and_no_draft(root, scope, monkeypatch, failing):
    def full_disk(*args, **kwargs):
        raise OSError(errno.ENOSPC, "No space left on device")

    put(root, {PATH: "old"})
    monkeypatch.setattr(os, failing, full_disk)
    with pytest.raises(ToolError, match="No space left"):
        run(scope, "write_file", path=PATH, content="new")
    assert {path.name: path.read_text() for path in (root / "reports").iterdir()} == {"a.md": "old"}


@pytest.mark.parametrize(
    ("path", "cause"),
    [("src/llm.py", "paths.write"), ("reports/../../a", "outside"), (f"{PATH}/b", "Not a directory")],
)
def test_write_failure_names_its_cause(root, scope, path, cause):
    put(root, {PATH: "old"})
    with pytest.raises(ToolError, match=cause):
        run(scope, "write_file", path=path, content="new")


def test_override_opens_only_the_steps_own_unlisted_path(scope):
    workspace = planned(scope, "write_file", path="a.md", content="").workspace
    assert workspace.write("a.md", b"") == "a.md"
    with pytest.raises(ToolError, match="not among"):
        workspace.write("b.md", b"")
    with pytest.raises(ToolError, match="denies"):
        workspace.granting([(".env", Access.WRITE)]).write(".env", b"")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [("tea", "", "is not in"), ("é", "", "more than once"), ("aa", "", "more than once"), ("aaa", "你", "cp1252")],
)
def test_failed_edit_changes_nothing(root, scope, old, new, cause):
    data = "café aaa café".encode("cp1252")
    put(root, {PATH: data})
    with pytest.raises(ToolError, match=cause):
        run(scope, "edit_file", path=PATH, old=old, new=new, encoding="cp1252")
    assert (root / PATH).read_bytes() == data


def test_edit_leaves_mixed_line_ends_elsewhere_alone(root, scope):
    put(root, {PATH: "a\nb\r\nc.\rd"})
    run(scope, "edit_file", path=PATH, old="c.", new=r"\1")
    assert (root / PATH).read_bytes() == b"a\nb\r\n\\1\rd"


def test_preview_shows_the_change_and_makes_none(root, scope):
    put(root, {PATH: "a\nb\n"})
    preview = planned(scope, "edit_file", path=PATH, old="b", new="c").file_diff()
    assert [(line.kind, line.text) for line in preview.lines] == [("same", "a"), ("removed", "b"), ("added", "c")]
    assert (root / PATH).read_text() == "a\nb\n"


def test_preview_warns_of_an_edit_that_would_fail(root, scope):
    put(root, {PATH: "a"})
    assert "would fail" in planned(scope, "edit_file", path=PATH, old="b", new="c").file_diff().note


def test_preview_hides_a_file_that_plans_may_not_read(root):
    put(root, {PATH: "private"})
    preview = planned(scope_of(root, "[paths]\nread = []"), "write_file", path=PATH, content="new").file_diff()
    assert preview.lines == ()
    assert "cannot be shown" in preview.note


def test_state_changes_with_the_content(root, scope):
    states = [scope.workspace.state(PATH)]
    for content in ("a", "b", "a"):
        put(root, {PATH: content})
        states.append(scope.workspace.state(PATH))
    assert len(set(states)) == 3
    assert states[1] == states[3]
