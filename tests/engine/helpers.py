import asyncio
import os
import subprocess
import sys
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

import pytest
from hypothesis import settings

from runs.engine.checks.plan import check_plan
from runs.engine.checks.planned import PlannedCall
from runs.engine.mcp.listed_tools import ListedTool
from runs.engine.plans.reader import read_plan
from runs.engine.policy.file import parse_policy
from runs.engine.toolkit.scope import Scope
from runs.engine.tools import BUILT_IN

REPO = Path(__file__).resolve().parents[2]
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)


def data_set(name):
    """A file of a public data set. These are not ours to copy, so a test that needs one skips without it."""
    path = REPO.parent / "shared/data" / name
    if not path.exists():
        pytest.skip(f"needs ../shared/data/{name}, which is not part of the repository")
    return path


def put(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return root


def scope_of(root, policy="", listed=(), **options):
    """`policy` may leave out the [tools] table."""
    policy_file = parse_policy(policy if "[tools]" in policy else f"{policy}\n[tools]\n")
    tools = [*BUILT_IN, *(ListedTool(entry, policy_file.policy) for entry in listed)]
    return Scope.of(policy_file, root, tools, **options)


def step(id, tool, after=(), **args):
    return {"id": id, "tool": tool, "args": args, "depends_on": list(after)}


def read(id, path="src/config.py", after=()):
    return step(id, "read_file", after, path=path)


def write(id, path="reports/a.md", content="text", after=()):
    return step(id, "write_file", after, path=path, content=content)


def check(scope, *steps, **fields):
    return check_plan(read_plan({"steps": list(steps), **fields}), scope)


def found(report):
    return [(each.step, each.field, each.code, each.effect) for each in report.findings]


@dataclass
class FakeContext:
    workspace: object
    policy: object
    inputs: tuple = ()
    started_at: datetime = datetime(2030, 1, 1, tzinfo=UTC)
    ask: None = None
    output_file: None = None
    slept_until: list = field(default_factory=list)

    def mask(self, text):
        return text

    def progress(self, text):
        pass

    async def sleep_until(self, moment):
        self.slept_until.append(moment)


def planned(scope, tool, **args):
    return PlannedCall.planned(read_plan([step(1, tool, **args)]).steps[0], scope)


def run(scope, tool, inputs=(), **args):
    """Call a tool without the check, so that only the workspace stands in its way."""
    call = planned(scope, tool, **args)
    return asyncio.run(call.tool.call(call.args, FakeContext(scope.workspace, scope.policy, tuple(inputs))))


def check_command(root, *arguments, stdin=b"", **environ):
    """The real command, started in `root`, with a data folder beside it that does not exist."""
    own = {name: value for name, value in os.environ.items() if not name.startswith(("ANTHROPIC_", "AGENTUI_"))}
    env = own | {"AGENTUI_DATA": str(root.parent / "data")} | environ
    command = [sys.executable, REPO / "manage.py", "check", *arguments]
    done = subprocess.run(command, cwd=root, env=env, input=stdin, capture_output=True, check=False)
    return done.returncode, done.stdout.decode(), done.stderr.decode()
