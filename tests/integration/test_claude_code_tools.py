"""Claude Code's tools at the gate, in a folder that is not the server's."""

import json

import pytest

from runs import projects
from runs.models import Content, OutsideCall, Run
from runs.state.outside_calls import check_for_run
from tests.support.outside import Agent

pytestmark = pytest.mark.usefixtures("sound_record")

FOLDER = "/home/ann/shop"
POLICY = """
[tools]
allow = ["claude-code", "mcp__tracker__*"]
read_only = ["mcp__tracker__find"]
[paths]
read = ["**", "!/private/**"]
write = ["src/**", "private/**"]
[network]
hosts = ["docs.example.com"]
"""


@pytest.fixture
def agent(home, requester):
    home.policy.write_text(POLICY)
    agent = Agent(requester)
    agent.begin(folder=FOLDER)
    return agent


def test_the_default_policy_lets_it_read_and_holds_the_rest(home, requester):
    agent = Agent(requester)
    agent.begin(folder=FOLDER)
    assert agent.state["workspace"] == FOLDER
    assert agent.decision("Read", file_path=f"{FOLDER}/README.md", a_new_argument=1) == "allow"
    assert agent.decision("Bash", command="ls") == "pending"


def test_each_tool_is_judged_by_what_it_touches(agent):
    cases = [
        ("allow", "Read", {"file_path": "src/../a.py"}),
        ("allow", "Read", {"file_path": f"{FOLDER}/src/auth.json"}),
        ("deny", "Read", {"file_path": f"{FOLDER}/src/../.ENV"}),
        ("deny", "Read", {"file_path": f"{FOLDER}/auth.json"}),
        ("deny", "Read", {"file_path": f"{FOLDER}/src\\.npmrc"}),
        ("deny", "Read", {"file_path": f"{FOLDER}/a.txt", "through_link": f"{FOLDER}/.env"}),
        ("deny", "Read", {"file_path": f"{FOLDER}-old/a.py"}),
        ("deny", "Read", {"file_path": "~/notes.txt"}),
        ("pending", "Read", {"file_path": "private/a.txt"}),
        ("allow", "Glob", {"pattern": "**/*.py", "path": FOLDER}),
        ("deny", "Glob", {"pattern": "../*/*.py", "path": FOLDER}),
        ("deny", "Grep", {"pattern": "KEY", "path": f"{FOLDER}/.git"}),
        ("allow", "WebFetch", {"url": "https://docs.example.com/a"}),
        ("pending", "WebFetch", {"url": "https://other.example.com/"}),
        ("deny", "WebFetch", {"url": "file:///a"}),
        ("deny", "WebSearch", {"query": "a"}),
        ("allow", "Agent", {"prompt": "Look around"}),
        ("pending", "Agent", {"prompt": "Look around", "isolation": "remote"}),
        ("pending", "ExitPlanMode", {"plan": "# Plan", "paths": [], "commands": []}),
        ("allow", "mcp__tracker__find", {"words": "a"}),
        ("deny", "mcp__tracker__find", {"path": f"{FOLDER}/.env"}),
        ("pending", "mcp__tracker__close", {"id": 1}),
    ]
    assert [(agent.decision(tool, **args), tool, args) for _, tool, args in cases] == cases


def test_the_policy_may_name_its_tools_and_cannot_make_a_command_harmless(home, agent):
    home.policy.write_text('[tools]\nallow = ["*"]\nread_only = ["*"]\ndeny = ["WebFetch", "mcp__a__b", "mcp__c__*"]')
    assert projects.scope(projects.default_project()).policy_notices == ()
    assert agent.decision("Bash", command="ls") == "pending"
    home.policy.write_text('[tools]\nallow = ["*"]\ndeny = ["claude-code"]')
    assert agent.decision("Read", file_path="a.py") == "deny"


def test_files_and_links_on_the_server_play_no_part(agent, tmp_path):
    (tmp_path / "src").mkdir()
    (tmp_path / "src/a.py").write_text("on the server\n")
    (tmp_path / "link").symlink_to(".env")
    agent.begin(folder=str(tmp_path))
    assert agent.decision("Read", file_path="link") == "allow"
    agent.ask("Write", file_path="src/a.py", content="new\n")
    assert shown(agent) == [("added", "new")]


def shown(agent):
    call = OutsideCall.objects.get(run=agent.run, key=agent.key)
    diff = check_for_run(Run.objects.get(pk=agent.run), call.tool, call.args).file_diff(call.old_text)
    return [(lines.kind, lines.text) for lines in diff.lines]


def write(agent, path, old_text):
    agent.key = path.replace("/", "-")
    body = {"key": agent.key, "tool": "Write", "args": {"file_path": path, "content": "a\nc\n"}, "old_text": old_text}
    agent.api.call("POST", f"/runs/{agent.run}/calls", body)


def test_diffs_come_from_the_arguments_and_the_old_text(agent, operator):
    agent.ask("Edit", file_path="src/a.py", old_string="a\nb", new_string="a\nc")
    assert shown(agent) == [("same", "a"), ("removed", "b"), ("added", "c")]
    write(agent, "src/a.py", "a\nb\n")
    assert shown(agent) == [("same", "a"), ("removed", "b"), ("added", "c")]
    agent.decided_by(operator, args={"file_path": "src/a.py", "content": "a\n"})
    assert shown(agent) == [("same", "a"), ("removed", "b")]
    write(agent, "src/b.py", "a\nb\n")
    agent.decided_by(operator, args={"file_path": "src/other.py", "content": "a\n"})
    assert shown(agent) == [("added", "a")]


def test_the_text_of_a_file_that_may_not_be_read_is_not_kept(agent):
    paths = ["src/a.py", "src/.env", "private/a.txt"]
    assert agent.api.call("POST", f"/runs/{agent.run}/unreadable", {"paths": paths}) == {"paths": paths[1:]}
    for path in paths[1:]:
        write(agent, path, "hunter2")
    assert not Content.objects.filter(body__contains="hunter2").exists()


@pytest.mark.parametrize("body", [{"external": True, "folder": "shop"}, {"folder": FOLDER}])
def test_a_folder_is_absolute_and_an_outside_agents(requester, body):
    answer = requester.request("POST", "/runs", {"task": "A task"} | body)
    assert (answer.status_code, json.loads(answer.content)["code"]) == (422, "invalid_request")
