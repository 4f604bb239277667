"""Running commands in the real sandbox, as this user or as another."""

import asyncio
import multiprocessing
import os
import resource
import shutil
import tempfile
import traceback
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from runs.engine.checks.planned import PlannedCall
from runs.engine.plans.reader import read_plan
from runs.engine.sandbox.sandbox import why_unavailable
from runs.engine.toolkit.draft import Resources
from runs.engine.toolkit.errors import ToolError
from tests.engine.helpers import FakeContext, scope_of, step
from tests.support.helpers import missing

ORDINARY_USER = 54_321  # an id that no account has
# What the kernel allows a test's commands, in case a guard fails. Each command also ends by itself.
_CAPS = {resource.RLIMIT_CPU: 60, resource.RLIMIT_FSIZE: 2**28, resource.RLIMIT_DATA: 2**32, resource.RLIMIT_CORE: 0}


def require_sandbox():
    if reason := why_unavailable():
        missing("A working bubblewrap", reason)


class Steps:
    """Steps that follow each other on one draft, as in a preview."""

    def __init__(self, root, policy="", **options):
        self.root, self.scope = root, scope_of(root, policy, **options)
        self.files, self.resources, self.shown = {}, Resources(), []
        self.changes = None  # of the last step

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.resources.close()

    async def call(self, tool, outputs=None, **args):
        scope = self.scope.on_draft(dict(self.files), self.resources)
        call = PlannedCall.planned(read_plan([step(9, tool, **args)]).steps[0], scope).resolved(outputs or {})
        context = FakeContext(call.workspace, scope.policy)
        context.progress = self.shown.append
        result = await call.tool.call(call.sent, context)
        drafted = context.workspace.drafted
        self.changes = drafted.changes
        self.files |= drafted.files
        return result

    def write(self, path, content):
        asyncio.run(self.call("write_file", path=path, content=content))

    def run(self, command, **args):
        """The command's output."""
        return asyncio.run(self.call("run_command", command=command, **args))["output"]

    def failure(self, command, **args):
        with pytest.raises(ToolError) as raised:
            self.run(command, **args)
        return raised.value


def processes_with(word):
    """The processes of this machine that have the word in their command line."""
    return [each for each in psutil.process_iter(["cmdline"]) if word in " ".join(each.info["cmdline"] or ())]


def as_user(user, check):
    """Call `check(folder)` in a process of its own, which is root's or an ordinary user's, as is the folder."""
    if user == "root" and os.geteuid() != 0:
        pytest.skip("needs to be run as root")
    context = multiprocessing.get_context("fork")
    reader, writer = context.Pipe(duplex=False)
    with _folder() as folder, reader:
        with writer:
            process = context.Process(target=_check_as, args=(user, check, folder, writer))
            process.start()
        try:
            failure = reader.recv()
        finally:
            process.kill()
            process.join()
    assert not failure, failure


@contextmanager
def _folder():
    folder = Path(tempfile.mkdtemp(prefix="agentui-test-")).resolve()  # pytest's own are closed to other users
    folder.chmod(0o755)
    try:
        yield folder
    finally:
        shutil.rmtree(folder)


def _check_as(user, check, folder, answer):
    try:
        for limit, value in _CAPS.items():
            resource.setrlimit(limit, (value, value))
        # Python may lie in root's home folder, so what it loads late is loaded before the user changes.
        asyncio.run(asyncio.to_thread(processes_with, "anything"))
        if user != "root" and os.geteuid() == 0:
            os.chown(folder, ORDINARY_USER, ORDINARY_USER)
            os.setgroups([])
            os.setgid(ORDINARY_USER)
            os.setuid(ORDINARY_USER)
        for name in ("home", "tmp"):
            (folder / name).mkdir()
        os.environ["HOME"] = str(folder / "home")
        os.chdir(folder)
        tempfile.tempdir = str(folder / "tmp")
        check(folder)
        answer.send(None)
    except BaseException:
        answer.send(traceback.format_exc())
