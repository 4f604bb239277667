"""A plan of 1,000 steps against one of 100."""

from functools import partial

from benchmarks.support.figures import medians, ms, show, timed
from benchmarks.support.site import serving
from tests.support.helpers import plan, step

SIZES, MOST = (100, 1_000), 12


def reading(number):
    return "read_file", {"path": f"notes/{number}.md"}


def writing(number):
    return "write_file", {"path": f"reports/{number}.md", "content": "Done\n", "mode": "append"}


def chain(length, call):
    calls = enumerate(map(call, range(1, length + 1)), 1)
    return plan(*(step(n, tool, *[n - 1] * (n > 1), **arguments) for n, (tool, arguments) in calls))


def check(site, steps):
    return timed(site.api.submit, steps)[1]


def page(site, run):
    return timed(site.page, f"/runs/{run}")[1]


def compare(what, trial, subjects, repeats):
    small, large = medians({size: partial(trial, subjects[size]) for size in SIZES}, repeats).values()
    show(what, f"{ms(large)} against {ms(small)}, {large / small:.1f} x", f"at most {MOST} x", large <= MOST * small)


def measure(site, call):
    name, plans = f"1,000 steps against 100, {call.__name__}", {size: chain(size, call) for size in SIZES}
    compare(f"{name}, check", partial(check, site), plans, 5)
    compare(f"{name}, page", partial(page, site), {size: site.api.submit(plans[size]) for size in SIZES}, 5)
    compare(f"{name}, execution", site.execute, plans, 3)


def main():
    with serving() as site:
        (site.server.workspace / "notes").mkdir()
        for number in range(1, max(SIZES) + 1):
            (site.server.workspace / f"notes/{number}.md").write_text(f"Note {number}\n")
        site.warm_up()
        for call in (reading, writing):
            measure(site, call)
