"""What a person approves is on the page exactly and whole, though not as JSON."""

import json
import re
from xml.etree import ElementTree

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from runs.templatetags.values import exact, planned
from tests.engine.helpers import seeded
from tests.support.helpers import ALL_TOOLS, plan, step
from tests.support.pages import said

MESSAGE = "# Sales\n\n**Up** <b>12%</b> ![chart](http://127.0.0.1:9/c.png) \u202egnp.exe"
_EMPTY = {"empty": "", "empty list": [], "no fields": {}}


def text_in(element):
    """The text that a reader takes from the element, with each mark turned back into what it stands for."""
    kind, inner = element.get("class"), (element.text or "") + "".join(text_in(e) + (e.tail or "") for e in element)
    return chr(int(inner[2:], 16)) if kind == "unseen" else {"kind": "", "blank return": "\r"}.get(kind, inner)


def read_back(element):
    """The value that a reader takes from the element."""
    match element.tag:
        case "span":
            return _EMPTY[element.text]
        case "dl":
            return {text_in(name): read_back(value[0]) for name, value in zip(element[::2], element[1::2], strict=True)}
        case "ol":
            return [read_back(item[0]) for item in element]
        case "table":
            head, *rows = element.iter("tr")
            return [{text_in(name): read_back(cell[0]) for name, cell in zip(head, row, strict=True)} for row in rows]
    text = text_in(element)
    try:
        value = json.loads(text)
    except ValueError:
        return text
    return text if isinstance(value, str) or element.find("span[@class='kind']") is not None else value


_TEXTS = st.lists(st.sampled_from([*'a1 \t\r\n<&"\0\u200b\u202e\xa0', "true", "[]", "${steps.1}"]), max_size=5).map(
    "".join
)
_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | _TEXTS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_TEXTS, inner, max_size=3),
    max_leaves=12,
)


@seeded
@given(_VALUES)
@example([{"to": "a ", "n": "1"}, {"to": "", "n": 1}])
@example([{"to": "a", "cc": "b"}, {"to": "c"}])
@example({"items": [[[[[[[{"deep": "a\n\u202e"}]]]]]]]})
@example({"text": "line\r\n" * 5_000, "rows": [{"n": n} for n in range(1_500)]})
def test_a_real_value_can_be_read_back_from_its_html(value):
    assert json.dumps(read_back(ElementTree.fromstring(exact(value)))) == json.dumps(value)


def test_white_space_at_either_end_has_a_mark():
    assert re.findall(r'"blank ([\w-]+)"', exact("\ta b \n")) == ["tab", "space", "line-end"]


def test_a_reference_is_a_link_only_where_it_will_be_filled_in():
    value = {"${steps.1}": ["See ${steps.2.url}", "$${steps.3}"]}
    assert re.findall(r">(output of step[^<]*)", planned(value)) == ["output of step 2, url"]
    assert "output of step" not in exact(value)
    assert ["the item, name" in planned("${item.name}", in_loop) for in_loop in (True, False)] == [True, False]


@pytest.mark.slow
def test_a_message_to_be_posted_is_its_text_wherever_it_is_decided_or_audited(operator, home):
    home.policy.write_text(f'{ALL_TOOLS}[network]\nhosts = ["hooks.example.com"]\n')
    (home.workspace / "message.md").write_text(MESSAGE)
    body = {"text": "${steps.1}", "items": ["a", "b"], "limit": "3"}
    post = step(2, "http_request", 1, method="POST", url="https://hooks.example.com/", json=body)
    run = operator.execute(plan(step(1, "read_file", path="message.md"), post))["id"]
    asked = operator.events(run, "step.waiting")[0]["seq"]
    shown = f"json text {' '.join(MESSAGE.split())} items a b limit 3 text As JSON".replace("\u202e", "U+202E ")
    for address in (f"/runs/{run}", f"/runs/{run}/confirm", f"/audit/events/run-{run}/{asked}"):
        answer = operator.pages.get(address)
        assert shown in said(answer), address
        assert ("<img" in answer.text, "<b>" in answer.text, "\u202e" in answer.text) == (False, False, False)
