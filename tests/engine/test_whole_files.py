import os
from dataclasses import replace

import pytest

from runs.engine.toolkit.applying import apply
from runs.engine.toolkit.draft import Draft
from runs.engine.toolkit.errors import ToolError
from tests.engine.helpers import check, found, planned, put, read, run, scope_of, step, write

BYTES = b"\x89PNG\r\n\0\xff"
CONFLICTS = [(2, "args.path", "write_conflict"), (2, "args.to", "write_conflict")]


@pytest.fixture
def scope(root):
    put(root, {"closed/pay.csv": "hunter2", "a.png": BYTES})
    return scope_of(root, '[paths]\nread = ["**", "!closed/**"]\nwrite = ["**", "!docs/**"]')


def carry_out(scope, tool, **args):
    """As the executor does it: on a draft, which is then applied. Returns the output and the changes."""
    draft = Draft.over(scope.workspace, {})
    output = run(replace(scope, workspace=draft), tool, **args)
    return output, apply(scope.workspace, draft.drafted, lambda: None).items


def move(id, path, to, after=(), **args):
    return step(id, "move_file", after, path=path, to=to, **args)


def delete(id, path, after=()):
    return step(id, "delete_file", after, path=path)


@pytest.mark.parametrize(("tool", "source"), [("move_file", "a.png"), ("copy_file", None)])
@pytest.mark.parametrize(("mode", "kept"), [(0o750, 0o750), (0o444, 0o444), (0o4755, 0o755)])
def test_bytes_and_mode_are_kept(root, scope, tool, source, mode, kept):
    (root / "a.png").chmod(mode)
    output, changes = carry_out(scope, tool, path="a.png", to="new\\b.png")
    assert output == {"path": "a.png", "to": "new/b.png", "bytes": len(BYTES)}
    assert ((root / "new/b.png").read_bytes(), (root / "new/b.png").stat().st_mode & 0o7777) == (BYTES, kept)
    assert ((root / "a.png").exists(), changes[-1].source) == (source is None, source)


@pytest.mark.parametrize("tool", ["move_file", "copy_file"])
def test_a_file_is_replaced_only_with_overwrite(root, scope, tool):
    args = {"path": "src/llm.py", "to": "src/config.py"}
    assert found(check(scope, step(1, tool, **args))) == [(1, "args.to", "unusable_file", "deny")]
    with pytest.raises(ToolError, match=r"already a file `src/config.py`"):
        carry_out(scope, tool, **args)
    diff = planned(scope, tool, **args, overwrite=True).file_diff()
    assert (diff.path, diff.added, diff.removed) == ("src/config.py", 1, 2)
    carry_out(scope, tool, **args, overwrite=True)
    assert (root / "src/config.py").read_text() == "from config import ENDPOINT\n"


@pytest.mark.parametrize("tool", ["move_file", "copy_file"])
@pytest.mark.parametrize("path", [".env.local", "closed/pay.csv", "../outside", "link", "hard"])
def test_a_closed_file_is_not_carried_to_an_open_place(root, scope, tool, path):
    (root.parent / "outside").write_text("hunter2")
    (root / "link").symlink_to("closed/pay.csv")
    os.link(root / ".env.local", root / "hard")
    assert check(scope, step(1, tool, path=path, to="open.txt")).blocked
    assert "hunter2" not in str(planned(scope, tool, path=path, to="src/llm.py", overwrite=True).file_diff())
    with pytest.raises(ToolError):
        carry_out(scope, tool, path=path, to="open.txt")
    assert not (root / "open.txt").exists()


def test_a_move_needs_the_right_to_write_its_source_and_a_copy_does_not(scope):
    args = {"path": "docs/guide.md", "to": "guide.md"}
    assert found(check(scope, step(1, "move_file", **args))) == [(1, "args.path", "path_denied", "override")]
    with pytest.raises(ToolError, match=r"paths.write"):
        carry_out(scope, "move_file", **args)
    assert found(check(scope, step(1, "copy_file", **args))) == []


def test_delete_shows_the_text_only_of_a_readable_file(root, scope):
    assert planned(scope, "delete_file", path="src/config.py").file_diff().removed == 2
    hidden = planned(scope, "delete_file", path="closed/pay.csv").file_diff()
    assert (hidden.lines, hidden.note.startswith("Deletes a file whose text cannot be shown")) == ((), True)
    assert carry_out(scope, "delete_file", path="./a.png")[0] == {"path": "a.png"}
    assert not (root / "a.png").exists()


@pytest.mark.parametrize("target", ["src/llm.py", "src", "nowhere", "../outside", "link"])
def test_deleting_a_link_leaves_its_target(root, scope, target):
    (root / "link").symlink_to(target)
    assert found(check(scope, delete(1, "link"))) == []
    _, changes = carry_out(scope, "delete_file", path="link")
    assert [(each.path, each.before.target) for each in changes] == [("link", target)]
    assert ((root / "link").is_symlink(), (root / "src/llm.py").exists()) == (False, True)


def test_a_link_is_not_moved_or_written_through(root, scope):
    (root / "link").symlink_to("src/llm.py")
    assert found(check(scope, move(1, "link", "b"))) == [(1, "args.path", "unusable_file", "deny")]
    with pytest.raises(ToolError, match="symbolic link"):
        carry_out(scope, "move_file", path="link", to="b")
    carry_out(scope, "copy_file", path="a.png", to="link", overwrite=True)
    assert ((root / "link").is_symlink(), (root / "link").read_bytes()) == (False, BYTES)
    assert (root / "src/llm.py").read_text() == "from config import ENDPOINT\n"


@pytest.mark.parametrize(
    ("bad", "field", "code"),
    [
        (delete(1, "src"), "args.path", "invalid_argument"),
        (delete(1, "."), "args.path", "invalid_argument"),
        (delete(1, "src/../.."), "args.path", "path_traversal"),
        (delete(1, "nothing"), "args.path", "missing_file"),
        (move(1, "nothing", "b"), "args.path", "missing_file"),
        (move(1, "src", "b"), "args.path", "invalid_argument"),
        (move(1, "a.png", "src"), "args.to", "invalid_argument"),
        (move(1, "a.png", "./a.png", overwrite=True), "args.to", "unusable_file"),
        (move(1, "a.png", ".git/config"), "args.to", "path_denied"),
    ],
)
def test_bad_paths_are_found_before_approval_and_refused_when_run(root, scope, bad, field, code):
    assert found(check(scope, bad)) == [(1, field, code, "deny")]
    with pytest.raises(ToolError):
        carry_out(scope, bad["tool"], **bad["args"])
    assert (root / "a.png").read_bytes() == BYTES


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ([move(1, "src/llm.py", "b.py"), read(2, "b.py", [1])], []),
        ([move(1, "src/llm.py", "b.py"), read(2, "src/llm.py", [1])], [(2, "args.path", "missing_file")]),
        ([delete(1, "a.png"), delete(2, "a.png", [1])], [(2, "args.path", "missing_file")]),
        ([delete(1, "a.png"), write(2, "a.png", after=[1]), read(3, "a.png", [2])], []),
        ([write(1, "b"), delete(2, "b", [1]), read(3, "b", [2])], [(3, "args.path", "missing_file")]),
        ([write(1, "b"), move(2, "a.png", "b", [1])], [(2, "args.to", "unusable_file")]),
        ([move(1, "a.png", "t"), move(2, "src/llm.py", "a.png", [1]), move(3, "t", "src/llm.py", [2])], []),
        ([move(1, "src/llm.py", "a.png", overwrite=True), read(2, "a.png", [1])], []),
        ([read(1), move(2, "a.png", "${steps.1}", [1]), read(3, "b", [2])], [(2, "args.to", "late_arguments")]),
        ([read(1, "src/llm.py"), delete(2, "src/llm.py")], [(2, "args.path", "write_conflict")]),
        ([move(1, "a.png", "b"), move(2, "src/llm.py", "b")], [(2, "args.to", "write_conflict")]),
        ([move(1, "a.png", "b"), move(2, "./a.png", "./b")], [(2, "args", "duplicate_step"), *CONFLICTS]),
        ([move(1, "a.png", "new/")], [(1, "args.to", "invalid_argument")]),
    ],
)
def test_the_check_follows_files_from_step_to_step(scope, steps, expected):
    assert [each[:3] for each in found(check(scope, *steps))] == expected
