"""Following a running command: taking its output, and noticing when it passes a limit."""

import codecs
import select
import signal
import subprocess
import time
from contextlib import closing, suppress

from runs.engine.policy.schema import Commands
from runs.engine.sandbox.bubblewrap import Process
from runs.engine.sandbox.command import MB, Caller, Ended
from runs.engine.sandbox.usage import Disk, Processes
from runs.engine.sandbox.working_copy import WorkingCopy
from runs.engine.values import MAX_OUTPUT_BYTES

_TICK = 0.05
_KILLED = 128 + signal.SIGKILL


class _Output:
    def __init__(self, process: Process) -> None:
        self.size, self.is_open = 0, True
        self._pipe = process.output
        self._poll = select.poll()
        self._poll.register(self._pipe, select.POLLIN)
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._pieces: list[str] = []

    def read_until(self, moment: float, most: int) -> None:
        while self.is_open and self.size <= most and (left := moment - time.monotonic()) > 0:
            if self._poll.poll(left * 1_000):
                data = self._pipe.read(65_536) or b""
                self.size, self.is_open = self.size + len(data), bool(data)
                self._pieces.append(self._decoder.decode(data, final=not data).replace("\0", "\ufffd"))

    @property
    def text(self) -> str:
        self._pieces = ["".join(self._pieces)]
        return self._pieces[0]


def watch(process: Process, seconds: float, limits: Commands, copy: WorkingCopy, caller: Caller) -> Ended:
    """Wait until the command ends or passes a limit. In the second case it is still running, for the caller to end."""
    output, shown, deadline = _Output(process), 0, time.monotonic() + seconds
    too_much_disk = f"it wrote more than {limits.max_disk_mb:,} MB of files (commands.max_disk_mb)"
    with closing(Disk(copy.folder, process.own_proc, copy.size, limits.max_disk_mb * MB)) as disk:
        while True:
            output.read_until(time.monotonic() + _TICK, limits.max_output_mb * MB)
            caller.check()
            if shown < min(output.size, MAX_OUTPUT_BYTES):
                caller.show(output.text)
                shown = output.size
            if not output.is_open:
                with suppress(subprocess.TimeoutExpired):
                    exit_code = process.outer.wait(_TICK)
                    if disk.is_over_limit(at_end=True):
                        return _stopped(output, too_much_disk)
                    return Ended(exit_code if exit_code >= 0 else 128 - exit_code, output.text)
            if output.size > limits.max_output_mb * MB:
                return _stopped(output, f"it printed more than {limits.max_output_mb:,} MB (commands.max_output_mb)")
            if time.monotonic() > deadline:
                setting = "timeout_seconds" if seconds < limits.max_seconds else "commands.max_seconds"
                return _stopped(output, f"it did not finish within {seconds:g} seconds ({setting})")
            if excess := _excess(Processes(process.own_proc), limits):
                return _stopped(output, excess)
            if disk.is_over_limit():
                return _stopped(output, too_much_disk)


def _excess(processes: Processes, limits: Commands) -> str | None:
    if processes.threads > limits.max_processes:
        return f"it had more than {limits.max_processes:,} processes and threads (commands.max_processes)"
    if processes.use_more_memory_than(limits.max_memory_mb * MB):
        return f"it used more than {limits.max_memory_mb:,} MB of memory (commands.max_memory_mb)"
    return None


def _stopped(output: _Output, reason: str) -> Ended:
    return Ended(_KILLED, output.text, f"The command was stopped, because {reason}.")
