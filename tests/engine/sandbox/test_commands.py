"""What a command sees, what it gives, and what becomes of its changes."""

import asyncio
import os
import shutil
import subprocess
import sys
import venv

import pytest

from runs.engine.marks import holds_gap
from runs.engine.toolkit.errors import ToolError
from runs.engine.toolkit.workspace import TargetChanged
from runs.engine.values import MAX_OUTPUT_BYTES, dumps
from tests.engine.helpers import put, scope_of
from tests.support.helpers import missing, wait_for
from tests.support.previews import tree
from tests.support.sandbox import Steps, as_user

pytestmark = pytest.mark.slow


def test_command_runs_at_the_workspaces_own_path_with_both_streams_in_order(steps, root):
    output = steps.run("pwd; echo two > /dev/stderr; cat; cat llm.py", cwd="src", stdin="three\n")
    assert output == f"{root}/src\ntwo\nthree\nfrom config import ENDPOINT\n"
    assert steps.changes.items == ()


def test_other_exit_code_fails_with_the_end_of_the_output_and_keeps_no_change(steps):
    error = steps.failure("echo x > new.txt; rm src/llm.py; seq 100; exit 3")
    assert str(error).startswith("The command ended with exit code 3.\nIts output ends:\n81\n")
    assert error.output == {"exit_code": 3, "output": "".join(f"{n}\n" for n in range(1, 101))}
    assert steps.run("ls . src").split() == [".:", "docs", "src", "src:", "config.py", "llm.py"]
    steps.run("echo x > new.txt; exit 3", ok_exit_codes=[0, 3])
    assert list(steps.files) == ["new.txt"]


def test_missing_folder_is_named(steps):
    assert "There is no folder `nowhere`" in str(steps.failure("true", cwd="nowhere"))


def test_long_output_keeps_its_beginning_and_its_end_and_any_bytes_become_text(steps):
    output = steps.run(r"printf 'first\0\377\n'; yes '\"' | head -c 2000000; echo last")
    assert output.startswith("first\ufffd\ufffd\n")
    assert output.endswith("last\n")
    assert holds_gap(output)
    assert MAX_OUTPUT_BYTES * 0.9 < len(dumps({"exit_code": 0, "output": output}).encode()) <= MAX_OUTPUT_BYTES


def test_changes_go_to_the_draft_with_links_modes_moves_and_removed_folders(steps, root):
    steps.run("chmod 755 src/llm.py; echo 'X = 1' >> src/config.py; ln -s src/llm.py link; mv docs manual; touch src/*")
    changes = {change.path: change for change in steps.changes.items}
    assert list(changes) == ["docs/guide.md", "link", "manual/guide.md", "src/config.py", "src/llm.py"]
    assert (changes["docs/guide.md"].after, changes["docs/guide.md"].folder) == (None, "docs")
    assert changes["manual/guide.md"].source == "docs/guide.md"
    assert changes["link"].after.target == "src/llm.py"
    assert changes["src/llm.py"].after.mode == 0o755
    assert steps.files["src/config.py"].data.endswith(b"RETRIES = 3\nX = 1\n")
    assert sorted(path.name for path in root.iterdir()) == [".env.local", "docs", "src"]
    assert steps.run("ls; cat link") == "link\nmanual\nsrc\nfrom config import ENDPOINT\n"
    assert steps.changes.items == ()


def test_change_that_keeps_a_files_size_and_time_is_found(steps):
    steps.run("cp -p src/llm.py /tmp/old; printf F 1<> src/llm.py; touch -r /tmp/old src/llm.py")
    assert steps.files["src/llm.py"].data == b"From config import ENDPOINT\n"


def test_file_and_folder_can_take_each_others_place(steps):
    steps.run("rm -r docs src/llm.py; echo file > docs; mkdir src/llm.py; echo inner > src/llm.py/a")
    assert steps.run("cat docs src/llm.py/a") == "file\ninner\n"
    assert steps.changes.items == ()


def test_later_command_reuses_the_copy_and_sees_the_draft_the_disk_and_the_policy_as_they_are(steps, root):
    identity = "stat -c '%i %z' src/config.py"
    first = steps.run(identity)
    steps.write("reports/a.md", "drafted\n")
    put(root, {"src/llm.py": "edited\n"})
    steps.scope = scope_of(root, '[paths]\nread = ["src/**", "reports/**"]')
    assert steps.run(f"{identity}; cat reports/a.md src/llm.py; ls") == f"{first}drafted\nedited\nreports\nsrc\n"


def test_caches_and_ignored_paths_are_dropped_listed_and_gone_for_the_next_command(steps, root):
    put(root, {".gitignore": "build/\n*.log\n"})
    steps.run(
        "mkdir -p build/deep src/__pycache__; touch build/deep/{a,b} src/__pycache__/c.pyc run.log; mkfifo pipe;"
        "echo sly.txt >> .gitignore; touch sly.txt"
    )
    assert steps.changes.paths == [".gitignore", "sly.txt"]
    assert steps.changes.dropped == ("build/", "pipe", "run.log", "src/__pycache__/")
    assert steps.run("ls . src").split() == [".:", "docs", "sly.txt", "src", "src:", "config.py", "llm.py"]


def test_ignored_path_counts_if_it_is_tracked_or_drafted_or_the_policy_names_its_folder(root):
    put(root, {".gitignore": "reports/\n*.gen\nbuild/\n", "reports/log.md": "one\n", "tracked.gen": ""})
    for arguments in (["init", "-q"], ["add", "-f", "tracked.gen"]):
        subprocess.run(["git", *arguments], cwd=root, check=True)
    with Steps(root, '[paths]\nwrite = ["reports/**", "src/**", "*.gen"]') as steps:
        steps.write("drafted.gen", "")
        steps.run("mkdir src/build; echo two | tee -a reports/log.md {tracked,drafted,other,src/a}.gen src/build/a.o")
    assert steps.changes.paths == ["drafted.gen", "reports/log.md", "src/a.gen", "tracked.gen"]
    assert steps.changes.dropped == ("other.gen", "src/build/")
    assert steps.files["reports/log.md"].data == b"one\ntwo\n"


def test_empty_folders_are_there_to_write_into(steps, root):
    (root / "reports").mkdir()
    steps.run("mkdir -p out/deep")
    assert steps.changes.dropped == ("out/",)
    steps.run("touch out/deep/a reports/b")
    assert steps.changes.paths == ["out/deep/a", "reports/b"]


@pytest.mark.parametrize("path", ["src/llm.py", "src/new.py"])
def test_file_that_someone_changes_while_the_command_changes_it_is_not_overwritten(steps, root, path):
    command = f"echo command >> {path}; echo waiting; until test -e /tmp/go; do sleep 0.01; done"

    async def edit_meanwhile():
        task = asyncio.create_task(steps.call("run_command", command=command, timeout_seconds=30))
        await asyncio.to_thread(wait_for, lambda: steps.shown)
        put(root, {path: "person\n"})
        (steps.resources.get("sandbox", None).temporary / "tmp/go").touch()
        await task

    with pytest.raises(TargetChanged, match=path):
        asyncio.run(edit_meanwhile())
    steps.run(f"echo command >> {path}")
    assert steps.files[path].data == b"person\ncommand\n"


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ("echo x > .env.local", "a file that plans may not read"),
        (r"touch $'\377'", "is not Unicode"),
        ("for n in $(seq 30); do mkdir $(printf %0200d 0); cd 0*; done", "could not be read: File name too long"),
    ],
)
def test_change_that_cannot_be_kept_fails_the_step_and_the_next_command_works(steps, command, reason):
    assert reason in str(steps.failure(command))
    assert steps.run("ls -A") == "docs\nsrc\n"


def test_files_and_folders_that_a_command_closes_to_their_owner_are_still_read(user):
    def check(folder):
        with Steps(put(folder / "workspace", {"a.txt": "a"})) as steps:
            steps.run(
                "mkdir closed /tmp/closed; echo b | tee closed/b /tmp/closed/b; chmod 0 closed/b closed /tmp/c* ."
            )
            assert (steps.files["closed/b"].data, steps.files["closed/b"].mode) == (b"b\n", 0)
            assert steps.run("cat a.txt; test -e /tmp/closed || echo gone") == "agone\n"

    as_user(user, check)


@pytest.mark.parametrize("is_linked", [False, True])
def test_venv_works_with_no_set_up_and_an_editable_install_sees_the_draft(root, is_linked):
    folder = root.parent / "elsewhere" if is_linked else root / ".venv"
    venv.create(folder, symlinks=True)
    if is_linked:
        (root / ".venv").symlink_to(folder)
    script = f"#!{folder}/bin/python\nimport config, ssl, sys; print(config.RETRIES, sys.version)"
    put(next(folder.glob("lib/*/site-packages")), {"project.pth": f"{root}/src\n"})
    put(folder, {"bin/tool": script}).joinpath("bin/tool").chmod(0o755)
    with Steps(root, '[paths]\nwrite = ["**"]') as steps:
        steps.write("src/config.py", "RETRIES = 4\n")
        assert steps.run("tool; python -c 'import config; print(config.RETRIES)'") == f"4 {sys.version}\n4\n"
        assert "Read-only file system" in str(steps.failure("touch .venv/new"))


def test_node_modules_work_with_a_node_from_the_home_folder(root, monkeypatch):
    if not (node := shutil.which("node")):
        missing("node", "Install Node.js.")
    own = root.parent / "home/.nvm/bin/node"
    put(own.parent, {"node": f'#!/bin/sh\necho own node; exec {os.path.realpath(node)} "$@"'})
    if not os.path.realpath(node).startswith("/usr/"):
        pytest.skip("needs the system's node")
    own.chmod(0o755)
    monkeypatch.setenv("PATH", f"{own.parent}:{os.environ['PATH']}")
    files = {
        ".gitignore": "node_modules/\n",
        "package.json": "{}",
        "node_modules/tool/cli.js": "#!/usr/bin/env node\nconsole.log(require('local'))",
        "packages/local/index.js": "module.exports = 'on disk'",
    }
    put(root, files).joinpath("node_modules/tool/cli.js").chmod(0o755)
    (root / "node_modules/.bin").mkdir()
    (root / "node_modules/.bin/tool").symlink_to("../tool/cli.js")
    (root / "node_modules/local").symlink_to("../packages/local")
    with Steps(root, '[paths]\nwrite = ["**"]') as steps:
        steps.write("packages/local/index.js", "module.exports = 'drafted'")
        assert steps.run("tool") == "own node\ndrafted\n"
        steps.write("node_modules/tool/more.js", "patched\n")
        assert steps.run("cat node_modules/tool/more.js; tool") == "patched\nown node\ndrafted\n"


@pytest.mark.parametrize("is_there", [False, True])
def test_vite_can_write_its_cache_into_node_modules_and_nothing_else(steps, root, is_there):
    put(
        root,
        {"node_modules/vite/index.js": "vite\n", "node_modules/.npmrc": "HIDDEN", "node_modules/vite/a.key": "HIDDEN"},
    )
    put(root, {"node_modules/.vite-temp/old": ""} if is_there else {})
    before = tree(root)
    output = steps.run("cd node_modules; mkdir -p .vite-temp && touch .vite-temp/new && grep -rhs . .; ls .vite-temp")
    assert output == "vite\nnew\n"
    assert "Read-only file system" in str(steps.failure("touch node_modules/vite/new"))
    assert (tree(root), steps.files) == (before, {})


def test_copy_that_several_processes_make_is_exact(steps, root):
    put(root, {f"many/{n % 7}/é {n}": f"{n}\n" * (n % 5) for n in range(2_100)})
    for folder in (root / "many").iterdir():
        (folder / "link").symlink_to("../../src/llm.py")
        next(folder.glob("é*")).chmod(0o751)
    describe = r"cd many; (find . -type f -printf '%p %m %T@\n' -exec cksum {} + -o -printf '%p %l\n') | LC_ALL=C sort"
    assert steps.run(describe) == subprocess.check_output(["bash", "-c", describe], cwd=root, text=True)
    assert steps.changes.items == ()


def test_policy_opens_an_ignored_folder_and_one_outside_for_reading(root):
    put(root, {".gitignore": "vendor/\n", "vendor/deep/lib.txt": "vendored\n"})
    put(root.parent, {"sdk/bin/compile": "#!/bin/sh\necho compiled"}).joinpath("sdk/bin/compile").chmod(0o755)
    with Steps(root, '[commands]\nread = ["vendor/deep", "../sdk", "/no/such/folder"]') as steps:
        assert steps.run("cat vendor/deep/lib.txt; compile") == "vendored\ncompiled\n"
        assert "Read-only file system" in str(steps.failure("touch vendor/deep/new"))


@pytest.mark.parametrize(
    "command",
    [
        "printf %s ${steps.1}",
        'printf %s "${steps.1}"',
        'printf %s "$(printf %s ${steps.1})"',
        'printf %s "$(printf %s "${steps.1}")"',
        "# it's ${steps.1}\ncat <<'END' >/dev/null\n\"\nEND\nprintf %s ''${steps.1}\\\n''",
        "value=${steps.1}; (printf %s \"$value\"); : $((1 << 2)) ${HOME:-'x'} \\'",
    ],
)
def test_reference_is_one_word_of_data(steps, command):
    value = "a  b *; touch bad $(touch bad) `touch bad` '\" \\ $HOME\n${steps.1} é"
    assert steps.run(command, outputs={1: value}) == value
    assert steps.changes.items == ()


def test_reference_to_other_json_is_passed_as_its_text(steps):
    outputs = {1: {"count": 2, "items": ["a"]}}
    assert steps.run("echo ${steps.1.count} ${steps.1.items}", outputs=outputs) == '2 ["a"]\n'


def test_a_command_does_not_part_a_file_from_its_other_hard_link(steps, root):
    put(root, {"linked.txt": "old\n"})
    (root / "twin.txt").hardlink_to(root / "linked.txt")
    with pytest.raises(ToolError, match=r"`linked\.txt`, but that file has another hard link"):
        steps.run("echo new > linked.txt")
