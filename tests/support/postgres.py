"""A throwaway PostgreSQL on loopback."""

import hashlib
import os
import pwd
import secrets
import shutil
import signal
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import psycopg
import pytest

from tests.support.helpers import missing, wait_for
from tests.support.ports import free_port

SUITE_URL = os.environ.get("TEST_POSTGRES_URL")  # set by `make test-postgres`
sqlite_only = pytest.mark.skipif(bool(SUITE_URL), reason="about SQLite itself")


def only_read(queries):
    """Of captured queries. On PostgreSQL, a long read declares a cursor."""
    return {query["sql"].split()[0] for query in queries} - {"DECLARE"} == {"SELECT"}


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
        self._port = free_port()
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


class Database:
    """The database that belongs to one data folder, in the suite's PostgreSQL."""

    def __init__(self, data):
        self._name = f"folder_{hashlib.sha256(bytes(data)).hexdigest()[:16]}"
        self.url = f"{SUITE_URL.rpartition('/')[0]}/{self._name}"

    def create(self, like=None):
        with suppress(psycopg.errors.DuplicateDatabase):  # servers may share a data folder
            self._execute(f"CREATE DATABASE {self._name} TEMPLATE {like._name if like else 'template0'}")

    def drop(self):
        self._execute(f"DROP DATABASE IF EXISTS {self._name} WITH (FORCE)")

    def _execute(self, statement):
        with psycopg.connect(SUITE_URL, autocommit=True) as connection:
            connection.execute(statement)
