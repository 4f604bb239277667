import os

import pytest

from runs.engine.toolkit.errors import ToolError
from tests.engine.helpers import check, found, put, read, run, scope_of


def paths(output):
    return [item["path"] for item in output["items"]]


@pytest.mark.parametrize(
    ("lines", "text"),
    [({"start_line": 2}, "b\fb\nc"), ({"end_line": 1}, "a\n"), ({"start_line": 3, "end_line": 9}, "c")],
)
def test_read_file_counts_lines_as_editors_do(root, scope, lines, text):
    put(root, {"a.txt": "a\r\nb\fb\r\nc"})
    assert run(scope, "read_file", path="a.txt", **lines) == text


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        ({"path": "absent"}, "no file `absent`"),
        ({"path": "src"}, "not a file"),
        ({"path": "pipe"}, "not a file"),
        ({"path": "src/config.py", "start_line": 3}, "only 2 lines"),
        ({"path": ".ENV.local"}, "policy denies"),
        ({"path": ".git"}, "policy denies"),
    ],
)
def test_read_file_failure_names_its_cause(root, scope, args, cause):
    os.mkfifo(root / "pipe")
    with pytest.raises(ToolError, match=cause):
        run(scope, "read_file", **args)


@pytest.mark.parametrize(("target", "cause"), [("../outside.txt", "outside"), (".env.local", "policy denies")])
def test_link_made_after_the_check_is_refused(root, scope, target, cause):
    put(root, {"../outside.txt": "private", "a.txt": "fine"})
    assert found(check(scope, read(1, "a.txt"))) == []
    (root / "a.txt").unlink()
    (root / "a.txt").symlink_to(target)
    with pytest.raises(ToolError, match=cause):
        run(scope, "read_file", path="a.txt")


def test_list_files_gives_paths_and_sizes(scope):
    items = [{"path": "docs/guide.md", "name": "guide.md", "size": 35}]
    assert run(scope, "list_files", path="docs") == {"items": items, "truncated": False}


@pytest.mark.parametrize("args", [{"glob": "l*.py"}, {"glob": "./src/l*"}, {"path": "src", "glob": "/llm.py"}])
def test_glob_narrows_the_listing(scope, args):
    assert paths(run(scope, "list_files", **args)) == ["src/llm.py"]


def test_long_results_say_that_they_are_cut(root, scope):
    put(root, {f"many/{number}": "needle" for number in range(1_001)})
    outputs = run(scope, "list_files", path="many"), run(scope, "search", query="needle")
    assert [(len(each["items"]), each["truncated"]) for each in outputs] == [(1_000, True), (200, True)]


def test_search_ignores_case_and_gives_context(scope):
    item = {"path": "src/config.py", "line": 2, "text": 'ENDPOINT = "https://api.example.com"\nRETRIES = 3'}
    assert run(scope, "search", query="retries", context=1) == {"items": [item], "truncated": False}


def test_query_is_a_pattern_only_when_asked(scope):
    assert paths(run(scope, "search", query=r"= \d$")) == []
    assert paths(run(scope, "search", query=r"= \d$", regex=True)) == ["src/config.py"]


def test_search_keeps_to_a_named_source(root):
    scope = scope_of(root, '[sources]\nmanual = "docs/"')
    assert paths(run(scope, "search", query="endpoint", source="manual")) == ["docs/guide.md"]


def test_search_honours_gitignore_and_passes_over_binaries(root, scope):
    put(
        root,
        {".gitignore": "# built\r\nbuild/\r\n*.log\r\n!\r\n", "src/.gitignore": "!keep.log", "a.bin": b"needle\0\1"},
    )
    put(root, dict.fromkeys(["build/a.txt", "a.log", "src/keep.log"], "needle"))
    assert paths(run(scope, "search", query="needle")) == ["src/keep.log"]


def test_long_line_is_cut_around_the_match(root, scope):
    put(root, {"a.js": "x" * 5_000 + "needle" + "x" * 5_000})
    [item] = run(scope, "search", query="needle")["items"]
    assert item["text"] == f"[cut: 4900 more characters]…{'x' * 100}needle{'x' * 194}…[cut: 4806 more characters]"


@pytest.mark.parametrize(("tool", "args"), [("list_files", {}), ("search", {"query": "endpoint"})])
def test_denied_files_never_appear(root, tool, args):
    put(root, dict.fromkeys([".git/config", "src/KEY.PEM", "other/a.txt", "../outside/a.txt"], "endpoint hunter2"))
    for name, target in {"src/link": "../.env.local", "src/out": "../../outside", "src/far": "out/a.txt"}.items():
        (root / name).symlink_to(target)
    output = run(scope_of(root, '[paths]\nread = ["**", "!other/**"]'), tool, **args)
    assert paths(output) == ["docs/guide.md", "src/config.py", "src/llm.py"]
    assert "hunter2" not in str(output)


@pytest.mark.parametrize("path", ["data/db.sqlite3", "data/keys/secret", "DATA/db.sqlite3", "soft", "hard"])
def test_own_data_is_denied_whatever_the_policy(root, path):
    put(root, {"data/db.sqlite3": "needle", "data/keys/secret": "needle"})
    (root / "soft").symlink_to("data/keys/secret")
    (root / "hard").hardlink_to(root / "data/db.sqlite3")
    scope = scope_of(root, '[paths]\ndeny = []\nwrite = ["**"]', protected=[root / "data", root / "data/db.sqlite3"])
    assert found(check(scope, read(1, path))) == [(1, "args.path", "path_denied", "deny")]
    assert paths(run(scope, "search", query="needle")) == []
    with pytest.raises(ToolError, match="belongs to agentui"):
        run(scope, "write_file", path=path, content="")


def test_workspace_inside_the_data_folder_stays_open(root):
    assert found(check(scope_of(root, protected=[root.parent]), read(1))) == []


def test_deny_list_names_its_pattern_and_allows_exceptions(root):
    put(root, {".env.example": ""})
    scope = scope_of(root, '[paths]\ndeny = ["# keys", "", "cafe\u0301/", ".env*", "!.env.example"]')
    report = check(scope, read(1, ".env.local"), read(2, ".env.example"), read(3, "CAFÉ/a"))
    assert [(each.step, each.message.split("`")[1]) for each in report.findings] == [(1, ".env*"), (3, "cafe\u0301/")]
