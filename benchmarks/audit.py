"""Pages, search and downloads over 10,000 runs and 500,000 events. Run `python -m benchmarks audit`."""

import os
import random
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta
from pathlib import Path

import httpx2

from agentui.server.bootstrap import prepare
from benchmarks.support.figures import ms, p95, show, timed
from tests.support.server import Server

RUNS, REPEATS, LIMIT = 10_000, 20, 0.2
LONG_RUNS = {1: 2_000, 2: 20_000}  # run -> events added, for the export


def pages():
    """`{run}` is another run each time, and `{ticket}` a word that few runs have."""
    old = date.today() - timedelta(days=80)
    return {
        "inbox": "/",
        "runs": "/runs",
        "runs, a rare word": "/runs?q=ticket-{ticket}",
        "runs, every filter": f"/runs?q=endpoint&person=operator&tool=search&file=reports&status=succeeded&until={old}",
        "runs, the last page": f"/runs?page={RUNS // 50}",
        "events": "/audit",
        "events, a rare word": "/audit?q=word{ticket}",
        "events, a common word": "/audit?q=endpoint",
        "events, a common word long ago": f"/audit?q=endpoint&until={old}",
        "events, a common word and a status with few events": "/audit?q=step&status=review",
        "events, a common word, a rarer status and dates": f"/audit?q=step&status=rejected&since={old}",
        "events, a common word in one run": "/audit?q=step&run={run}",
        "events, a common tool": "/audit?tool=search",
        "events, decisions on a file": "/audit?file=reports/r1.md&kind=decisions",
        "events, a person": "/audit?person=operator",
        "events, the commonest actor": "/audit?person=system",
        "events, a common kind": "/audit?kind=step.started",
        "events, a person who never did that": "/audit?person=operator&kind=step.started",
        "events, the commonest word, status and dates": f"/audit?q=step&status=succeeded&since={old}",
        "events, a common status": "/audit?status=succeeded",
        "events, a rare status": "/audit?status=cancelled",
        "events, all dates": f"/audit?since={old - timedelta(days=20)}",
        "events, page 1,000": "/audit?page=1000",
        "an event": "/audit/events/run-{run}/2",
        "replans": "/audit/replans",
        "overview": "/audit/overview",
        "run, Plan": "/runs/{run}",
        "run, Changes": "/runs/{run}/changes",
        "run, Result": "/runs/{run}/result",
        "run, Record": "/runs/{run}/record",
    }


def build():
    from benchmarks.support import history
    from runs.audit.search import index
    from runs.audit.verify import verify_chain
    from runs.models import Chain, Event, Run

    history.build(RUNS)
    for run, events in LONG_RUNS.items():
        history.lengthen(run, events)
    assert not any(map(verify_chain, Chain.objects.order_by("?")[:50])), "the copies must verify"
    events, began = Event.objects.count(), time.process_time()
    index.catch_up()
    show("history", f"{Run.objects.count():,} runs, {events:,} events")
    show(
        "indexing, beside the workers", f"{(time.process_time() - began) / events * 1000:.2f} ms of CPU for each event"
    )


def count_queries(client, path):
    from django.db import connection
    from django.test.utils import CaptureQueriesContext

    with CaptureQueriesContext(connection) as queries:
        assert client.get(path).status_code == 200
    return len(queries)


def time_pages(browser, web, client):
    """The pages take turns, so that all meet the same noise. The first round only warms up."""
    draw, addresses = random.Random(1), pages()

    def fetch(path):
        """Seconds by the clock, and of the server's CPU, which other programs disturb far less."""
        before = sum(web.cpu_times()[:2])
        response, taken = timed(browser.get, path.format(run=draw.randint(11, RUNS), ticket=draw.randint(100, 999)))
        response.raise_for_status()
        return taken, sum(web.cpu_times()[:2]) - before

    rounds = [{name: fetch(path) for name, path in addresses.items()} for _ in range(REPEATS + 1)][1:]
    for name, path in addresses.items():
        slow, cpu = map(p95, zip(*(each[name] for each in rounds), strict=True))
        figure = f"p95 {ms(slow)} ({ms(cpu)} of CPU), {count_queries(client, path.format(run=15, ticket=500))} queries"
        show(name, figure, *(() if name == "overview" else (f"under {ms(LIMIT)}", slow < LIMIT)))


def download(browser, web, what, path):
    def size():
        with browser.stream("GET", path) as response:
            return sum(map(len, response.raise_for_status().iter_bytes()))

    before = peak = web.memory_info().rss
    with ThreadPoolExecutor(1) as pool:
        fetching = pool.submit(timed, size)
        while not fetching.done():
            peak = max(peak, web.memory_info().rss)
            time.sleep(0.01)
    length, seconds = fetching.result()
    show(what, f"{length / 1e6:,.0f} MB in {seconds:.1f} s; the server grew by {(peak - before) / 1e6:.0f} MB")


def measure(server):
    from django.conf import settings
    from django.test import Client

    from runs.models import User

    client = Client()
    client.force_login(User.objects.get(username="operator"), "django.contrib.auth.backends.ModelBackend")
    cookies = {settings.SESSION_COOKIE_NAME: client.session.session_key}
    with httpx2.Client(base_url=server.url, cookies=cookies, trust_env=False, timeout=120) as browser:
        web = server.leader("web")
        time_pages(browser, web, client)
        for run, events in LONG_RUNS.items():
            download(browser, web, f"export of a run with {events:,} long events", f"/runs/{run}/export")
        download(browser, web, "CSV of the decisions", "/audit/events.csv?kind=decisions")
        download(browser, web, "CSV of every event", "/audit/events.csv")


def main():
    with tempfile.TemporaryDirectory() as folder:
        os.environ |= {"AGENTUI_DATA": f"{folder}/data", "DJANGO_SETTINGS_MODULE": "agentui.settings"}
        os.environ["AGENTUI_HOSTS"] = "testserver"  # the name that Django's test client sends
        prepare()
        build()
        server = Server(Path(folder), DJANGO_SETTINGS_MODULE="agentui.settings")
        try:
            measure(server.start(workers=1))
        finally:
            server.stop()
