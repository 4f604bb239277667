import pytest

from runs.engine.plans.references import BadReference, fill, uses

OUTPUTS = {1: "text", 2: {"items": [{"path": "é.md", "size": 3}], "truncated": False}}


@pytest.mark.parametrize(
    ("given", "filled"),
    [
        ("${steps.2.items[0].size}", 3),
        ("${steps.2.truncated}", False),
        ("${steps.1}${steps.2.items[0].size}", "text3"),
        ("See ${steps.2.items[0]}", 'See {"path": "é.md", "size": 3}'),
        ({"a": ["${steps.1}", 5]}, {"a": ["text", 5]}),
        ("$${steps.1}", "${steps.1}"),
        ("${HOME} ${STEP_SIZE} $5", "${HOME} ${STEP_SIZE} $5"),
        ("", ""),
    ],
)
def test_references_are_filled_in(given, filled):
    assert fill(given, OUTPUTS) == filled


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("${steps.3}", "left no output"),
        ("${steps.2.items[1]}", r"no `items\[1\]`"),
        ("${steps.1[0]}", r"no `\[0\]`"),
        ("${steps.2.size}", "no `size`"),
    ],
)
def test_missing_part_is_an_error_at_its_argument(text, cause):
    with pytest.raises(BadReference, match=cause) as caught:
        fill({"content": text}, OUTPUTS)
    assert caught.value.where == ("content",)


@pytest.mark.parametrize("text", ["${step.1}", "${steps.one}", "${ steps.1 }", "${steps.1", "${steps[1]}", "${step1}"])
def test_near_miss_is_a_malformed_reference_not_text(text):
    assert [use.reference.step for use in uses(text)] == [None]


@pytest.mark.parametrize(("written", "path"), [("${steps.1}", "q4"), ("reports/${steps.1}.md", "reports/q4.md")])
def test_the_final_line_end_of_an_output_is_no_part_of_a_path(written, path):
    assert fill({"path": written, "content": "${steps.1}"}, {1: "q4\n"}) == {"path": path, "content": "q4\n"}
