"""Three shapes of plan, beside LangGraph."""

from functools import partial
from importlib.metadata import version

from benchmarks.support.figures import medians, ms, show
from benchmarks.support.rival import Rival
from benchmarks.support.site import load_plan, serving

FORMS = {"plain": False, "by hand": True}


def critical_path(plan):
    ends = {}
    for step in plan["steps"]:
        ends[step["id"]] = max((ends[need] for need in step["depends_on"]), default=0) + step["args"]["seconds"]
    return max(ends.values())


def compare(site, name, repeats):
    """Prints LangGraph's times. Returns ours, and the best of theirs."""
    plan = load_plan(name)
    trials = {"agentui": partial(site.execute, plan)}
    for form, by_hand in FORMS.items():
        for is_async in (False, True):
            database = site.server.folder / f"{name}-{len(trials)}.sqlite3"
            trials[form, is_async] = Rival(plan, database, by_hand=by_hand, is_async=is_async)
    times = medians(trials, repeats)
    forms = (f"{form} {ms(times[form, False])} on threads, {ms(times[form, True])} on asyncio" for form in FORMS)
    show(f"{name}, LangGraph {version('langgraph')}", "; ".join(forms))
    return times.pop("agentui"), min(times.values())


def main():
    with serving() as site:
        site.warm_up()
        ours, theirs = compare(site, "bench-uneven37", 3)
        ratio = ours / critical_path(load_plan("bench-uneven37"))
        figure = f"{ms(ours)}, {ratio:.3f} x its critical path, {ours / theirs:.2f} x LangGraph's best"
        show("bench-uneven37", figure, "at most 1.06 x its critical path", ratio <= 1.06)
        for name, repeats, most in (("bench-fan16", 5, 1.05), ("bench-chain100", 41, 2)):
            ours, theirs = compare(site, name, repeats)
            figure = f"{ms(ours)}, {ours / theirs:.2f} x LangGraph's best"
            show(name, figure, f"at most {most} x", ours <= most * theirs)
