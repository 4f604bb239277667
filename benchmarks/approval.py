"""How soon an approved plan starts."""

import random
import statistics
import time

from benchmarks.support.figures import ms, p95, show
from benchmarks.support.site import load_plan, serving

RUNS = 40


def delay(site, pause):
    run = site.api.submit(load_plan("good"))
    time.sleep(pause)  # or every approval would fall at the same point of the queue's poll
    sent = time.time()
    site.api.approve(run, 1)
    return site.span(run)[0] - sent


def main():
    pauses = random.Random(0)
    with serving() as site:
        site.warm_up()
        delays = [delay(site, pauses.uniform(0.05, 0.15)) for _ in range(RUNS)]
    median = statistics.median(delays)
    figure = f"median {ms(median)}, p95 {ms(p95(delays))}"
    show("approval sent to first step started", figure, "under 100 ms (median)", median < 0.1)
