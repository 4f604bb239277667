"""Starting a command under bubblewrap, and ending it with all its processes. Version 0.8 has every flag used."""

import json
import os
import platform
import resource
import select
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from io import FileIO
from pathlib import Path

import psutil

from runs.engine.policy.file import parse_policy
from runs.engine.policy.schema import Commands
from runs.engine.sandbox.command import MB, Command
from runs.engine.sandbox.mounts import SYSTEM_PATH, Kind, View
from runs.engine.sandbox.system_calls import PROCESSORS, seccomp_filter
from runs.engine.sandbox.user import NOBODY, command_ids, hand_over, is_root
from runs.engine.toolkit.errors import ToolError
from runs.engine.values import shorten

HOME = Path("/tmp/home")
_VARIABLES = {"HOME": str(HOME), "USER": "sandbox", "LANG": "C.UTF-8", "TERM": "dumb", "NO_COLOR": "1", "CI": "true"}
# Python would hold its output back until it ends, and write caches that are then dropped.
_VARIABLES |= {"PYTHONUNBUFFERED": "1", "PYTHONDONTWRITEBYTECODE": "1"}
_READY = b"ready"
# The sandbox's first process. When it ends, the kernel kills all the others, and only then does bubblewrap return.
# If agentui has died during the set-up, `printf` fails and the command never starts.
_FIRST_PROCESS = f'printf {_READY.decode()} >&2 || exit; exec 2>&1; "$@"; exit'
_START_SECONDS = 60
_SECONDS_UNTIL_NEXT_TRY = 10
_NICENESS = 10
# By the program that was tried: when, and why it did not work.
_tried: dict[str, tuple[float, str | None]] = {}


class _DidNotStart(ToolError):
    def __init__(self, said: str) -> None:
        super().__init__(f"The sandbox did not start: {said}")
        self.said = said


@dataclass(frozen=True)
class Process:
    outer: subprocess.Popen[bytes]  # bubblewrap itself, which gives the command's exit code
    output: FileIO
    first_pid: int

    @property
    def own_proc(self) -> str:
        """The sandbox's /proc, which lists just its own processes."""
        return f"/proc/{self.first_pid}/root/proc"


def why_unavailable() -> str | None:
    if sys.platform != "linux" or platform.machine() not in PROCESSORS:
        return "Commands run in a sandbox that needs Linux on x86-64 or ARM64, so they cannot run on this machine."
    if (program := shutil.which("bwrap")) is None:
        return "Commands run in a sandbox, which needs bubblewrap. Install it, as with `apt install bubblewrap`."
    tried_at, reason = _tried.get(program, (-_SECONDS_UNTIL_NEXT_TRY, "not tried"))
    if reason and time.monotonic() - tried_at >= _SECONDS_UNTIL_NEXT_TRY:
        reason = _try()
        _tried[program] = time.monotonic(), reason
    return reason


def _try() -> str | None:
    try:
        command = Command("read line; exit 0", _START_SECONDS)
        with started(command, View.of_system(Path("/")), parse_policy().policy.commands) as process:
            said = process.output.readall().decode(errors="replace")
            if process.outer.wait() == 0:
                return None
    except _DidNotStart as error:
        said = error.said
    except OSError as error:
        said = str(error)
    return (
        f"Commands run in a sandbox, and bubblewrap may not make one here ({shorten(said, 200)}). It needs user "
        "namespaces, which Docker's defaults forbid, and for which Ubuntu 24.04 needs an AppArmor profile. "
        "The manual's page on commands says how to allow them."
    )


@contextmanager
def started(command: Command, view: View, limits: Commands) -> Iterator[Process]:
    """The running command. It dies with the calling thread, and none of its processes outlasts the block."""
    with ExitStack() as ours:
        with ExitStack() as theirs:
            output, to_output = _pipe(ours, theirs)
            errors, to_errors = _pipe(ours, theirs)
            info, to_info = _pipe(ours, theirs)
            gate, to_gate = _pipe(theirs, ours)
            hand_over(to_output.fileno())  # or `> /dev/stdout` would be refused
            passed = [to_info.fileno(), gate.fileno()]

            def as_file(data: bytes) -> str:
                passed.append(_memory_file(data, theirs))
                return str(passed[-1])

            options = [
                *_confinement(gate.fileno()),
                *("--info-fd", str(to_info.fileno()), "--seccomp", as_file(seccomp_filter(platform.machine()))),
                *(
                    each
                    for at, text in _accounts().items()
                    for each in ("--perms", "0644", "--file", as_file(text), at)
                ),
                *_mounts(view),
                *_environment(command, view),
            ]
            # Through a file, because everyone on the machine can read a command line, and variables hold outputs.
            hidden_options = as_file(b"".join(os.fsencode(each) + b"\0" for each in options))
            outer = subprocess.Popen(
                [shutil.which("bwrap") or "bwrap", "--args", hidden_options, *_shell_line(command)],
                stdin=_memory_file(command.stdin.encode(), theirs),
                stdout=to_output,
                stderr=to_errors,
                pass_fds=passed,
                cwd="/",
                env={},
                start_new_session=True,
            )
        ours.callback(_end, outer)
        if first_pid := _first_pid(info):
            with suppress(ProcessLookupError, FileNotFoundError, BrokenPipeError):  # it has failed, and will say why
                _restrict(first_pid, limits)
                to_gate.write(b"\n")
        if not (said := _read_soon(errors)).endswith(_READY):
            _end(outer)
            said += errors.readall()
            raise _DidNotStart(said.decode(errors="replace").strip() or "bubblewrap gave no reason")
        yield Process(outer, output, first_pid)


def _pipe(for_reader: ExitStack, for_writer: ExitStack) -> tuple[FileIO, FileIO]:
    reader, writer = os.pipe()
    return for_reader.enter_context(FileIO(reader)), for_writer.enter_context(FileIO(writer, "w"))


def _memory_file(data: bytes, stack: ExitStack) -> int:
    file = stack.enter_context(os.fdopen(os.memfd_create("agentui"), "w+b"))
    file.write(data)
    file.seek(0)
    return file.fileno()


def _confinement(gate: int) -> list[str]:
    """The sandbox waits at `gate` until its limits are set."""
    options = ["--unshare-all", "--unshare-user", "--hostname", "sandbox", "--cap-drop", "ALL"]
    options += ["--as-pid-1", "--die-with-parent", "--new-session"]
    if not is_root():
        return [*options, "--block-fd", str(gate)]
    # Only the first process keeps these. The command loses them when it becomes `nobody`.
    return [*options, "--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID", "--userns-block-fd", str(gate)]


def _accounts() -> dict[str, bytes]:
    user, group = command_ids()
    return {
        "/etc/passwd": f"sandbox:x:{user}:{group}::{HOME}:/bin/sh\n".encode(),
        "/etc/group": f"sandbox:x:{group}:\n".encode(),
        "/etc/hosts": b"127.0.0.1 localhost sandbox\n::1 localhost\n",
    }


def _mounts(view: View) -> Iterator[str]:
    yield from ("--proc", "/proc", "--dev", "/dev")
    # Each of these is a file system in memory, which a command could fill.
    to_close = ["/", "/dev"]
    for mount in view.in_order():
        at, source = str(mount.at), str(mount.source)
        if mount.source:  # left to itself, bubblewrap closes the folders on the way to all but their owner
            yield from ("--dir", str(mount.at.parent))
        match mount.kind:
            case Kind.WRITABLE:
                yield from ("--bind", source, at)
            case Kind.READ_ONLY:
                yield from ("--ro-bind", source, at)
            case Kind.LINK:
                yield from ("--symlink", source, at)
            case Kind.HIDDEN_FILE:
                yield from ("--ro-bind", "/dev/null", at)  # devices do not work in such a mount, so it cannot be opened
            case Kind.HIDDEN_FOLDER:
                yield from ("--tmpfs", at)
                to_close.append(at)
    for at in to_close:
        yield from ("--remount-ro", at)
    yield from ("--chdir", str(view.cwd))


def _environment(command: Command, view: View) -> Iterator[str]:
    for name, value in {**_VARIABLES, "PATH": view.search_path, **view.variables, **command.variables}.items():
        yield from ("--setenv", name, value)


def _shell_line(command: Command) -> list[str]:
    as_nobody = []
    if is_root():
        if (setpriv := shutil.which("setpriv", path=SYSTEM_PATH)) is None:
            raise _DidNotStart("as root it needs `setpriv`, from util-linux")
        as_nobody = [setpriv, f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups", "--inh-caps=-all"]
    shell = shutil.which("bash", path=SYSTEM_PATH) or "/bin/sh"
    return ["/bin/sh", "-c", _FIRST_PROCESS, "sh", *as_nobody, shell, "-c", "--", command.script, Path(shell).name]


def _read_soon(pipe: FileIO) -> bytes:
    poll = select.poll()
    poll.register(pipe, select.POLLIN)
    return (pipe.read(65_536) or b"") if poll.poll(_START_SECONDS * 1_000) else b""


def _first_pid(info: FileIO) -> int:
    """The id of the sandbox's first process, or 0 if bubblewrap did not get that far."""
    text = b""
    while piece := _read_soon(info):
        text += piece
        with suppress(ValueError):
            return int(json.loads(text)["child-pid"])
    return 0


def _restrict(pid: int, limits: Commands) -> None:
    """Set what the kernel enforces. These lie above the policy's limits, so that the watch can say what went wrong."""
    ceilings = {
        resource.RLIMIT_NPROC: limits.max_processes + 256,
        resource.RLIMIT_DATA: (2 * limits.max_memory_mb + 2_000) * MB,  # it counts what is reserved and never used too
        resource.RLIMIT_FSIZE: (limits.max_disk_mb + 1) * MB,
        resource.RLIMIT_NOFILE: 8_192,
        resource.RLIMIT_CORE: 0,
    }
    for limit, ceiling in ceilings.items():
        inherited = resource.getrlimit(limit)[1]
        value = ceiling if inherited == resource.RLIM_INFINITY else min(ceiling, inherited)
        resource.prlimit(pid, limit, (value, value))
    with suppress(PermissionError):
        os.setpriority(os.PRIO_PROCESS, pid, _NICENESS)
    with suppress(PermissionError):
        Path(f"/proc/{pid}/oom_score_adj").write_text("1000")  # if the machine runs out of memory, the command goes
    if is_root():
        # Every id stands for itself, so that bubblewrap can reach the folders to mount, and `nobody` is not root.
        for name in ("uid_map", "gid_map"):
            ranges = map(str.split, Path(f"/proc/self/{name}").read_text().splitlines())
            Path(f"/proc/{pid}/{name}").write_text("".join(f"{first} {first} {count}\n" for first, _, count in ranges))


def _end(outer: subprocess.Popen[bytes]) -> None:
    if outer.poll() is not None:
        return
    first = []
    with suppress(psutil.Error):
        first = psutil.Process(outer.pid).children()
        for process in first:
            process.kill()
    if not first:
        outer.kill()
    try:
        outer.wait(_START_SECONDS)
    except subprocess.TimeoutExpired:
        outer.kill()
        outer.wait()
