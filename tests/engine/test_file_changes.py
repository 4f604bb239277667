"""What the writing tools keep of a file: its other bytes, its encoding, its line ends and its owner."""

import os
import random
import tempfile
import unicodedata
from pathlib import Path

import pytest

from runs.engine.toolkit.errors import ToolError
from tests.engine.helpers import REPO, check, found, planned, put, run, scope_of, step

PATH = "reports/a.txt"
USER = 4321
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file to another user")


def case(name):
    return (REPO / "tests/cases/files" / name).read_bytes()


@pytest.fixture
def changed(root, scope):
    """The file's bytes after a call."""

    def change(data, tool, **args):
        put(root, {PATH: data})
        run(scope, tool, path=PATH, **args)
        return (root / PATH).read_bytes()

    return change


@pytest.mark.parametrize(
    ("tool", "args", "result"),
    [
        ("edit_file", {"old": "x", "new": "서울"}, "이름,도시\r\n가게,서울\r\n"),
        ("write_file", {"content": "서울\n", "mode": "append"}, "이름,도시\r\n가게,x\r\n서울\r\n"),
        ("write_file", {"content": "서울\n"}, "서울\r\n"),
    ],
)
def test_text_outside_ascii_goes_into_a_legacy_file_only_with_its_encoding(root, changed, tool, args, result):
    data = case("korean-cp949.csv")
    with pytest.raises(ToolError, match="looks like cp949"):
        changed(data, tool, **args)
    assert (root / PATH).read_bytes() == data
    assert changed(data, tool, **args, encoding="cp949") == result.encode("cp949")


def test_edit_keeps_bytes_that_would_be_encoded_differently(changed):
    data = case("japanese-cp932.txt")
    assert changed(data, "edit_file", old="id=a", new="id=b") == data.replace(b"id=a", b"id=b")
    assert changed(data, "write_file", content="end\n", mode="append") == data + b"end\r\n"


@pytest.mark.parametrize(
    ("old", "new", "result"),
    [
        ("three\nfour", "3\n4", b"one\r\ntwo\r\n3\n4\nfive\n"),
        ("four", "4\n4", b"one\r\ntwo\r\nthree\n4\n4\nfive\n"),
        ("one", "1\n1", b"1\r\n1\r\ntwo\r\nthree\nfour\nfive\n"),
        ("two\nthree\nfour", "2\n3\n4", b"one\r\n2\r\n3\n4\nfive\n"),
    ],
)
def test_edit_follows_the_line_ends_of_its_passage(changed, old, new, result):
    assert changed(case("mixed-line-ends.txt"), "edit_file", old=old, new=new) == result


def test_appended_lines_end_as_the_last_line_does(changed):
    data = case("mixed-line-ends.txt")
    assert changed(data, "write_file", content="six\n", mode="append") == data + b"six\n"


def test_replacing_keeps_the_mark_and_the_line_ends(root, scope, changed):
    data = case("excel.csv")
    assert changed(data, "write_file", content="name,total\nCafé,3\n") == data
    assert changed(data, "write_file", content=data.decode(), encoding="utf-8") == data
    assert changed(data, "write_file", content="name,total\nCafé,3\nThé,4\n") == data + "Thé,4\r\n".encode()
    assert changed("\ufeffa\r\n".encode("utf-16-be"), "write_file", content="é\n") == "\ufeffé\r\n".encode("utf-16-be")


@pytest.mark.parametrize(
    ("data", "args"),
    [
        (case("excel.csv"), {}),
        (case("mixed-line-ends.txt"), {}),
        (case("japanese-cp932.txt"), {"encoding": "cp932"}),
        ("né\r\n".encode("utf-16"), {}),
        (b"caf\xc3\xa9 \xff\nnext\n", {"encoding": "utf-8"}),
    ],
)
def test_file_that_is_read_and_written_back_with_a_new_line_keeps_its_bytes(root, scope, changed, data, args):
    put(root, {PATH: data})
    text = run(scope, "read_file", path=PATH, **args)
    assert changed(data, "write_file", content=text + "more\n", **args).startswith(data)
    assert run(scope, "read_file", path=PATH, **args) == text + "more\n"


def test_damaged_byte_is_never_overwritten_with_its_stand_in(changed):
    with pytest.raises(ToolError, match="would be lost"):
        changed(b"\xef\xbb\xbfa \xff old\n", "write_file", content="a \ufffd new\n")


@pytest.mark.parametrize(
    ("data", "encoding"),
    [(case("korean-cp949.csv"), "utf-8"), ("가\r\n".encode(), "cp949"), (b"a\r\n", "utf-16"), (b"a\r\n", "utf-8-sig")],
)
def test_replacing_with_another_encoding_converts_the_file_and_says_so(root, scope, changed, data, encoding):
    put(root, {PATH: data})
    preview = planned(scope, "write_file", path=PATH, content="서울\n", encoding=encoding).file_diff()
    assert "encoding would change" in preview.warnings[0]
    assert changed(data, "write_file", content="서울\n", encoding=encoding) == "서울\r\n".encode(encoding)


def test_edit_does_not_mix_a_second_encoding_into_a_unicode_file(changed):
    with pytest.raises(ToolError, match="is saved as utf-8, not as cp1252"):
        changed("café\n".encode(), "edit_file", old="caf", new="né", encoding="cp1252")


@pytest.mark.parametrize(("saved", "typed"), [("NFD", "NFC"), ("NFC", "NFD")])
@pytest.mark.parametrize("word", ["café", "đường dẫn", "서울", "ガイド"])
def test_edit_finds_text_however_its_accents_are_composed(changed, saved, typed, word):
    data = unicodedata.normalize(saved, f"é 한\r\n{word}\r\nü").encode()
    result = changed(data, "edit_file", old=unicodedata.normalize(typed, word), new="x")
    assert result == unicodedata.normalize(saved, "é 한\r\nx\r\nü").encode()


@pytest.mark.parametrize("form", ["NFC", "NFD"])
@pytest.mark.parametrize(("text", "old"), [("café", "cafe"), ("한", "하")])
def test_edit_never_takes_half_of_a_letter(changed, form, text, old):
    with pytest.raises(ToolError, match="is not in"):
        changed(unicodedata.normalize(form, text).encode(), "edit_file", old=old, new="x")


# For each encoding: its mark, and characters as bytes. Some are second codes for a character, and some are damaged.
ALPHABETS = {
    "utf-8": (b"", [*(c.encode() for c in "é한😀\x0c\u2028"), "e\u0301".encode(), b"\xff"]),
    "utf-8-sig": (b"\xef\xbb\xbf", ["é".encode(), b"\xfe"]),
    "utf-16-le": (b"\xff\xfe", [c.encode("utf-16-le") for c in "é한😀\u0a0d"]),
    "utf-16-be": (b"\xfe\xff", [c.encode("utf-16-be") for c in "é한😀\u0a0d"]),
    "utf-32-le": (b"\xff\xfe\0\0", [c.encode("utf-32-le") for c in "é😀"]),
    "cp1252": (b"", [b"\xe9", b"\x80", b"\x81"]),
    "cp932": (b"", [b"\xfb\xfc", b"\xee\xe0", b"\x87\x90", b"\x95\x5c", b"\x82\xa0"]),
    "cp949": (b"", [c.encode("cp949") for c in "서울똠"]),
    "big5": (b"", [b"\xa2\xcc", b"\xa4\x51", b"\xb3\x5c"]),
    "gb18030": (b"", [c.encode("gb18030") for c in "你서😀"]),
    "euc_jp": (b"", [b"\xa4\xa2", b"\x8f\xa2\xb7", b"\x8e\xb1"]),
    "iso2022_jp": (b"", ["あ".encode("iso2022_jp"), b"\x1b$@0!\x1b(J"]),
}


@pytest.mark.slow
@pytest.mark.parametrize("encoding", ALPHABETS)
def test_edit_changes_no_byte_outside_its_passage_or_is_refused(root, changed, encoding):
    chance, codec, done = random.Random(encoding), encoding.removesuffix("-sig"), 0
    mark, letters = ALPHABETS[encoding]

    def filler():
        plain = [each.encode(codec) for each in ("a", " ", "\n", "\r\n", "\r")]
        return b"".join(chance.choices([*letters, *plain], k=chance.randrange(12)))

    def text(data):
        return data.decode(codec, "replace").replace("\r\n", "\n").replace("\r", "\n")

    for _ in range(60):
        head, tail = mark + filler(), filler()
        passage = "<".encode(codec) + filler() + ">".encode(codec)
        new = "[" + text(filler()).replace("\ufffd", "") + "]"
        data, named = head + passage + tail, {"encoding": encoding} if chance.random() < 0.8 else {}
        try:
            result = changed(data, "edit_file", old=text(passage), new=new, **named)
        except ToolError:
            assert (root / PATH).read_bytes() == data
            continue
        done += 1
        assert result.startswith(head)
        assert result.endswith(tail)
        if named:
            assert text(result[len(head) : len(result) - len(tail)]) == new
    assert done >= 10


def refusal(root, scope):
    """The reason, which the check and the tool must both give."""
    report = check(scope, step(1, "edit_file", path=PATH, old="old", new="new"))
    assert found(report) == [(1, "args.path", "unusable_file", "deny")]
    with pytest.raises(ToolError) as raised:
        run(scope, "write_file", path=PATH, content="new")
    assert str(raised.value) == report.findings[0].message
    assert (root / PATH).read_text() == "old"
    return str(raised.value)


def test_read_only_file_is_refused(root, scope):
    (put(root, {PATH: "old"}) / PATH).chmod(0o444)
    assert "read-only for agentui (mode 0444)" in refusal(root, scope)


def test_file_with_a_second_hard_link_is_refused(root, scope):
    (root / "twin.txt").hardlink_to(put(root, {PATH: "old"}) / PATH)
    assert "another hard link" in refusal(root, scope)


@as_root
def test_owner_group_and_mode_are_kept(root, scope):
    file = put(root, {PATH: "old"}) / PATH
    os.chown(file, 1234, 5678)
    file.chmod(0o2750)
    run(scope, "edit_file", path=PATH, old="old", new="new")
    kept = file.stat()
    assert (file.read_text(), kept.st_uid, kept.st_gid, kept.st_mode & 0o7777) == ("new", 1234, 5678, 0o2750)


@as_root
@pytest.mark.parametrize(
    ("owner", "group", "mode", "reason"),
    [(1234, 0, 0o666, "would lose its owner"), (USER, 5678, 0o664, "would lose its owner"), (0, 0, 0o644, "read-only")],
)
def test_file_that_an_ordinary_user_cannot_replace_whole_is_refused(owner, group, mode, reason):
    # Pytest's own folders are closed to other users.
    with tempfile.TemporaryDirectory() as folder:
        root = put(Path(folder), {PATH: "old"})
        for each in (root, root / "reports"):
            os.chown(each, USER, 0)
        os.chown(root / PATH, owner, group)
        (root / PATH).chmod(mode)
        scope = scope_of(root)
        found_as_root = check(scope, step(1, "edit_file", path=PATH, old="old", new="new")).findings
        os.seteuid(USER)
        try:
            assert reason in refusal(root, scope)
        finally:
            os.seteuid(0)
        assert found_as_root == []


def test_extended_attributes_are_kept(root, scope):
    file = put(root, {PATH: "old"}) / PATH
    try:
        os.setxattr(file, "user.origin", b"export")
    except (AttributeError, OSError):
        pytest.skip("needs a file system with extended attributes")
    run(scope, "write_file", path=PATH, content="new")
    assert (file.read_text(), os.getxattr(file, "user.origin")) == ("new", b"export")


def test_named_pipe_is_not_replaced_by_a_file(root, scope):
    (root / "reports").mkdir()
    os.mkfifo(root / PATH)
    with pytest.raises(ToolError, match="not a file"):
        run(scope, "write_file", path=PATH, content="new")
    assert (root / PATH).is_fifo()
