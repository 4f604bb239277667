"""200 runs, submitted and approved as fast as the server takes them, while someone reads its pages."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

from benchmarks.support.figures import ms, p95, show, timed
from benchmarks.support.site import load_plan, serving

RUNS = 200
CLIENTS = (RUNS, 16)
PLAN = load_plan("good")


def submit_and_approve(api):
    """The seconds that each action took. One that is refused leaves a run that never succeeds."""
    answer, submitting = timed(api.request, "POST", "/runs", {"task": "A task", "plan": PLAN})
    if not answer.is_success:
        return [submitting]
    return [submitting, timed(api.request, "POST", f"/runs/{answer.json()['id']}/approve", {"version": 1})[1]]


def browse(site, done):
    times = []
    for path in itertools.cycle(["/", "/runs", "/runs/1"]):
        times.append(timed(site.page, path)[1])
        if done.wait(0.05):
            break
    return times


def rush(site, clients):
    """The times of the actions, and of the pages that were read until every run had finished."""
    done = threading.Event()
    with ThreadPoolExecutor(1) as reader, ThreadPoolExecutor(clients) as pool:
        pages = reader.submit(browse, site, done)
        try:
            actions = list(itertools.chain(*pool.map(submit_and_approve, [site.api] * RUNS)))
            site.until_idle()
        finally:
            done.set()
        return actions, pages.result()


def succeeded(api):
    return api.call("GET", "/runs?status=succeeded&limit=1")["count"]


def measure(clients):
    with serving() as site:
        site.warm_up()
        before = succeeded(site.api)
        (actions, pages), seconds = timed(rush, site, clients)
        finished, locks = succeeded(site.api) - before, site.server.log.count("database is locked")
    what, outcome = f"{RUNS} runs from {clients} clients", f"{finished} succeeded in {seconds:.1f} s"
    show(what, f"{outcome}, {locks} lock errors", "all, with no lock error", finished == RUNS and not locks)
    show(f"{what}, pages", f"p95 {ms(p95(pages))} of {len(pages)}", "under 500 ms", p95(pages) < 0.5)
    show(f"{what}, actions", f"p95 {ms(p95(actions))} of {len(actions)}", "under 1,500 ms", p95(actions) < 1.5)


def main():
    for clients in CLIENTS:
        measure(clients)
