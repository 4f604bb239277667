"""The inbox, searches and run pages with 20 projects, 10,000 runs and 500,000 events.

Run `python -m benchmarks projects`.
"""

import os
import random
import shutil
import tempfile
from contextlib import ExitStack
from pathlib import Path

import httpx2

from agentui.server.bootstrap import prepare
from benchmarks.audit import count_queries
from benchmarks.support.figures import ms, p95, show, timed
from tests.support.server import Server

PROJECTS, MEMBERS_EACH, RUNS, REPEATS, LIMIT = 20, 25, 10_000, 20, 0.3
# Each reader's role, and in how many of the projects they have it. The admin sees all without being a member.
READERS = {"admin": 0, "operator": 3, "auditor": PROJECTS - 1, "requester": 10}
PAGES = {
    "inbox": "/",
    "runs": "/runs",
    "runs, one project": "/runs?project={project}",
    "runs, a rare word": "/runs?q=ticket-{ticket}",
    "runs, a common word and a tool": "/runs?q=endpoint&tool=search",
    "run, Plan": "/runs/{run}",
    "run, Record": "/runs/{run}/record",
}
AUDIT_PAGES = {
    "events": "/audit",
    "events, one project": "/audit?project={project}",
    "events, a common word": "/audit?q=endpoint",
    "events, of the system": "/audit?kind=system",
}


def build(folder, runs):
    """The history is made in one project, and then dealt out to all of them, ten runs at a time."""
    from django.conf import settings
    from django.db.models import F

    from benchmarks.support import history
    from runs.actions.projects import Places, add_project, change_project
    from runs.actions.users import add_user
    from runs.audit.ledger import SYSTEM
    from runs.audit.search import index
    from runs.models import Event, Role, Run, User
    from runs.models.projects import stored_path
    from runs.projects import default_project

    history.build(runs, with_index=True)
    add_user(SYSTEM, "auditor", Role.AUDITOR)
    crowd = [add_user(SYSTEM, f"person-{number}", Role.OPERATOR) for number in range(4 * MEMBERS_EACH)]
    for number in range(PROJECTS):
        members = dict.fromkeys(random.Random(number).sample(crowd, MEMBERS_EACH), Role.OPERATOR)
        members |= {User.objects.get(username=role): Role(role) for role, count in READERS.items() if number < count}
        if number == PROJECTS - 1:
            change_project(default_project(), Places(), members)
            continue
        workspace = shutil.copytree(settings.AGENTUI.workspace, folder / f"project-{number}")
        project = add_project(f"project-{number}", Places(workspace), members)
        project.policy.write_text(f"# {project.name}\n{settings.AGENTUI.policy.read_text()}")
        dealt = Run.objects.alias(hand=(F("pk") - 1) / 10 % PROJECTS).filter(hand=number)
        dealt.update(project=project, stored_workspace=stored_path(project.real_workspace))
    index.catch_up()
    return f"{PROJECTS} projects, {Run.objects.count():,} runs, {Event.objects.count():,} events"


class Reader:
    def __init__(self, role, server, closing):
        from django.conf import settings
        from django.test import Client

        from runs.access import visible_runs
        from runs.models import User

        user, self.client, self.draw = User.objects.get(username=role), Client(), random.Random(1)
        self.client.force_login(user, "django.contrib.auth.backends.ModelBackend")
        cookies = {settings.SESSION_COOKIE_NAME: self.client.session.session_key}
        browser = httpx2.Client(base_url=server.url, cookies=cookies, trust_env=False, timeout=120)
        self.browser = closing.enter_context(browser)
        self.runs = list(visible_runs(user).order_by("pk").values_list("pk", "project__name"))
        self.pages = PAGES | ({} if role == "requester" else AUDIT_PAGES)

    def address(self, name, run=None):
        """Each time with another of the runs that they may see, and with its project and its ticket."""
        number, project = run or self.draw.choice(self.runs)
        return self.pages[name].format(run=number, project=project, ticket=(number - 1) // 10)

    def seconds(self, name):
        response, taken = timed(self.browser.get, self.address(name))
        response.raise_for_status()
        assert "q=" not in self.pages[name] or " found" in response.text or " to 50 of " in response.text, name
        return taken


def measure(server):
    """The pages take turns, so that all meet the same noise. The first round only warms up."""
    with ExitStack() as closing:
        readers = {role: Reader(role, server, closing) for role in READERS}
        trials = [(role, name) for role, reader in readers.items() for name in reader.pages]
        rounds = [{(role, name): readers[role].seconds(name) for role, name in trials} for _ in range(REPEATS + 1)][1:]
    for role, name in trials:
        reader, slow = readers[role], p95([each[role, name] for each in rounds])
        queries = count_queries(reader.client, reader.address(name, reader.runs[0]))
        show(f"{role}, {name}", f"p95 {ms(slow)}, {queries} queries", f"under {ms(LIMIT)}", slow < LIMIT)


def main(runs=RUNS):
    with tempfile.TemporaryDirectory() as folder:
        os.environ |= {"AGENTUI_DATA": f"{folder}/data", "DJANGO_SETTINGS_MODULE": "agentui.settings"}
        os.environ["AGENTUI_HOSTS"] = "testserver"  # the name that Django's test client sends
        prepare()
        size, seconds = timed(build, Path(folder), runs)
        show("history", f"{size}, made in {seconds:.0f} s")
        server = Server(Path(folder), DJANGO_SETTINGS_MODULE="agentui.settings")
        try:
            measure(server.start(workers=1))
        finally:
            server.stop()
