"""Patches, applied by the real git."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runs.engine.toolkit.changed_files import file_changes
from runs.engine.toolkit.patch import patch_of
from tests.engine.helpers import seeded
from tests.support.helpers import missing
from tests.support.trees import between, file, files_in, link, plant

PICTURE = b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 3
ODD_NAMES = [
    "with space",
    "tab\there",
    "new\nline",
    'quo"te',
    "back\\slash",
    "é/日本",
    os.fsdecode(b"\xff"),
    "-x",
    "e ",
]


@pytest.fixture(scope="module", autouse=True)
def _git():
    if not shutil.which("git"):
        missing("git", "Install it.")


def patch(before, after, moved=None):
    drafted = between(before, after, moved)
    return b"".join(patch_of(each, drafted.contents) for each in file_changes(drafted.changes))


def check(before, after, moved=None):
    """The patch leads from one tree to the other. Returns the patch."""
    made = patch(before, after, moved)
    with tempfile.TemporaryDirectory() as folder:
        root = plant(Path(folder, "tree"), before)
        env = {"PATH": os.environ["PATH"], "GIT_CEILING_DIRECTORIES": folder, "GIT_CONFIG_NOSYSTEM": "1"}
        done = subprocess.run(["git", "apply"], cwd=root, env=env, input=made, capture_output=True, umask=0o022)
        assert done.returncode == 0, (done.stderr, made)
        assert files_in(root) == after
    return made


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (file("a\r\nb\r\n"), file("a\r\nc\r\n")),
        (file("a\nb\n"), file("a\r\nb\r\n")),
        (file("a\rb\r"), file("a\rc\r")),
        (file("a\n"), file("a")),
        (file(b"caf\xe9\n\x85\x0c"), file(b"th\xe9\n\x85\x0c")),
        (file("é\n".encode("utf-16")), file("è\n".encode("utf-16"))),
        (file("text"), file(PICTURE)),
        (None, file(PICTURE, 0o755)),
        (file(PICTURE), None),
        (None, file("")),
        (file(""), None),
        (file("a"), file("")),
        (file("a"), file("a", 0o755)),
        (file("a", 0o755), file("b")),
        (None, link("b")),
        (link("b"), link("c")),
        (link("b"), file("b")),
        (file("b"), link("b")),
    ],
)
def test_one_file_comes_out_byte_for_byte(before, after):
    check({"a": before} if before else {}, {"a": after} if after else {})


def test_odd_names_can_be_added_changed_moved_and_deleted():
    first = {name: file(f"{index}\n") for index, name in enumerate(ODD_NAMES)}
    check({}, first)
    check(first, dict.fromkeys(ODD_NAMES, file("new\n")))
    check(first, {name: file(each.data, 0o755) for name, each in first.items()})
    check(first, {f"moved/{name}": each for name, each in first.items()})
    check(first, {})


def test_a_rename_holds_only_what_changed():
    text = "".join(f"line {n}\n" for n in range(50))
    before = {"a": file(text), "picture": file(PICTURE), "data": file(b"\0a")}
    after = {"b": file(text + "end\n", 0o755), "in/picture": file(PICTURE), "more": file(b"\0b")}
    made = check(before, after, {"b": "a", "more": "data"})
    assert made.count(b"rename from") == 3
    assert b"line 3\n" not in made


def test_a_file_and_a_folder_can_take_each_other_s_place():
    check({"a": file("1"), "b/c": file("2")}, {"a/d": file("3"), "b": file("4")})
    check({"a": file("1"), "b/c": file("2")}, {"a/d": file("1"), "b": file("2")})


def test_a_permission_that_git_does_not_know_gives_no_patch():
    assert patch({"a": file("1")}, {"a": file("1", 0o600)}) == b""


LINES = st.lists(
    st.sampled_from([b"a\n", b"a\n", b"a\n", b"b\n", b"\n", b"a\r\n", b"\r", b"-- x\n", b"c"]), max_size=25
)


@pytest.mark.slow
@settings(seeded, max_examples=60)
@given(st.lists(st.tuples(LINES, LINES, LINES, LINES, LINES), min_size=1, max_size=5))
def test_any_edit_of_repetitive_lines_applies(edits):
    before = {
        str(n): file(b"".join(start + old + middle + end)) for n, (start, old, _, middle, end) in enumerate(edits)
    }
    after = {str(n): file(b"".join(start + middle + new + end)) for n, (start, _, new, middle, end) in enumerate(edits)}
    check(before, after | {"new": file("")})
