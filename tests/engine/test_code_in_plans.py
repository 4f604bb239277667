"""Text that looks like a reference and is not one, and the other way round."""

import pytest

from runs.engine.plans.reader import read_plan
from tests.engine.helpers import check, found, read, run, step, write


@pytest.mark.parametrize(
    "content",
    [
        "console.log(`Step ${step} of ${steps.length}`);\n",
        "const a = `${step + 1}. ${step.name}: ${steps[0]} ${step1} ${steps.first} ${step.output}`;\n",
        "const b = `${steps.map((s) => `${s}`).join(', ')}`;\n",
        "```js\nlog(`${steps[1]}`)\n```\n",
        'for step in "${steps[@]}"; do echo "${step} ${STEP:-1} ${STEP_1}"; done\n',
        "${step}",
    ],
)
def test_code_that_has_a_variable_called_step_is_written(scope, root, content):
    assert found(check(scope, write(1, content=content))) == []
    run(scope, "write_file", path="reports/a.js", content=content)
    assert (root / "reports/a.js").read_text() == content


@pytest.mark.parametrize(
    "slip",
    [
        *("${step.1}", "${Steps.1}", "${ steps.1 }", "${step 1}", "${steps.1", "`${step.1}`", "${step ${steps.1}}"),
        *("${step1}", "${step_1.output}", "${steps[1]}", "${steps.read.output}", "${step.output}"),
    ],
)
def test_a_slip_in_a_reference_is_still_caught_inside_text(scope, slip):
    report = check(scope, read(1), write(2, content=f"Found: {slip}\n", after=[1]))
    assert found(report) == [(2, "args.content", "bad_reference", "deny")]


def test_an_escape_that_costs_a_dollar_sign_is_said_at_its_field(scope, root):
    report = check(scope, write(1, content="`$${price}`"))
    assert found(report) == [(1, "args.content", "escaped_dollar", "warn")]
    assert found(check(scope, read(2), write(1, content="Total: $${steps.2}"))) == found(report)
    assert "write `$$${`" in report.findings[0].message
    assert found(check(scope, write(1, content="`$$${price}`"))) == []
    run(scope, "write_file", path="reports/a.js", content="`$$${price}`")
    assert (root / "reports/a.js").read_text() == "`$${price}`"


def test_a_stored_plan_keeps_its_dependencies_and_so_its_hash():
    content = "${step} ${steps.1} $${steps.2} ${step.2} ${step ${steps.2}"
    plan = read_plan([read(1), read(2, "src/llm.py"), write(3, content=content)])
    assert plan.by_id[3].depends_on == (1,)
    assert plan.hash == "0085f65e40af4e70f55c7ad3cb34386515302b35a373d0c63ff1f42280c92f7c"


def test_summing_up_with_no_dependencies_is_warned_of_and_does_not_blame_earlier_steps(scope):
    assert found(check(scope, read(1), step(2, "synthesize"))) == [(2, "depends_on", "no_input", "warn")]
    assert found(check(scope, read(1), step(2, "synthesize", [1]))) == []
    assert run(scope, "synthesize") == "This step waits for no other, so it was given nothing to sum up."
