"""A real `agentui serve`, with its own data folder and port."""

import os
import re
import shutil
import signal
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing, suppress
from functools import cache
from pathlib import Path

import httpx2
import psutil
import psycopg

from tests.support.helpers import ROOT, wait_for
from tests.support.postgres import SUITE_URL, Database

_ENDS = ("succeeded", "failed", "rejected", "cancelled", "expired", "approved")
_MANAGE = (sys.executable, str(ROOT / "manage.py"))


class Api:
    def __init__(self, server, token):
        self._server, self.token = server, token

    def request(self, method, path, body=None, headers=None):
        headers = {"Authorization": f"Bearer {self.token}", **(headers or {})}
        with httpx2.Client(timeout=60, trust_env=False, verify=False) as client:
            return client.request(method, f"{self._server.url}/api/v1{path}", json=body, headers=headers)

    def call(self, method, path, body=None, headers=None):
        response = self.request(method, path, body, headers)
        assert response.is_success, response.text
        return response.json()

    def submit(self, plan=None, task="A task"):
        return self.call("POST", "/runs", {"task": task, "plan": plan})["id"]

    def start(self, plan):
        run = self.submit(plan)
        self.approve(run, 1)
        return run

    def approve(self, run, version):
        self.call("POST", f"/runs/{run}/approve", {"version": version})

    def approve_preview(self, run):
        state = self.run(run)
        self.call("POST", f"/runs/{run}/approve", {"version": state["version"], "preview": state["preview"]["hash"]})

    def run(self, run):
        return self.call("GET", f"/runs/{run}")

    def until(self, run, status):
        def arrived():
            state = self.run(run)
            assert state["status"] == status or state["status"] not in _ENDS, state
            return state["status"] == status and state

        return wait_for(arrived, f"run {run} to be {status}")

    def decide(self, run, step, decision, **fields):
        attempt = next(each["attempt"] for each in self.run(run)["steps"] if each["id"] == step)
        self.call("POST", f"/runs/{run}/steps/{step}/decision", {"attempt": attempt, "decision": decision, **fields})

    def events(self, run):
        return self.call("GET", f"/runs/{run}/events")["items"]

    def last(self, run, kind):
        """The data of the run's latest event of this kind."""
        return [event["data"] for event in self.events(run) if event["kind"] == kind][-1]

    def kinds(self, run):
        return [event["kind"] for event in self.events(run)]

    def statuses(self, run):
        return [each["status"] for each in self.run(run)["steps"]]


@cache
def _empty_database():
    """A SQLite file with the tables and nothing in them. Migrating takes a third of a server's first start."""
    with tempfile.TemporaryDirectory() as folder:
        server = Server(Path(folder), DATABASE_URL=None)
        server.command("migrate")
        return (server.data / "agentui.sqlite3").read_bytes()


class Server:
    def __init__(self, folder, *, program=_MANAGE, **environ):
        """A variable given as None is unset."""
        ours = {"AGENTUI_DATA": folder / "data", "DJANGO_SETTINGS_MODULE": "tests.support.settings"}
        self.environ = {name: str(value) for name, value in (os.environ | ours | environ).items() if value is not None}
        self.folder, self.data, self.program = folder, Path(self.environ["AGENTUI_DATA"]), program
        self.workspace, self.policy = self.data / "workspace", self.data / "policy.toml"
        self.port, self.process = 0, None
        self._database = Database(self.data) if SUITE_URL and "DATABASE_URL" not in environ else None

    def _choose_database(self, like=None):
        """Under `make test-postgres` it is one there, unless the test has named or brought another."""
        if self._database and "DATABASE_URL" not in self.environ and not (self.data / "agentui.sqlite3").exists():
            self._database.create(like)
            self.environ["DATABASE_URL"] = self._database.url

    def copy_from(self, other):
        """Begin with the data folder and database of a server that is not running."""
        shutil.copytree(other.data, self.data)
        self._choose_database(like=other._database)
        return self

    def rows(self, query, *values):
        """Read the database, past the product. Times come as text from SQLite."""
        if url := self.environ.get("DATABASE_URL"):
            database, query = psycopg.connect(url), query.replace("?", "%s")
        else:
            database = sqlite3.connect(self.data / "agentui.sqlite3", timeout=60)
        with closing(database):
            return database.execute(query, values).fetchall()

    def command(self, *arguments, input=None, check=True):
        self._choose_database()
        done = subprocess.run(
            [*self.program, *arguments], env=self.environ, cwd=self.folder, input=input, capture_output=True, text=True
        )
        assert not (check and done.returncode), done.stderr
        return done

    def start(self, *flags, workers=2):
        """Started again, it keeps its port. With `workers=None` it has the product's default."""
        if self.program is _MANAGE and not (self.data.exists() or self._database or "DATABASE_URL" in self.environ):
            self.data.mkdir(mode=0o700)
            (self.data / "agentui.sqlite3").write_bytes(_empty_database())
        limit = ["--workers", str(workers)] if workers else []
        return self.launch(*self.program, "serve", "--port", str(self.port), *limit, *flags)

    def launch(self, *arguments):
        self.spawn(*arguments)
        return self.until_ready()

    def spawn(self, *arguments):
        """In a process group of its own, as a shell would start it."""
        self._choose_database()
        with (self.folder / "serve.log").open("w") as file:
            self.process = subprocess.Popen(
                arguments, env=self.environ, cwd=self.folder, stdout=file, stderr=file, process_group=0
            )

    def until_ready(self):
        wait_for(lambda: "Ctrl-C" in self.log or self.process.poll() is not None, "the server to start")
        assert self.process.poll() is None, self.log
        if found := re.search(r"running at (http://[\d.]+:(\d+))", self.log):
            self.url, self.port = found[1], int(found[2])
        return self

    @property
    def log(self):
        return (self.folder / "serve.log").read_text()

    @property
    def admin_link(self):
        return re.search(r"http://\S+/sign-in/link\S+", self.log)[0]

    def user(self, name, role):
        """Returns a sign-in link."""
        return re.search(r"http://\S+", self.command("user", name, "--role", role, "--link").stdout)[0]

    def api(self, name="admin"):
        return Api(self, self.command("token", name).stdout.strip())

    def descendants(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def leader(self, role):
        """The web process, the reaper, or the sentinel of the `cluster`. Waits for it to exist."""

        def find():
            with suppress(psutil.Error):
                return next((p for p in psutil.Process(self.process.pid).children() if role in p.cmdline()), None)

        return wait_for(find, f"the {role} process")

    def worker(self):
        """The worker that holds the runs. A sentinel forks it before its two other processes."""
        sentinel = self.leader("cluster")
        return min(wait_for(sentinel.children, "a worker"), key=lambda process: (process.create_time(), process.pid))

    def interrupt(self):
        """What a terminal does on Ctrl-C."""
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGINT)

    def stop(self):
        if self.process and self.process.poll() is None:
            family = self.descendants()
            self.interrupt()
            # A test that failed may have left a gate shut, and a second signal does not wait for it.
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(5)
            self.interrupt()
            self.process.wait(30)
            wait_until_gone(*family)

    def drop_database(self):
        if self._database:
            self._database.drop()


def wait_until_gone(*processes):
    wait_for(lambda: not any(map(is_alive, processes)), "every process to end")


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
