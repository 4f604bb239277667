import os
import sys
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
ALL_TOOLS = '[tools]\nallow = ["*"]\n'


def wait_for(condition, what="a condition", seconds=60):
    """The condition's first true value. The limit only keeps a failure from hanging."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.03)
    return value


def missing(program, how):
    """Skip for want of a program, except in CI, which must install it."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed. {how}")


def from_npm(path):
    """A file of one of the packages in tests/package.json."""
    file = Path(sys.prefix) / "node/node_modules" / path
    if not file.exists():
        missing(path, "Install Node.js with npm, and run `make test` again.")
    return file


def step(id, tool, *depends_on, **args):
    return {"id": id, "description": f"Step {id}", "tool": tool, "args": args, "depends_on": list(depends_on)}


def plan(*steps, **fields):
    return {"steps": list(steps), **fields}
