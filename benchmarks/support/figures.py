"""Taking and printing figures."""

import statistics
import time


def show(what, figure, reach=None, holds=None):
    """One row. `reach` says what the figure should be, and `holds` whether it is."""
    verdict = f"  [{'within reach' if holds else 'OUT OF REACH'}: {reach}]" if reach else ""
    print(f"  {what}: {figure}{verdict}", flush=True)


def timed(function, *arguments, **options):
    """The result, and the seconds that it took."""
    start = time.perf_counter()
    result = function(*arguments, **options)
    return result, time.perf_counter() - start


def medians(trials, repeats):
    """Each trial returns seconds. They take turns, so that all meet the same noise; the first round only warms up."""
    rounds = [{name: trial() for name, trial in trials.items()} for _ in range(repeats + 1)][1:]
    return {name: statistics.median(each[name] for each in rounds) for name in trials}


def p95(values):
    return statistics.quantiles(values, n=20, method="inclusive")[-1]


def ms(seconds):
    return f"{seconds * 1000:,.0f} ms"
