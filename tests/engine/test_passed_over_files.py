"""A listing or a search that had to pass over a file says that it is not complete."""

import os

import pytest

from tests.engine.helpers import put, run, scope_of


def outcome(root, tool, **args):
    output = run(scope_of(root), tool, **args)
    return [item["path"] for item in output["items"]], output["truncated"]


@pytest.mark.parametrize(("tool", "args"), [("list_files", {}), ("search", {"query": "needle"})])
@pytest.mark.parametrize("name", ["a\\b.txt", os.fsdecode(b"caf\xe9.txt"), os.fsdecode(b"caf\xe9/a.txt")], ids=ascii)
def test_a_file_that_no_plan_can_name_makes_the_result_incomplete(tmp_path, tool, args, name):
    put(tmp_path, {"a.md": "needle", name: "needle"})
    assert outcome(tmp_path, tool, **args) == (["a.md"], True)
    assert outcome(tmp_path, tool, glob="*.md", **args) == (["a.md"], False)


def test_a_denied_file_does_not_whatever_its_name(tmp_path):
    put(tmp_path, {"a.md": "needle", os.fsdecode(b"caf\xe9/.env"): "needle"})
    assert outcome(tmp_path, "list_files") == (["a.md"], False)


@pytest.mark.parametrize(
    ("data", "is_incomplete"),
    [("needle\n".encode("utf-16")[:-1], True), (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR needle" + bytes(100), False)],
    ids=["damaged text", "binary"],
)
def test_text_that_cannot_be_decoded_makes_a_search_incomplete(tmp_path, data, is_incomplete):
    put(tmp_path, {"a.md": "needle", "b": data})
    assert outcome(tmp_path, "search", query="needle") == (["a.md"], is_incomplete)
