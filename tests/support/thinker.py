"""A scripted model for free-text searches. It proposes A, B and C, then answers such as AB, and likes A best."""

import json
import re

from tests.support.helpers import step
from tests.support.messages import say


def search_step(**settings):
    return step(1, "tree_search", problem={"kind": "text", "statement": "Name a line"}, **{"max_depth": 2} | settings)


def thinker(request):
    line = re.findall(r'"thoughts":\s?(\[[^\]]*\])', request["messages"][0]["content"])
    last = next((json.loads(each)[-1] for each in line if json.loads(each) not in ([], ["..."])), "")
    if "verdict" in request["output_config"]["format"]["schema"]["properties"]:
        verdict = {"A": "sure", "B": "likely"}.get(last[-1:], "unlikely")
        return say(json.dumps({"why": f"It ends in {last[-1:]}.", "verdict": verdict}))
    return say(json.dumps({"thoughts": [f"Answer: {last}{letter}" if last else letter for letter in "ABC"]}))


def thoughts(member, run):
    return {
        each["text"].removeprefix("Answer: "): each
        for each in member.call("GET", f"/runs/{run}/steps/1/thoughts")["items"]
    }


def steer(member, run, named, action, **body):
    return member.request(
        "POST", f"/runs/{run}/steps/1/thoughts/{thoughts(member, run)[named]['id']}", {"action": action} | body
    )


def finish(member, run):
    return member.act(run, "steps/1/hold", held=False, each_level=False)
