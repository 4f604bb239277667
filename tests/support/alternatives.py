"""One bug, and a scripted planner with several plans for it."""

import re

from tests.support.helpers import ALL_TOOLS, plan, step
from tests.support.messages import Fail, Say, as_model_writes, say, use

TASK = "`mean([])` crashes. It should give 0."
POLICY = f'{ALL_TOOLS}[paths]\nwrite = ["src/**"]\n'
BUGGY = "def mean(numbers):\n    return sum(numbers) / len(numbers)\n"
_TESTS = """\
import unittest

from mean import mean


class Mean(unittest.TestCase):
    def test_two(self):
        self.assertEqual(mean([2, 4]), 3)

    def test_none(self):
        self.assertEqual(mean([]), 0)
"""


def add_bug(workspace):
    (workspace / "src/mean.py").write_text(BUGGY)
    (workspace / "src/test_mean.py").write_text(_TESTS)


def dividing_by(divisor, *more, **fields):
    edit = step(1, "edit_file", path="src/mean.py", old="len(numbers)", new=divisor)
    return plan(edit | {"description": f"Divide by {divisor}"}, *more, **fields)


def _writing(path, content, description):
    return step(2, "write_file", path=path, content=content) | {"description": description}


BLOCKED = dividing_by(
    "(len(numbers) or 2)",
    _writing(".env.local", "EMPTY_MEAN=0\n", "Save the default as a setting"),
    explanation="A setting for the empty case.",
)
WRONG = dividing_by("(len(numbers) + 1)", explanation="Never divide by zero: add one.")
SMALL = dividing_by("max(len(numbers), 1)", explanation="Divide by at least one. Adding one spoilt the other means.")
LARGE = dividing_by(
    "divisor(numbers)\n\n\ndef divisor(numbers):\n    return len(numbers) if numbers else 1",
    _writing("src/NOTES.md", "The mean of nothing is 0.\n", "Write down the rule"),
    explanation="A helper that names the rule, and a note.",
)


def asked_for(request):
    """`look`, `found`, `mend`, or the number of the plan that the request asks for."""
    last = request["messages"][-1]["content"]
    if not isinstance(last, str):
        return "found"
    if found := re.match(r"Now write plan (\d)", last):
        return int(found[1])
    return "mend" if "The plan as it stands" in last else "look"


def planner(*plans, mend=SMALL, gates=None):
    """A script for `Messages.otherwise`. `gates` has the events at which the replies wait, half written."""
    replies = dict(enumerate(plans, 1)) | {"mend": mend, "found": plan(explanation="It divides by zero.")}

    def answer(request):
        if (asked := asked_for(request)) == "look":
            return use(("read_file", {"path": "src/mean.py"}))
        if isinstance(replies[asked], Say | Fail):
            return replies[asked]
        head, tool, rest = as_model_writes(replies[asked]).partition('"tool"')
        return say(head + tool, *filter(None, [(gates or {}).get(asked)]), *filter(None, [rest]))

    return answer
