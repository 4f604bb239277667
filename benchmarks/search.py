"""The `search` tool on many files, beside grep."""

import random
import subprocess
from functools import partial

from benchmarks.support.figures import medians, ms, show, timed
from benchmarks.support.site import serving
from tests.support.helpers import plan, step

SIZES, LINES, MOST = (5_000, 50_000), 100, 3
WORD, FILES_WITH_IT = "needle", 10
_WORDS = [
    "run",
    "plan",
    "step",
    "review",
    "policy",
    "record",
    "worker",
    "model",
    "change",
    "task",
    "value",
    "error",
    "return",
    "import",
    "class",
]


def fill(folder, first, last):
    chance = random.Random(first)
    lines = [" ".join(chance.choices(_WORDS, k=8)) + "\n" for _ in range(1_000)]
    for number in range(first, last):
        file = folder / f"src/{number // 100}/{number}.py"
        file.parent.mkdir(parents=True, exist_ok=True)
        extra = f"{WORD}\n" if number % 100 == 0 and number < 100 * FILES_WITH_IT else ""
        file.write_text("".join(chance.choices(lines, k=LINES)) + extra)


def search(site):
    run = site.api.start(plan(step(1, "search", query=WORD)))
    started, finished = site.span(run)
    result = site.api.run(run)["result"]
    assert (len(result["items"]), result["truncated"]) == (FILES_WITH_IT, False)
    return finished - started


def grep(folder):
    return timed(subprocess.run, ["grep", "-ril", WORD, folder], check=True, capture_output=True)[1]


def main():
    with serving() as site:
        site.warm_up()
        workspace = site.server.workspace
        for first, last in zip((0, *SIZES), SIZES, strict=False):
            fill(workspace, first, last)
            ours, theirs = medians({"search": partial(search, site), "grep": partial(grep, workspace)}, 3).values()
            figure = f"{ms(ours)} against {ms(theirs)} for grep -ril, {ours / theirs:.1f} x"
            show(f"one word in {last:,} files of {LINES} lines", figure, f"at most {MOST} x", ours <= MOST * theirs)
