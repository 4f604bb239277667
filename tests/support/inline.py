"""The product in this process: the API through Django's test client, and jobs run on demand."""

import math
import pydoc
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from queue import Empty
from threading import Semaphore
from types import SimpleNamespace

from django.db import Error, connection
from django.test import Client
from django_q.models import OrmQ

from runs.actions.tokens import create_token
from runs.actions.users import save_user
from runs.audit.ledger import SYSTEM, Person
from runs.models import Role
from runs.worker import jobs
from runs.worker.host import RunHost


def work_on(lease, turns, on_leave=lambda: None):
    """Host one run in the calling thread, which has the test's transaction, until the run leaves."""
    host = RunHost()
    host.add(lease, turns, on_leave)
    next_tick = time.monotonic() + 0.1
    while host:
        with suppress(Empty):
            host._take_turn(host._ready.get(timeout=max(next_tick - time.monotonic(), 0)))
        if time.monotonic() >= next_tick:
            with suppress(Error):
                host._tick()
            next_tick = time.monotonic() + 0.1


jobs.this_process = jobs.WorkerProcess(SimpleNamespace(add=work_on), defaultdict(Semaphore), nullcontext())


def work(most=math.inf):
    """Run the queued jobs, and those that they queue, or only the first `most`."""
    while most and (job := OrmQ.objects.order_by("pk").first()):
        most -= 1
        task = job.task
        job.delete()
        pydoc.locate(task["func"])(*task["args"])


@contextmanager
def working(*gates):
    """Work in another thread, and wait for it at the end. The test needs `django_db(transaction=True)`.

    The gates, files or Events, are opened at the end, so that a failed test does not hang.
    """

    def worker():
        try:
            work()
        finally:
            connection.close()

    with ThreadPoolExecutor(1) as pool:
        finished = pool.submit(worker)
        try:
            yield finished
        finally:
            for gate in gates:
                gate.touch() if hasattr(gate, "touch") else gate.set()
        finished.result()


def statuses(run):
    """The run's status, then its steps'."""
    return [run["status"], *(step["status"] for step in run["steps"])]


def codes(run):
    return [finding["code"] for finding in run["findings"]]


def ids(run):
    return [step["id"] for step in run["steps"]]


def refusal(response):
    """The status and code of an error, which must have a message too."""
    assert response.json()["message"]
    return response.status_code, response.json()["code"]


class Member:
    """One of the cast, with a signed-in browser session and a token."""

    def __init__(self, name, role):
        self.user = save_user(SYSTEM, name, Role(role))
        self.person = Person(self.user, "page")
        self.token = create_token(SYSTEM, self.user)
        self.pages = Client()
        self.pages.force_login(self.user, backend="django.contrib.auth.backends.ModelBackend")

    def request(self, method, path, body=None, **headers):
        headers["Authorization"] = f"Bearer {self.token}"
        send = getattr(Client(), method.lower())
        data = {} if method == "GET" else {"data": "" if body is None else body, "content_type": "application/json"}
        return send(f"/api/v1{path}", headers=headers, **data)

    def call(self, method, path, body=None):
        response = self.request(method, path, body)
        assert response.status_code < 300, response.content
        return response.json()

    def run(self, run):
        return self.call("GET", f"/runs/{run}")

    def submit(self, plan=None, task="A task"):
        """Returns the id of a run that is planned."""
        run = self.call("POST", "/runs", {"task": task, "plan": plan})["id"]
        work()
        return run

    def execute(self, plan):
        """Submit, approve and work. Returns the run as it then stands."""
        run = self.submit(plan)
        self.call("POST", f"/runs/{run}/approve", {"version": 1})
        work()
        return self.run(run)

    def post(self, run, action, **body):
        """Returns the response, whatever its status."""
        return self.request("POST", f"/runs/{run}/{action}", body)

    def start(self, plan):
        """Submit and approve, and leave the job queued. Returns the run's id."""
        run = self.submit(plan)
        self.call("POST", f"/runs/{run}/approve", {"version": 1})
        return run

    def act(self, run, action, **body):
        """Post and work. Returns the run as it then stands."""
        self.call("POST", f"/runs/{run}/{action}", body)
        work()
        return self.run(run)

    def edit(self, run, plan):
        """Save over the version that stands. Returns the response, whatever its status."""
        return self.request("PUT", f"/runs/{run}/plan", {"version": self.run(run)["version"], "plan": plan})

    def approve(self, run, **body):
        """Approve the version that stands, and work."""
        return self.act(run, "approve", version=self.run(run)["version"], **body)

    def decide(self, run, step, decision, attempt=1):
        return self.act(run, f"steps/{step}/decision", attempt=attempt, decision=decision)

    def events(self, run, kind=""):
        return [e for e in self.call("GET", f"/runs/{run}/events")["items"] if e["kind"].startswith(kind)]

    def kinds(self, run, kind=""):
        return [event["kind"] for event in self.events(run, kind)]
