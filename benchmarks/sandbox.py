"""How soon a command's sandbox is ready, beside `cp -r` of the same files."""

import asyncio
import os
import random
import shutil
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

from benchmarks.support.figures import medians, ms, show, timed
from runs.engine.sandbox.sandbox import why_unavailable
from tests.support.sandbox import Steps

FILES, MOST_TIMES, MOST_SECONDS, REPEATS = 5_000, 1.5, 0.3, 7


def fill(root):
    """A repository whose files are sized like source code: half are under 4 kB, and the mean is about 9 kB."""
    sizes = random.Random(1)
    for number in range(FILES):
        file = root / f"src/package{number // 250}/module{number // 10}/file{number}.py"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(b"x" * int(sizes.lognormvariate(8.3, 1.3)))
    for arguments in (["init", "--quiet"], ["add", "."]):
        subprocess.run(["git", *arguments], cwd=root, check=True)


def until_ready(steps):
    """The seconds from the call until the command's own first reading of the clock."""
    called = time.time()
    return float(steps.run("date +%s.%N")) - called


def first_command(root):
    os.sync()
    with Steps(root) as steps:
        return until_ready(steps)


def plain_copy(root):
    os.sync()
    with tempfile.TemporaryDirectory() as folder:
        return timed(subprocess.run, [shutil.which("cp"), "-r", root / "src", folder], check=True)[1]


def after_an_edit(steps, measure):
    asyncio.run(steps.call("write_file", path="reports/note.md", content=str(time.time())))
    return measure(steps)


def main():
    if reason := why_unavailable():
        raise SystemExit(reason)
    with tempfile.TemporaryDirectory() as folder:
        fill(root := Path(folder))
        first, copy = medians({f: partial(f, root) for f in (first_command, plain_copy)}, REPEATS).values()
        figure = f"{ms(first)} against {ms(copy)} for cp -r, {first / copy:.1f} x"
        show(f"{FILES:,} files, first command ready", figure, f"at most {MOST_TIMES} x", first <= MOST_TIMES * copy)
        with Steps(root) as steps:
            measures = {"ready": until_ready, "ended": lambda steps: timed(steps.run, "echo x >> reports/note.md")[1]}
            later = medians({name: partial(after_an_edit, steps, each) for name, each in measures.items()}, REPEATS)
        ready = later["ready"]
        show(f"{FILES:,} files, later command ready", ms(ready), f"{MOST_SECONDS} s", ready <= MOST_SECONDS)
        show(f"{FILES:,} files, later command ended and its change read back", ms(later["ended"]))
