"""Start the processes, restart what dies, end what has frozen, and leave no orphans."""

import logging
import os
import select
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

from agentui.config import ConfigError
from agentui.server.logs import say

logger = logging.getLogger("agentui")

_TICK = 0.25
_DRAIN_SECONDS = 20
OUTDATED = 78  # the exit status of a child which has found that the database is newer than the program
# A zombie that stays is a worker that died holding a lock, for which django-q2's sentinel now waits.
_FROZEN = (psutil.STATUS_STOPPED, psutil.STATUS_ZOMBIE)


class Child:
    """One role, in a process group of its own. When its leader dies, a new group takes its place."""

    def __init__(self, role: str, descriptors: list[int]) -> None:
        self.role = role
        self.has_been_ready = False
        self._is_ready = False  # whether the present group is ready
        self._descriptors = descriptors
        self._process: subprocess.Popen[bytes] | None = None
        self._members: list[psutil.Process] = []
        self._survivors: list[psutil.Process] = []  # workers of earlier groups, which still finish their runs
        self._frozen_since: dict[psutil.Process, float] = {}
        self._next_start = self._pause = 0.0

    @property
    def is_alive(self) -> bool:
        return self._process is not None and self._process.poll() is None

    @property
    def is_outdated(self) -> bool:
        return self._process is not None and self._process.poll() == OUTDATED

    def has_stopped(self) -> bool:
        """Whether all its processes have ended. A worker may still be finishing a side effect after its leader."""
        if self._process and not self.is_alive:
            self._dismiss_members()
        return not (self._process or any(map(_is_running, self._survivors)))

    def mark_ready(self) -> None:
        self._list_members()
        # If the leader has died meanwhile, the list may lack its members.
        self.has_been_ready, self._is_ready, self._pause = True, self.is_alive, 0

    def _list_members(self) -> None:
        # This is not done on each tick, because it reads the whole process table, and a cluster never replaces a
        # member.
        if self._process:
            with suppress(psutil.Error):
                leader = psutil.Process(self._process.pid)
                self._members = [leader, *leader.children()]

    def tend(self, frozen_seconds: float) -> None:
        now = time.monotonic()
        self._survivors = list(filter(_is_running, self._survivors))
        self._kill_frozen(now, frozen_seconds)
        if self._process is None:
            if now >= self._next_start:
                self._start()
        elif not (self.is_alive or self.is_outdated):
            if not self.has_been_ready and (self._process.returncode or 0) > 0:
                raise ConfigError(f"The {self.role} process could not start. Its error is above.")
            logger.warning("The %s process ended; starting another.", self.role)
            self._dismiss_members()
            # The pause grows only while the child cannot even start.
            self._next_start, self._pause = now + self._pause, min(2 * self._pause + _TICK, 5)

    def _start(self) -> None:
        # -P and the explicit path keep the folder that `serve` was started in from shadowing our modules.
        home = str(Path(__file__).parents[2])
        paths = [] if home in sys.path[1:] else [home]
        environ = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), *paths]))}
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "agentui.server.children", self.role, *map(str, self._descriptors)],
            env=environ,
            stdin=subprocess.DEVNULL,
            pass_fds=self._descriptors,
            start_new_session=True,
        )
        self._list_members()

    def _dismiss_members(self) -> None:
        """SIGUSR1 ends them all, except for a worker that holds runs, which ends when it has finished those."""
        assert self._process is not None
        if self._is_ready:
            self._survivors += self._members
            _signal(self._members, signal.SIGUSR1)
        else:
            _kill_group(self._process.pid)  # it has members that are not listed yet, and has hardly begun to work
        self._process, self._members, self._is_ready = None, [], False

    def _kill_frozen(self, now: float, seconds: float) -> None:
        """Kill the processes that have been frozen for too long. One could hold SQLite's write lock for ever."""
        frozen = filter(_is_frozen, [*self._members, *self._survivors])
        self._frozen_since = {process: self._frozen_since.get(process, now) for process in frozen}
        if stuck := [process for process, since in self._frozen_since.items() if now - since > seconds]:
            logger.warning("A %s process froze; ending it.", self.role)
            # The leader too, if it is one of its group: it may be waiting for a lock that the frozen member holds.
            leader = self._members[:1] if set(stuck) & set(self._members) else []
            _signal([*stuck, *leader], signal.SIGKILL)

    def ask_to_stop(self) -> None:
        _signal([*self._members, *self._survivors], signal.SIGTERM)

    def kill(self) -> None:
        _signal(self._survivors, signal.SIGKILL)
        if self._process:
            _kill_group(self._process.pid)
            self._process.wait()
            self._process = None


def _kill_group(leader: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)


def _signal(processes: list[psutil.Process], number: signal.Signals) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.send_signal(number)


def _status(process: psutil.Process) -> str:
    try:
        return process.status() if process.is_running() else psutil.STATUS_DEAD
    except psutil.Error:
        return psutil.STATUS_DEAD


def _is_running(process: psutil.Process) -> bool:
    return _status(process) not in (psutil.STATUS_DEAD, psutil.STATUS_ZOMBIE)


def _is_frozen(process: psutil.Process) -> bool:
    return _status(process) in _FROZEN


class Supervisor:
    def __init__(self, roles: list[str], listener: socket.socket | None, lease_seconds: float) -> None:
        # Nothing is written to the lifeline. Its closing tells the children that we are gone.
        lifeline, self._lifeline = os.pipe()
        self._ready, ready = os.pipe()
        web = [listener.fileno()] if listener else []
        self._children = [Child(role, [lifeline, ready, *(web if role == "web" else [])]) for role in roles]
        self._listener = listener
        # Leases are renewed while two thirds of their time is left. So a frozen worker is killed before its lease ends
        # and a person is asked about its side effect. Otherwise it could wake up and repeat what they have just
        # retried.
        self._frozen_seconds = min(lease_seconds / 3, 10)
        self._stopping = self._hurried = False

    def run(self, on_ready: Callable[[], None]) -> int:
        signal.signal(signal.SIGINT, self._on_signal)
        signal.signal(signal.SIGTERM, self._on_signal)
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
            signal.signal(signal.SIGHUP, self._on_signal)
        announced = is_outdated = False
        try:
            while not (self._stopping or is_outdated):
                for child in self._children:
                    child.tend(self._frozen_seconds)
                is_outdated = any(child.is_outdated for child in self._children)
                self._hear_who_is_ready()
                if not announced and all(child.has_been_ready for child in self._children):
                    announced = True
                    on_ready()
            self._drain()
        finally:
            for child in self._children:
                child.kill()
        if is_outdated:
            raise ConfigError("The server has stopped, because a newer agentui has upgraded its database.")
        return 0

    def _hear_who_is_ready(self) -> None:
        if select.select([self._ready], [], [], _TICK)[0]:
            roles = os.read(self._ready, 4_096).decode().split()
            for child in self._children:
                if child.role in roles:
                    child.mark_ready()

    def _on_signal(self, number: int, frame: object) -> None:
        # Only a second Ctrl-C cuts the wait short, because shells and `timeout` deliver their own signals twice.
        self._hurried |= self._stopping and number == signal.SIGINT
        self._stopping = True

    def _drain(self) -> None:
        """Let side effects that are under way finish."""
        for child in self._children:
            child.ask_to_stop()
        if self._listener:
            self._listener.close()
        with suppress(OSError):  # the terminal may be gone
            say("\nStopping once any side effect under way has ended. Ctrl-C stops at once.", file=sys.stderr)
        deadline = time.monotonic() + _DRAIN_SECONDS
        while not all(child.has_stopped() for child in self._children):
            if self._hurried or time.monotonic() > deadline:
                logger.warning("Stopped without waiting. A side effect that was under way will show as unknown.")
                return
            time.sleep(0.05)
