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
from agentui.logs import say

logger = logging.getLogger("agentui")

_TICK = 0.25
_DRAIN_SECONDS = 20
# A zombie that stays is a worker that died holding a lock that its sentinel now waits for.
_FROZEN = (psutil.STATUS_STOPPED, psutil.STATUS_ZOMBIE)


class Child:
    """One role, in a process group of its own, which lives and dies as a whole."""

    def __init__(self, role: str, descriptors: list[int]) -> None:
        self.role = role
        self.has_been_ready = False
        self._descriptors = descriptors
        self._process: subprocess.Popen[bytes] | None = None
        self._members: list[psutil.Process] = []
        self._next_start = self._pause = 0.0
        self._frozen_since: float | None = None

    @property
    def is_alive(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def mark_ready(self) -> None:
        self.has_been_ready, self._pause = True, 0
        self._list_members()

    def _list_members(self) -> None:
        # Not on each tick: it reads the whole process table, and a cluster never replaces a member.
        if self._process:
            with suppress(psutil.Error):
                leader = psutil.Process(self._process.pid)
                self._members = [leader, *leader.children()]

    def tend(self, frozen_seconds: float) -> None:
        now = time.monotonic()
        if self._process is None:
            if now >= self._next_start:
                self._start()
        elif not self.is_alive or self._frozen_for(now) > frozen_seconds:
            if not self.has_been_ready and (self._process.returncode or 0) > 0:
                raise ConfigError(f"The {self.role} process could not start. Its error is above.")
            logger.warning("The %s process %s; starting another.", self.role, "froze" if self.is_alive else "ended")
            self.kill()
            # The pause grows only while the child cannot even start.
            self._next_start, self._pause = now + self._pause, min(2 * self._pause + _TICK, 5)

    def _start(self) -> None:
        # -P and the explicit path keep the folder that `serve` was started in from shadowing our modules.
        home = str(Path(__file__).parent.parent)
        paths = [] if home in sys.path[1:] else [home]
        environ = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), *paths]))}
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "agentui.children", self.role, *map(str, self._descriptors)],
            env=environ,
            stdin=subprocess.DEVNULL,
            pass_fds=self._descriptors,
            start_new_session=True,
        )
        self._frozen_since = None
        self._list_members()

    def _frozen_for(self, now: float) -> float:
        """A stopped process can hold SQLite's write lock, or a queue's, for ever."""
        is_frozen = any(map(_is_frozen, self._members))
        self._frozen_since = (self._frozen_since or now) if is_frozen else None
        return now - (self._frozen_since or now)

    def ask_to_stop(self) -> None:
        if self._process:
            self._process.terminate()

    def kill(self) -> None:
        if self._process:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
            self._process = None


def _is_frozen(process: psutil.Process) -> bool:
    try:
        return process.status() in _FROZEN
    except psutil.Error:
        return False


class Supervisor:
    def __init__(self, roles: list[str], listener: socket.socket | None, lease_seconds: float) -> None:
        # Nothing is written to the lifeline. Its closing tells the children that we are gone.
        lifeline, self._lifeline = os.pipe()
        self._ready, ready = os.pipe()
        web = [listener.fileno()] if listener else []
        self._children = [Child(role, [lifeline, ready, *(web if role == "web" else [])]) for role in roles]
        self._listener = listener
        # A lease always has two thirds of its time left, so a frozen worker is gone before a person is asked about
        # its side effect. Otherwise it could wake, and do what they have just had retried.
        self._frozen_seconds = min(lease_seconds / 3, 10)
        self._stopping = self._hurried = False

    def run(self, on_ready: Callable[[], None]) -> int:
        signal.signal(signal.SIGINT, self._on_signal)
        signal.signal(signal.SIGTERM, self._on_signal)
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
            signal.signal(signal.SIGHUP, self._on_signal)
        announced = False
        try:
            while not self._stopping:
                for child in self._children:
                    child.tend(self._frozen_seconds)
                self._hear_who_is_ready()
                if not announced and all(child.has_been_ready for child in self._children):
                    announced = True
                    on_ready()
            self._drain()
        finally:
            for child in self._children:
                child.kill()
        return 0

    def _hear_who_is_ready(self) -> None:
        if select.select([self._ready], [], [], _TICK)[0]:
            roles = os.read(self._ready, 4_096).decode().split()
            for child in self._children:
                if child.role in roles:
                    child.mark_ready()

    def _on_signal(self, number: int, frame: object) -> None:
        # Only a person hurries us: shells and `timeout` deliver their own signals twice.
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
        while any(child.is_alive for child in self._children):
            if self._hurried or time.monotonic() > deadline:
                logger.warning("Stopped without waiting. A side effect that was under way will show as unknown.")
                return
            time.sleep(0.05)
