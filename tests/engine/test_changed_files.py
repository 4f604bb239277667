import pytest

from runs.engine.toolkit.changed_files import ChangedFile, diff_of, file_changes, masked
from tests.support.trees import between, file, link


def listed(before, after, moved=None):
    return [(each.kind, each.source, each.path) for each in file_changes(between(before, after, moved).changes)]


def diff(before, after):
    drafted = between({"a": before} if before else {}, {"a": after} if after else {})
    [change] = file_changes(drafted.changes)
    return diff_of(change, drafted.contents)


def rows(found):
    return [(lines.kind, lines.old, lines.new, lines.text) for lines in found.lines]


def test_each_file_is_added_modified_or_deleted():
    assert listed({"b": file("1"), "c": file("2")}, {"a": file("3"), "b": file("4")}) == [
        ("added", None, "a"),
        ("modified", None, "b"),
        ("deleted", None, "c"),
    ]


def test_a_file_that_was_moved_and_edited_is_one_rename():
    assert listed({"a": file("1")}, {"b": file("2")}, {"b": "a"}) == [("renamed", "a", "b")]


def test_equal_bytes_make_a_rename_and_equal_names_decide_between_copies():
    before = {"x/a": file("same"), "x/b": file("same"), "only": file("1")}
    after = {"y/b": file("same"), "y/new": file("same"), "other": file("1")}
    assert listed(before, after) == [
        ("renamed", "only", "other"),
        ("deleted", None, "x/a"),
        ("renamed", "x/b", "y/b"),
        ("added", None, "y/new"),
    ]


def test_a_move_over_a_file_shows_what_that_file_loses():
    assert listed({"a": file("1"), "b": file("2")}, {"b": file("1")}, {"b": "a"}) == [
        ("deleted", None, "a"),
        ("modified", None, "b"),
    ]


@pytest.mark.parametrize(
    ("before", "after", "note", "has_lines"),
    [
        (file("a\n"), file("b\n"), "", True),
        (None, file(""), "The file is empty.", False),
        (file("a"), file("a", 0o755), "The mode changes from 644 to 755. The content is the same.", False),
        (file("a"), file("b", 0o600), "The mode changes from 644 to 600.", True),
        (None, file("a", 0o755), "It is executable (mode 755).", True),
        (None, link("b"), "It is a symbolic link, whose text is the path that it points to.", True),
        (file("a"), link("b"), "The file becomes a symbolic link.", True),
        (file("é\n"), file("é\n".encode("utf-16")), "The encoding changes from utf-8 to utf-16-le", False),
        (file("a\n"), file("\ufeffb\n"), "The encoding changes from utf-8 to utf-8 with a byte order mark.", True),
        (file("a"), file(b"\x89PNG\r\n\x1a\n" + bytes(20)), "not text: 1 byte before, and 28 bytes after.", False),
    ],
)
def test_what_lines_cannot_show_is_said_in_the_note(before, after, note, has_lines):
    found = diff(before, after)
    assert note in found.note
    assert (bool(found.note), bool(found.lines)) == (bool(note), has_lines)


def test_a_damaging_write_has_its_warning_and_a_deletion_has_none():
    assert diff(file("a\nb\n"), file("")).warnings == ("All of the file's text would be lost (2 lines).",)
    assert diff(file("a\nb\n"), None).warnings == ()


def test_a_line_in_which_only_a_secret_differs_shows_as_changed():
    real = diff(file("key=one\n"), file("key=two\n"))
    shown = masked(real, lambda text: text.replace("one", "[secret]").replace("two", "[secret]"))
    assert rows(shown) == [("removed", 1, None, "key=[secret]"), ("added", None, 1, "key=[secret]")]
    assert masked(real, str) is real


def test_a_secret_of_several_lines_keeps_its_height():
    shown = masked(diff(None, file("a\nx=1\n2\n3\nb\n")), lambda text: text.replace("1\n2\n3", "[secret]"))
    assert rows(shown) == [("added", None, 1, "a\nx=[secret]\n[secret]\n[secret]\nb")]


def test_the_unified_text_has_a_hunk_for_each_place():
    before = "".join(f"{n}\n" for n in range(1, 13))
    found = diff(file(before), file(before.replace("1\n2", "2").replace("12\n", "end")))
    assert ChangedFile("new", "renamed", "old", found).unified == (
        "--- a/old\n+++ b/new\n@@ -1,4 +1,3 @@\n-1\n 2\n 3\n 4\n"
        "@@ -9,4 +8,4 @@\n 9\n 10\n 11\n-12\n+end\n\\ No newline at end of file\n"
    )
