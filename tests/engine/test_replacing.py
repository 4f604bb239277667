import os
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runs.engine.toolkit.draft import Draft
from runs.engine.toolkit.errors import ToolError
from runs.engine.toolkit.rewriting import Splice, replacing, separate_passages, spliced_text
from runs.engine.tools import replace_in_files, replacement
from tests.engine.helpers import FakeContext, check, found, planned, put, read, run, scope_of, seeded, step


@pytest.fixture
def scope(root):
    scope = scope_of(root, '[paths]\nwrite = ["**"]')
    return replace(scope, workspace=Draft.over(scope.workspace, {}))


def changed(scope):
    return {path: file.data for path, file in scope.workspace.files.items()}


def swap(id, after=(), **args):
    return step(id, "replace_in_files", after, **{"old": "a", "new": "b"} | args)


def test_it_counts_by_file_minds_letter_case_and_leaves_denied_and_ignored_files(root, scope):
    put(root, {"run.sh": "ENDPOINT ENDPOINT", ".gitignore": "build/", "build/out.py": "ENDPOINT"})
    (root / "run.sh").chmod(0o755)
    call = planned(scope, "replace_in_files", old="ENDPOINT", new="URL")
    assert call.tool.matched_files(call.args, scope.workspace) == ["run.sh", "src/config.py", "src/llm.py"]
    files = [{"path": "run.sh", "count": 2}, {"path": "src/config.py", "count": 1}, {"path": "src/llm.py", "count": 1}]
    assert run(scope, "replace_in_files", **call.args) == {"files": files, "count": 4, "skipped": []}
    assert (changed(scope)["run.sh"], scope.workspace.files["run.sh"].mode) == (b"URL URL", 0o755)
    assert run(scope, "replace_in_files", old="URL", new="HOST", glob="*.sh")["count"] == 2


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    ("tool", "args"),
    [
        ("edit_file", {"path": "a.txt", "old": "one\ntwo", "new": "two\n\none", "all": True}),
        ("replace_in_files", {"old": "one\ntwo", "new": "two\n\none"}),
        ("replace_in_files", {"old": r"^(one)$\n(?P<b>\w+)", "new": r"\g<b>\n\n\1", "regex": True}),
    ],
)
def test_encodings_and_each_lines_end_are_kept(root, scope, encoding, tool, args):
    put(root, {"a.txt": "Le café est fermé\r\none\r\ntwo\r\n\none\ntwo\n".encode(encoding)})
    run(scope, tool, **args)
    assert changed(scope) == {"a.txt": "Le café est fermé\r\ntwo\r\n\r\none\r\n\ntwo\n\none\n".encode(encoding)}


@seeded
@given(*(st.text("ab\né", min_size=least, max_size=most) for least, most in ((1, 30), (1, 3), (0, 3))), st.booleans())
def test_it_agrees_with_replace_on_strings(text, old, new, is_windows):
    raw = f"{text}\n".replace("\n", "\r\n" if is_windows else "\n")
    result = spliced_text(raw, replacing(raw, (Splice(*place, new) for place in separate_passages(raw, old))))
    assert result == f"{text}\n".replace(old, new).replace("\n", "\r\n" if is_windows else "\n")


def test_whole_words_and_plain_text_are_literal(root, scope):
    put(root, {"a.txt": "a.b a.bc _a.b éa.b axb (a.b)"})
    run(scope, "replace_in_files", old="a.b", new=r"\1", whole_words=True)
    assert changed(scope) == {"a.txt": r"\1 a.bc _a.b éa.b axb (\1)".encode()}


def test_files_that_may_hold_the_text_are_named(root, scope):
    png = b"\x89PNG\r\n\x1a\n" + bytes(range(256))
    files = {"big.txt": "", "with.png": png + b"RETRIES", "without.png": png, "a\\b": "RETRIES"}
    put(root, files | {".gitignore": "hidden", "hidden": "RETRIES", "cut.txt": "RETRIES".encode("utf-16") + b"x"})
    os.truncate(root / "big.txt", 32_000_001)
    (root / "link").symlink_to("hidden")
    (root / "twin").symlink_to("src/config.py")
    output = run(scope, "replace_in_files", old="RETRIES", new="TRIES")
    assert [each["path"] for each in output["skipped"]] == ["a\\b", "big.txt", "cut.txt", "link", "with.png"]
    assert list(changed(scope)) == ["src/config.py"]
    with pytest.raises(ToolError, match=r"in no text file that matches `\*.txt`.*`big.txt` is over"):
        run(scope, "replace_in_files", old="nowhere", new="", glob="*.txt")


def test_what_only_looks_like_utf_16_is_never_changed_and_named_only_if_it_matches(root, scope):
    unmarked = ("The number of RETRIES is three.\n" * 9).encode("utf-16-le")
    put(root, {"with.mo": unmarked, "without.mo": "Nothing here".encode("utf-16") + b"x"})
    output = run(scope, "replace_in_files", old="RETR[I]ES", new="TRIES", regex=True)
    assert ([each["path"] for each in output["skipped"]], list(changed(scope))) == (["with.mo"], ["src/config.py"])


def test_a_match_that_cannot_be_changed_fails_the_step(root, scope):
    put(root, {"old.txt": "Le café est fermé, déjà".encode("cp1252")})
    with pytest.raises(ToolError, match=r"`old.txt` is not saved as Unicode"):
        run(scope, "replace_in_files", old="est", new="était")
    (root / "src/config.py").chmod(0o444)
    with pytest.raises(ToolError, match=r"`src/config.py` is read-only"):
        run(scope, "replace_in_files", old="RETRIES", new="TRIES")


def test_the_mask_is_not_written_over_a_secret(scope, monkeypatch):
    monkeypatch.setattr(FakeContext, "mask", lambda _, text: text.replace("api.example.com", "[secret]"))
    with pytest.raises(ToolError, match="holds a secret"):
        run(scope, "replace_in_files", old="//.*", new="//[secret]", regex=True)


def test_time_and_size_are_bounded(root, scope, monkeypatch):
    put(root, {"a.txt": "a" * 60_000 + "!"})
    monkeypatch.setattr(replacement, "_PATTERN_SECONDS", 0)
    with pytest.raises(ToolError, match=r"takes too long on `a.txt`"):
        run(scope, "replace_in_files", old="(a|aa)+$", new="", regex=True, glob="a.txt")
    monkeypatch.undo()
    with pytest.raises(ToolError, match="more than 50,000 places"):
        run(scope, "replace_in_files", old="a", new="b", regex=True, glob="a.txt")
    for args in ({"old": "a+", "new": r"\g<0>" * 600, "regex": True}, {"old": "a", "new": "b" * 100_000}):
        with pytest.raises(ToolError, match="would grow to more than 32 MB"):
            run(scope, "replace_in_files", **args, glob="a.txt")
    monkeypatch.setattr(replace_in_files, "_MOST_SECONDS", 0)
    with pytest.raises(ToolError, match="Narrow `glob`"):
        run(scope, "replace_in_files", old="a", new="b")


@pytest.mark.parametrize(
    ("args", "field"),
    [
        ({"new": "a"}, "new"),
        ({"glob": "*.{py,js}"}, "glob"),
        ({"old": "(", "regex": True}, "old"),
        ({"old": "(a{9999}){9999}", "regex": True}, "old"),
        ({"old": "(a)", "new": r"\2", "regex": True}, "new"),
        ({"old": "(a)", "new": r"\g<name>", "regex": True}, "new"),
        ({"new": r"C:\q", "regex": True}, "new"),
        ({"old": "(a)", "new": "$1", "regex": True}, "new"),
        ({"regex": True, "whole_words": True}, "whole_words"),
    ],
)
def test_bad_arguments_are_found_before_approval(scope, args, field):
    assert found(check(scope, swap(1, **args))) == [(1, f"args.{field}", "invalid_argument", "deny")]


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ([swap(1), read(2)], [(2, "args.path", "write_conflict")]),
        ([read(1), swap(2)], [(2, "args.glob", "write_conflict")]),
        ([swap(1), read(2, after=[1])], []),
        ([swap(1, glob="*.md"), read(2)], []),
        ([swap(1, glob="src/**"), swap(2, glob="*.py")], [(2, "args.glob", "write_conflict")]),
        ([swap(1, glob="*.md"), swap(2, glob="*.py")], []),
        ([swap(1, glob="src/**"), swap(2, glob="docs/**")], []),
        ([swap(1), read(2, "nothing", [1])], [(2, "args.path", "missing_file")]),
    ],
)
def test_steps_within_its_glob_must_be_ordered(scope, steps, expected):
    assert [each[:3] for each in found(check(scope, *steps))] == expected
