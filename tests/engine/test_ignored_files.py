import os
import random
import subprocess

import pytest

from runs.engine.toolkit import git as git_module
from runs.engine.toolkit.errors import ToolError
from tests.engine.helpers import put, run, scope_of

FOLDERS = ["src", "build", "docs", "node_modules", "a b", "é", "[x]"]
NAMES = ["a.py", "b.py", "a.log", "keep.log", "notes.md", "#x", "!y", "out", "x[1].txt"]
DENIED = [".env", ".npmrc", "server.key"]
PATTERNS = [
    *("*", "!*/", "!*.py", "*.log", "!keep.log", "build/", "/build", "!build/", "node_modules", "docs/*", "out/"),
    *("!docs/notes.md", "**/src/*.py", "src/**", "!src/**/b.py", "\\#x", "\\!y", "a b/", "é", "?.py", "[ab].*", "out"),
    *("*\n!*/\n!*.py", "# a comment", "notes.md  ", "*.md\r"),
]


@pytest.fixture(autouse=True)
def _no_settings_of_the_user(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)


def git(folder, *arguments):
    settings = ["-c", "user.name=Test", "-c", "user.email=test@example.com", "--literal-pathspecs"]
    return subprocess.run(["git", *settings, *arguments], cwd=folder, capture_output=True, check=True, text=True).stdout


def repository(folder, ignore="", files=(), tracked=()):
    put(folder, dict.fromkeys([*files, *tracked], "needle") | {".gitignore": f"# needle\n{ignore}"})
    git(folder, "init", "--quiet")
    git(folder, "add", "--force", ".gitignore", *tracked)
    return folder


def listed(root, **args):
    return [item["path"] for item in run(scope_of(root), "list_files", **args)["items"]]


def searched(root, **args):
    return sorted(item["path"] for item in run(scope_of(root), "search", query="needle", **args)["items"])


def seen(root, **args):
    assert listed(root, **args) == searched(root, **args)
    return [path for path in listed(root, **args) if not path.endswith(".gitignore")]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(40))
def test_both_tools_agree_with_git_on_generated_repositories(tmp_path, seed):
    chance, top = random.Random(seed), tmp_path / "repository"
    inside = "project/" if seed % 2 else ""

    def somewhere():
        return inside + "".join(f"{folder}/" for folder in chance.choices(FOLDERS, k=chance.randrange(4)))

    def rules():
        return "\n".join(["# needle", *chance.choices(PATTERNS, k=chance.randint(1, 4)), ""])

    files = sorted({somewhere() + chance.choice(NAMES + DENIED) for _ in range(60)})
    tracked = chance.sample(files, 12)
    put(repository(top, "", files, tracked), {".gitignore": rules()})
    put(top, {f"{somewhere()}.gitignore": rules() for _ in range(4)} | {".git/info/exclude": rules()})
    for path in tracked[:2]:
        (top / path).unlink()
    root = top / inside
    said = git(root, "ls-files", "-z", "--cached", "--others", "--exclude-standard").split("\0")[:-1]
    expected = sorted(path for path in said if (root / path).exists() and (root / path).name not in DENIED)
    assert expected
    assert listed(root) == searched(root) == expected


def test_the_rules_above_a_workspace_apply_in_it(tmp_path):
    repository(tmp_path, "*.log\n/app/dist/", ["app/a.py", "app/a.log", "app/dist/a.js", "other.py"])
    assert seen(tmp_path / "app") == ["a.py"]


def test_a_list_of_exceptions_and_a_tracked_file_count_as_git_counts_them(tmp_path):
    repository(tmp_path, "*\n!*/\n!*.py", ["a.py", "src/deep/b.py", "src/b.txt"], tracked=["src/kept.txt"])
    assert seen(tmp_path) == ["a.py", "src/deep/b.py", "src/kept.txt"]
    assert listed(tmp_path, path="src") == ["src/deep/b.py", "src/kept.txt"]


def test_ignored_files_take_no_places_in_a_listing(tmp_path):
    repository(tmp_path, "node_modules/", ["src/deep/er/a.py", *(f"node_modules/{n}.js" for n in range(1_001))])
    output = run(scope_of(tmp_path), "list_files")
    assert ([item["path"] for item in output["items"]], output["truncated"]) == (
        [".gitignore", "src/deep/er/a.py"],
        False,
    )


@pytest.mark.slow
@pytest.mark.parametrize("ignore", ["vendor/", "vendor/**", "*\n!a.py"])
def test_an_ignored_folder_is_gone_through_when_it_is_named(tmp_path, ignore):
    repository(tmp_path, ignore, ["a.py", "vendor/lib/b.js", "vendor/lib/.npmrc"])
    assert seen(tmp_path) == ["a.py"]
    assert seen(tmp_path, glob="*.js") == seen(tmp_path, glob="**/b.js") == []
    for glob in ("vendor", "vendor/", "./vendor/**", "vendor/lib/*.js", "/vendor/*/b.js", "vendor/lib/b.js"):
        assert seen(tmp_path, glob=glob) == ["vendor/lib/b.js"], glob
    assert listed(tmp_path, path="vendor") == listed(tmp_path, path="vendor/lib") == ["vendor/lib/b.js"]
    by_source = run(scope_of(tmp_path, '[sources]\nlib = "vendor/"'), "search", query="needle", source="lib")
    assert [item["path"] for item in by_source["items"]] == ["vendor/lib/b.js"]


def test_an_ignored_folder_with_a_tracked_file_is_whole_when_it_is_named(tmp_path):
    repository(tmp_path, "reports/", ["reports/new.md"], tracked=["reports/.keep"])
    assert listed(tmp_path, path="reports") == ["reports/.keep", "reports/new.md"]


def test_a_workspace_that_its_repository_ignores_goes_by_its_own_rules(tmp_path):
    repository(tmp_path, "data/", ["data/workspace/src/a.py", "data/workspace/src/a.log"])
    root = put(tmp_path / "data/workspace", {".gitignore": "# needle\n*.log"})
    assert seen(root) == listed(root, path="src") == ["src/a.py"]


@pytest.mark.parametrize("dot_git", [{}, {".git": "gitdir: /nowhere"}, {".git/config": ""}])
def test_without_a_usable_repository_the_ignore_files_still_count(tmp_path, dot_git):
    put(tmp_path, {".gitignore": "# needle\n*.log", "src/a.py": "needle", "src/a.log": "needle"} | dot_git)
    before = sorted(tmp_path.rglob("*"))
    assert seen(tmp_path) == listed(tmp_path, path="src") == ["src/a.py"]
    assert sorted(tmp_path.rglob("*")) == before


def test_without_git_every_file_that_is_not_denied_counts(tmp_path, monkeypatch):
    repository(tmp_path, "*.log", ["a.py", "logs/a.log", ".npmrc"])
    monkeypatch.setenv("PATH", str(tmp_path / "nothing"))
    assert seen(tmp_path) == ["a.py", "logs/a.log"]


def test_nested_repositories_and_submodules_go_by_their_own_rules(tmp_path):
    repository(tmp_path, "*.md\nhidden/", ["a.py"])
    for name in ("nested", "module", "hidden"):
        git(repository(tmp_path / name, "*.log", ["a.md", "a.log"]), "commit", "--quiet", "--message", "Start")
    git(tmp_path, "add", "module")
    git(tmp_path, "update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},absent")
    (tmp_path / "absent").mkdir()
    assert seen(tmp_path) == ["a.py", "module/a.md", "nested/a.md"]


def test_links_lead_only_to_files_that_plans_may_read(tmp_path):
    root = repository(tmp_path / "workspace", files=["src/a.py", ".env"], tracked=["moved/a.txt"])
    (root / "moved").rename(tmp_path / "outside")
    links = {"moved": "../outside", "same": "src/a.py", "folder": "src", "secret": ".env", "broken": "absent"}
    for name, target in links.items():
        (root / name).symlink_to(target)
    assert seen(root) == ["same", "src/a.py"]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files to another user")
def test_a_repository_of_another_owner_is_read_as_any_other(tmp_path):
    repository(tmp_path, "*.log", ["a.log"], tracked=["kept.log"])
    for path in (tmp_path, *tmp_path.rglob("*")):
        os.chown(path, 12345, 12345)
    assert seen(tmp_path) == ["kept.log"]


def test_the_settings_of_a_repository_run_no_program_and_lead_nowhere_else(tmp_path):
    root = repository(tmp_path / "workspace", "*.log", tracked=["kept.log"])
    program = put(tmp_path, {"program": f"#!/bin/sh\ntouch {tmp_path}/ran\nexit 1\n"}) / "program"
    program.chmod(0o755)
    # An ignore file that is only in the index, and whose text a partial clone would have to fetch.
    put(root, {"src/a.py": "needle"})
    git(root, "update-index", "--add", "--cacheinfo", f"100644,{'1' * 40},src/.gitignore")
    git(root, "update-index", "--skip-worktree", "src/.gitignore")
    settings = {
        "core.repositoryformatversion": "1",
        "extensions.partialClone": "origin",
        "remote.origin.url": str(tmp_path),
        "remote.origin.uploadpack": str(program),
        "protocol.file.allow": "always",
        "core.fsmonitor": str(program),
        "core.pager": str(program),
        "pager.ls-files": "true",
        "core.worktree": str(tmp_path),
    }
    for name, value in settings.items():
        git(root, "config", name, value)
    assert seen(root) == ["kept.log", "src/a.py"]
    assert listed(root, path="src") == ["src/a.py"]
    assert not (tmp_path / "ran").exists()


def test_variables_that_point_git_elsewhere_do_not_count(tmp_path, monkeypatch):
    repository(tmp_path, "*.log", tracked=["kept.log"])
    monkeypatch.setenv("GIT_INDEX_FILE", str(tmp_path / "absent"))
    assert seen(tmp_path) == ["kept.log"]


def test_git_that_does_not_answer_is_stopped(tmp_path, monkeypatch):
    repository(tmp_path)
    (tmp_path / ".git/config").unlink()
    os.mkfifo(tmp_path / ".git/config")
    monkeypatch.setattr(git_module, "_SECONDS", 0.2)
    with pytest.raises(ToolError, match="Git did not list the files"):
        listed(tmp_path)
