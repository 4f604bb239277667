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

logger = logging.getLogger("agentui")

_TICK = 0.25
_DRAIN_SECONDS = 20
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Child:
    """One role, in a process group of its own, which lives and dies as a whole."""

    def __init__(self, role: str, descriptors: list[int]) -> None:
        self.role = role
        self._descriptors = descriptors
        self._process: subprocess.Popen[bytes] | None = None
        self._started = self._next_start = self._pause = 0.0
        self._frozen_since: float | None = None

    @property
    def is_alive(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def tend(self, frozen_seconds: float) -> None:
        now = time.monotonic()
        if self._process is None:
            if now >= self._next_start:
                self._start()
        elif not self.is_alive or self._frozen_for(self._process.pid, now) > frozen_seconds:
            logger.warning("The %s process %s; starting another.", self.role, "froze" if self.is_alive else "ended")
            self.kill()
            # Back off only from a child that cannot even start.
            self._pause = min(2 * self._pause + _TICK, 5) if now - self._started < 3 else 0
            self._next_start = now + self._pause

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
        self._started, self._frozen_since = time.monotonic(), None

    def _frozen_for(self, pid: int, now: float) -> float:
        """A stopped process can hold SQLite's write lock, or a queue's, for ever."""
        try:
            leader = psutil.Process(pid)
            is_frozen = any(each.status() == psutil.STATUS_STOPPED for each in (leader, *leader.children()))
        except psutil.Error:
            is_frozen = False
        self._frozen_since = (self._frozen_since or now) if is_frozen else None
        return now - (self._frozen_since or now)

    def ask_to_stop(self) -> None:
        # To the leader alone: sent to the whole group, it would hang django-q2.
        if self._process:
            self._process.terminate()

    def kill(self) -> None:
        if self._process:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
            self._process = None


class Supervisor:
    def __init__(self, roles: list[str], listener: socket.socket | None, lease_seconds: float) -> None:
        # Nothing is written to the lifeline. Its closing tells the children that we are gone.
        lifeline, self._lifeline = os.pipe()
        self._ready, ready = os.pipe()
        web = [listener.fileno(), ready] if listener else []
        self._children = [Child(role, [lifeline, *(web if role == "web" else [])]) for role in roles]
        self._awaits_web = listener is not None
        self._frozen_seconds = min(lease_seconds, 10)
        self._signals = 0

    def run(self, on_ready: Callable[[], None]) -> int:
        for number in _STOP_SIGNALS:
            signal.signal(number, self._on_signal)
        announced = False
        try:
            while not self._signals:
                for child in self._children:
                    child.tend(self._frozen_seconds)
                if select.select([self._ready], [], [], _TICK)[0]:
                    os.read(self._ready, 64)
                    self._awaits_web = False
                if not announced and not self._awaits_web:
                    announced = True
                    on_ready()
            self._drain()
        finally:
            for child in self._children:
                child.kill()
        return 0

    def _on_signal(self, number: int, frame: object) -> None:
        self._signals += 1

    def _drain(self) -> None:
        """Let side effects that are under way finish. A second Ctrl-C does not wait."""
        for child in self._children:
            child.ask_to_stop()
        deadline = time.monotonic() + _DRAIN_SECONDS
        while self._signals < 2 and time.monotonic() < deadline and any(c.is_alive for c in self._children):
            time.sleep(0.05)
