"""A throwaway PostgreSQL on loopback."""

import os
import pwd
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

import psycopg

from tests.support.helpers import missing, wait_for


def _programs():
    on_path = shutil.which("initdb")
    found = [Path(on_path).resolve()] if on_path else sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    if not found:
        missing("PostgreSQL", "Install it with `apt install postgresql` or `brew install postgresql`.")
    return found[-1].parent


def _owner():
    """PostgreSQL refuses to run as root."""
    if os.geteuid():
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


class Postgres:
    def __init__(self):
        self._programs, self._owner, self._process = _programs(), _owner(), None
        # Not under pytest's folder, which only its own user can enter.
        self._folder = Path(tempfile.mkdtemp(prefix="agentui-postgres-"))
        password = secrets.token_hex(16)
        (self._folder / "password").write_text(password)
        if self._owner:
            for path in (self._folder, self._folder / "password"):
                os.chown(path, self._owner["user"], self._owner["group"])
        with socket.create_server(("127.0.0.1", 0)) as free:
            self._port = free.getsockname()[1]
        self.url = f"postgres://agentui:{password}@127.0.0.1:{self._port}/postgres"
        flags = ["--username=agentui", "--pwfile=password", "--auth=scram-sha-256", "--encoding=UTF8", "--no-locale"]
        assert self._spawn("initdb", "--no-sync", *flags).wait() == 0, self._log

    @property
    def _log(self):
        return (self._folder / "log").read_text()

    def _spawn(self, program, *flags):
        with (self._folder / "log").open("a") as log:
            command = [self._programs / program, "-D", "data", *flags]
            return subprocess.Popen(command, cwd=self._folder, stdout=log, stderr=log, **self._owner)

    def start(self):
        self._process = self._spawn("postgres", "-h", "127.0.0.1", "-p", str(self._port), "-k", "", "-F")
        wait_for(self._answers, "PostgreSQL to start")
        return self

    def _answers(self):
        assert self._process.poll() is None, self._log
        try:
            self.connect().close()
        except psycopg.OperationalError:
            return False
        return True

    def connect(self):
        return psycopg.connect(self.url, autocommit=True)

    def stop(self):
        if self._process:
            self._process.send_signal(signal.SIGINT)  # its fast shutdown, which does not wait for clients
            self._process.wait(60)

    def remove(self):
        self.stop()
        shutil.rmtree(self._folder)
