"""How long three alternatives take, against one plan in the usual way. Each model call and each check takes 2 s."""

import time
from datetime import datetime

from benchmarks.support.figures import medians, show
from benchmarks.support.site import serving
from tests.support.alternatives import LARGE, POLICY, SMALL, TASK, add_bug, asked_for, dividing_by, planner
from tests.support.helpers import step
from tests.support.messages import KEY, Messages, as_model_writes, say

SECONDS = 2
CHECK = f"sleep {SECONDS}"
_three = planner(SMALL, LARGE, dividing_by("(len(numbers) or 1)"))


def _one(request):
    """After the same look, it writes its plan at once, with the check as its last step."""
    checked = dividing_by("max(len(numbers), 1)", step(2, "run_command", 1, command=CHECK))
    return say(as_model_writes(checked)) if asked_for(request) == "found" else _three(request)


def time_to_review(site, model, script, options):
    """By the record's clock."""
    model.otherwise = lambda request: time.sleep(SECONDS) or script(request)
    run = site.api.call("POST", "/runs", {"task": TASK} | options)["id"]
    site.until_idle()
    assert site.api.until(run, "review")["preview"]["status"] == "ready"
    assert all(each["status"] == "passed" for each in site.api.call("GET", f"/runs/{run}/alternatives")["items"])
    first, *_, last = (datetime.fromisoformat(event["at"]) for event in site.api.events(run))
    return (last - first).total_seconds()


def main():
    model = Messages()
    try:
        with serving(ANTHROPIC_API_KEY=KEY, ANTHROPIC_BASE_URL=model.url) as site:
            site.server.policy.write_text(POLICY)
            add_bug(site.server.workspace)
            trials = {
                "one": lambda: time_to_review(site, model, _one, {"preview": True}),
                "three": lambda: time_to_review(site, model, _three, {"mode": "alternatives", "check": CHECK}),
            }
            one, three = medians(trials, 3).values()
    finally:
        model.close()
    figure = f"{three:.1f} s against {one:.1f} s, {three / one:.2f} x"
    show("three alternatives against one plan", figure, "at most 1.5 x", three <= 1.5 * one)
