"""Writing steps with `for_each`, and reading their items."""

from tests.support.helpers import step

NAMES = ["a.txt", "b.txt", "c.txt"]
LISTING = step(1, "list_files", path="reports/in")
NO_C = '[[rules]]\nname = "no c"\ntool = "count"\nrequire = { properties = { note = { pattern = "^[^c]" } } }'


def loop(each, for_each):
    return each | {"for_each": for_each}


def counting(probe, id, for_each, note="${item}", tool="count", **args):
    return loop(probe.step(id, tool, note=note, **args), for_each)


def counting_files(probe, id=2):
    return counting(probe, id, "${steps.1.items}", "${item.path}")


def items(run, index=-1):
    return [item["status"] for item in run["steps"][index]["items"]]


def decide_item(member, run, number, item, decision):
    return member.act(run, f"steps/{number}/decision", item=item, attempt=1, decision=decision)
