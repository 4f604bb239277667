"""A real `agentui serve`, with the product's own settings."""

import json
import tempfile
import time
from contextlib import closing, contextmanager
from datetime import datetime
from pathlib import Path

import httpx2

from tests.support.helpers import ALL_TOOLS
from tests.support.links import sign_in_by_link
from tests.support.server import Server

_POLICY = f"max_steps = 1000\nmax_parallel = 16\n{ALL_TOOLS}"


def load_plan(name):
    return json.loads((Path(__file__).parents[1] / "plans" / f"{name}.json").read_text())


@contextmanager
def serving(workers=None, **environ):
    with tempfile.TemporaryDirectory() as folder:
        offline = {"DJANGO_SETTINGS_MODULE": "agentui.settings", "ANTHROPIC_API_KEY": None, "DATABASE_URL": None}
        server = Server(Path(folder), **offline | environ)
        try:
            server.start(workers=workers).policy.write_text(_POLICY)
            with closing(Site(server)) as site:
                yield site
        finally:
            server.stop()


class Site:
    def __init__(self, server):
        self.server, self.api = server, server.api()
        self._browser = httpx2.Client(base_url=server.url, trust_env=False, timeout=60)
        sign_in_by_link(self._browser, server.admin_link)

    def close(self):
        self._browser.close()

    def new_operator(self, name):
        self.server.user(name, "operator")
        return self.server.api(name)

    def page(self, path):
        self._browser.get(path).raise_for_status()

    def until_idle(self):
        """Asks the database, since polling the API would take the processor from what is measured."""
        busy = "SELECT 1 FROM runs_run WHERE status IN ('planning', 'running')"
        deadline = time.monotonic() + 600
        while self.server.rows(f"{busy} LIMIT 1"):
            assert time.monotonic() < deadline, "some runs never finished"
            time.sleep(0.1)

    def span(self, run):
        """Waits for the run. When its first step started and its last finished, in seconds since the epoch."""
        self.until_idle()
        steps = self.api.until(run, "succeeded")["steps"]
        moments = [datetime.fromisoformat(step[name]) for step in steps for name in ("started_at", "finished_at")]
        return min(moments).timestamp(), max(moments).timestamp()

    def execute(self, plan):
        """The plan's time in seconds."""
        started, finished = self.span(self.api.start(plan))
        return finished - started

    def warm_up(self):
        """A worker's first run is slow."""
        self.execute(load_plan("good"))
