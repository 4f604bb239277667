"""A real `agentui serve` on SQLite, with the product's own settings and its default of eight workers."""

import json
import sqlite3
import tempfile
from contextlib import closing, contextmanager
from datetime import datetime
from pathlib import Path

import httpx2

from tests.support.helpers import ALL_TOOLS, wait_for
from tests.support.server import Server

WORKERS = 8
_POLICY = f"max_steps = 1000\nmax_parallel = 16\n{ALL_TOOLS}"


def load_plan(name):
    return json.loads((Path(__file__).parents[1] / "plans" / f"{name}.json").read_text())


@contextmanager
def serving(**environ):
    with tempfile.TemporaryDirectory() as folder:
        offline = {"DJANGO_SETTINGS_MODULE": "agentui.settings", "ANTHROPIC_API_KEY": None, "DATABASE_URL": None}
        server = Server(Path(folder), **offline | environ)
        try:
            server.start(workers=WORKERS).policy.write_text(_POLICY)
            with closing(Site(server)) as site:
                yield site
        finally:
            server.stop()


class Site:
    def __init__(self, server):
        self.server, self.api = server, server.api()
        self._browser = httpx2.Client(base_url=server.url, trust_env=False, timeout=60)
        self._browser.get(server.admin_link)
        self._database = sqlite3.connect(f"file:{server.data / 'agentui.sqlite3'}?mode=ro", uri=True)

    def close(self):
        self._browser.close()
        self._database.close()

    def page(self, path):
        self._browser.get(path).raise_for_status()

    def until_idle(self):
        """Asks the database, since polling the API would take the processor from what is measured."""
        busy = "SELECT 1 FROM runs_run WHERE status IN ('planning', 'running')"
        wait_for(lambda: not self._database.execute(busy).fetchall(), "every run to finish", seconds=300)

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
        """Workers take jobs in turn, and each one's first is slow."""
        for _ in range(WORKERS):
            self.execute(load_plan("good"))
