"""Random plans of file steps: a preview, a direct run and a plain model agree, and a revert undoes either run."""

import random
import shutil
from dataclasses import replace

import pytest

from runs.engine.toolkit.disk import NEW_FILE_MODE
from tests.support.helpers import ALL_TOOLS, plan, step
from tests.support.inline import work
from tests.support.previews import apply_preview, previewed
from tests.support.trees import file, files_in, plant

pytestmark = pytest.mark.slow
PATHS = ["a", "b c", "é", "src/a", "src/b", "src/deep/c", "new/a", "new/deep/b"]
WORDS = [b"red", b"green", b"blue"]


def text(chance):
    return b"".join(chance.choice(WORDS) + b"\n" for _ in range(chance.randint(1, 4)))


def first_files(chance):
    def data():
        return chance.choice([text(chance), text(chance), b"\x89PNG\r\n\x1a\n\0" + chance.randbytes(40) + bytes(20)])

    return {path: file(data(), chance.choice([0o644, 0o755, 0o600])) for path in chance.sample(PATHS[:6], 4)}


def random_step(chance, files):
    """Make a change in `files`. Returns the tool, its arguments and its paths, or None if it cannot run."""
    tool = chance.choice(["write_file", "edit_file", "replace_in_files", "move_file", "copy_file", "delete_file"])
    path, to = chance.sample(PATHS, 2)
    old, new = chance.sample(WORDS, 2)
    texts = {name: each for name, each in files.items() if b"\0" not in each.data}
    words = {"old": old.decode(), "new": new.decode()}
    if tool == "write_file" and (path in texts or path not in files):
        added, mode, was = text(chance), chance.choice(["replace", "append"]), files.get(path, file("", NEW_FILE_MODE))
        files[path] = replace(was, data=was.data + added if mode == "append" else added)
        return tool, {"path": path, "content": added.decode(), "mode": mode}, {path}
    if tool == "edit_file" and path in texts and old in texts[path].data:
        files[path] = replace(files[path], data=files[path].data.replace(old, new))
        return tool, {"path": path, "all": True, **words}, {path}
    if tool == "replace_in_files" and any(old in each.data for each in texts.values()):
        files |= {name: replace(each, data=each.data.replace(old, new)) for name, each in texts.items()}
        return tool, words, set(PATHS)
    if tool in ("move_file", "copy_file") and path in files:
        args = {"path": path, "to": to, "overwrite": to in files}
        files[to] = files.pop(path) if tool == "move_file" else files[path]
        return tool, args, {path, to}
    if tool == "delete_file" and path in files:
        del files[path]
        return tool, {"path": path}, {path}
    return None


def random_plan(chance, first):
    """A plan in which a step waits only for those that share a file with it, and the files that it should leave."""
    files, steps, used, length = dict(first), [], {}, chance.randint(3, 8)
    while len(steps) < length or files == first:
        if made := random_step(chance, files):
            tool, args, paths = made
            steps.append(step(len(steps) + 1, tool, *(n for n, theirs in used.items() if theirs & paths), **args))
            used[len(steps)] = paths
    return plan(*steps), files


def only_files(root):
    return {path: each for path, each in files_in(root).items() if each}


def revert(member, run):
    undoing = member.call("POST", f"/runs/{run}/revert")["id"]
    work()
    assert apply_preview(member, undoing).run.status == "succeeded"


@pytest.mark.parametrize("seed", range(8))
def test_both_ways_give_the_model_s_files_and_a_revert_gives_the_first(operator, home, seed):
    chance, root = random.Random(seed), home.workspace
    first = first_files(chance)
    steps, expected = random_plan(chance, first)
    home.policy.write_text(f'{ALL_TOOLS}[paths]\nwrite = ["**"]\n')
    shutil.rmtree(root)
    plant(root, first)

    run = previewed(operator, steps)
    assert (operator.run(run)["findings"], files_in(root)) == ([], first)
    assert (apply_preview(operator, run).run.status, only_files(root)) == ("succeeded", expected)
    revert(operator, run)
    assert files_in(root) == first

    direct = operator.execute(steps)
    assert (direct["status"], only_files(root)) == ("succeeded", expected)
    revert(operator, direct["id"])
    assert only_files(root) == first
