import pytest

from agentui.cli import doctor
from runs.actions.policy_history import note_policy
from runs.projects import default_project
from runs.state.policy_history import policy_changes
from tests.support.helpers import plan, step
from tests.support.inline import codes
from tests.support.projects import default_scope
from tests.support.servers import PROBE, configure


def faults_of(group, home):
    return [check.fault for check in group(home, default_scope()) if check.fault]


def test_a_misspelt_tool_blocks_plans_and_the_doctor_and_the_history_say_the_same(operator, policy, home):
    policy(tools='deny = ["Write_File"]')
    run = operator.run(operator.submit(plan(step(1, "write_file", path="reports/a.md", content=""))))
    message = run["findings"][0]["message"]
    assert (codes(run), "did you mean `write_file`?" in message) == (["policy_error"], True)
    assert message in faults_of(doctor._workspace_and_policy, default_project())
    note_policy()
    assert message.startswith(policy_changes(default_project())[0].error + " Nothing runs")


@pytest.mark.slow
def test_the_doctor_finds_a_misspelt_tool_of_a_server_that_no_worker_has_asked_yet(policy, home):
    policy(tools='deny = ["probe.Echo"]')
    configure(probe=PROBE)
    assert default_scope().policy_file.error is None
    [fault] = faults_of(doctor._servers, default_project())
    assert "did you mean `probe.echo`?" in fault
