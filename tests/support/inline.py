"""The product in this process: the API through Django's test client, and jobs run on demand."""

import pydoc

from django.test import Client
from django_q.models import OrmQ

from runs.actions.users import create_token, save_user
from runs.audit.ledger import SYSTEM, Person
from runs.models import Role


def work():
    """Run the queued jobs, and those that they queue."""
    while job := OrmQ.objects.order_by("pk").first():
        task = job.task
        job.delete()
        pydoc.locate(task["func"])(*task["args"])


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
