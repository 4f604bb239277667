"""Hundreds of runs at once, each of which waits for one long model call."""

import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import psutil

from benchmarks.support.figures import show, timed
from benchmarks.support.rival import ask_together
from benchmarks.support.site import serving
from tests.support.helpers import plan, step, wait_for
from tests.support.messages import KEY, Messages, say
from tests.support.postgres import Postgres
from tests.support.redis import Redis

CALL_SECONDS = 20
RUNS_EACH, CLIENTS = 200, 8
ASKING = plan(step(1, "synthesize", instruction="Say hello."))
SHORT = plan(step(1, "wait", seconds=0))


def answer_slowly(request):
    time.sleep(CALL_SECONDS)
    return say("Hello.")


@contextmanager
def peak_memory(server):
    """Gives a list whose largest item is the most megabytes (PSS) that the server's processes held together."""
    family, samples, done = [psutil.Process(server.process.pid), *server.descendants()], [], threading.Event()

    def sample():
        while not done.wait(2):
            samples.append(sum(process.memory_full_info().pss for process in family) / 1e6)

    with ThreadPoolExecutor(1) as pool:
        pool.submit(sample)
        try:
            yield samples
        finally:
            done.set()


def measure(model, count, most, megabytes, database, **settings):
    """The plans are submitted beforehand. The time is from the first approval until every run has ended."""
    with serving(ANTHROPIC_API_KEY=KEY, ANTHROPIC_BASE_URL=model.url, **settings) as site:
        site.warm_up()
        people = [site.new_operator(f"person{number}") for number in range(count // RUNS_EACH)]
        runs = [(person, person.submit(ASKING)) for person in people for _ in range(RUNS_EACH)]
        short = site.api.submit(SHORT)
        model.reset()
        with peak_memory(site.server) as samples, ThreadPoolExecutor(CLIENTS) as pool:
            began = time.monotonic()
            list(pool.map(lambda pair: pair[0].approve(pair[1], 1), runs))
            behind = timed(finish, site, short)[1] if count == RUNS_EACH else None
            site.until_idle()
            seconds = time.monotonic() - began
        succeeded = site.api.call("GET", "/runs?status=succeeded&limit=1")["count"] - 1 - (behind is not None)
    ratio, memory, what = seconds / CALL_SECONDS, max(samples), f"{count:,} runs on {database}"
    figure = f"{succeeded:,} succeeded in {seconds:.1f} s, {ratio:.2f} x one call"
    show(what, figure, f"all, in at most {most} x", succeeded == count and ratio <= most)
    show(f"{what}, memory", f"{memory:,.0f} MB (PSS)", f"under {megabytes:,} MB", memory < megabytes)
    if behind is not None:
        show(f"{what}, a one-step run approved behind them", f"{behind:.2f} s", "2 s", behind <= 2)


def finish(site, run):
    site.api.approve(run, 1)
    wait_for(lambda: site.server.rows("SELECT 1 FROM runs_run WHERE id = ? AND status = 'succeeded'", run), seconds=600)


def main():
    with closing(Messages()) as model:
        model.otherwise = answer_slowly
        with tempfile.TemporaryDirectory() as folder:
            seconds = ask_together(200, Path(folder, "checkpoints.sqlite3"), KEY, model.url)
        show("200 runs in LangGraph, on asyncio", f"{seconds:.1f} s, {seconds / CALL_SECONDS:.2f} x one call")
        for count, most, megabytes, options in ((200, 1.3, 900, {}), (1_000, 3, 1_500, {"workers": 1_000})):
            measure(model, count, most, megabytes, "SQLite", **options)
            with scaled_out() as services:
                measure(model, count, most, megabytes, "PostgreSQL with Redis", **options, **services)


@contextmanager
def scaled_out():
    postgres, redis = Postgres(), Redis()
    try:
        yield {"DATABASE_URL": postgres.start().url, "REDIS_URL": redis.start().url}
    finally:
        redis.stop()
        postgres.remove()
