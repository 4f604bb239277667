import re
import tomllib

import pytest

from agentui import __version__
from runs.engine.checks.findings import Code
from runs.engine.policy.file import parse_policy
from runs.engine.tools import BUILT_IN
from runs.models import EventKind
from tests.support.helpers import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def page(name):
    return (ROOT / "docs" / name).read_text()


def blocks(name, language):
    return re.findall(rf"```{language}\n(.*?)```", page(name), re.DOTALL)


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_every_link_leads_somewhere(path):
    for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", path.read_text()):
        linked = path.parent / target if target else path
        assert linked.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_example_plan_runs_up_to_its_confirmation(operator):
    [text] = blocks("plans.md", "json")
    assert [step["status"] for step in operator.execute(text)["steps"]] == ["succeeded", "succeeded", "waiting"]


def test_the_policy_examples_are_valid_and_the_defaults_are_the_defaults():
    defaults, rules, approvers = blocks("policy.md", "toml")
    assert [rule.approvers for rule in parse_policy(approvers).policy.rules] == ["platform", "finance"]
    assert parse_policy(defaults).policy == parse_policy().policy
    assert [tomllib.loads(each) for each in blocks("commands.md", "toml")] == [
        {"commands": parse_policy().policy.commands.model_dump()}
    ]
    assert parse_policy(rules).policy.sources == tomllib.loads(rules)["sources"]


def test_the_tutorials_agent_is_the_example_that_the_clients_tests_run():
    assert blocks("tutorial.md", "python") == blocks("python-client.md", "python")[:1]


def test_the_tutorials_examples_are_offered_to_a_new_user(admin):
    named = re.findall(r"\*\*((?:Rename|Compare) .*?)\*\*", page("tutorial.md"))
    inbox = admin.pages.get("/").text
    assert [task in inbox for task in named] == [True, True]


def test_every_tool_and_finding_is_in_the_manual():
    assert [tool.name for tool in BUILT_IN if f"\n| `{tool.name}` |" not in page("tools.md")] == []
    assert [code for code in Code if f"`{code}`" not in page("policy.md")] == []


def test_the_manual_lists_exactly_the_kinds_of_event_that_there_are():
    rows = re.findall(r"^\| `(\w+\.)` \|([^|]*)\|", page("record.md"), re.MULTILINE)
    assert {prefix + word for prefix, words in rows for word in re.findall(r"`(\w+)`", words)} == set(EventKind)


def test_the_readme_links_to_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [path.name for path in PAGES[1:] if f"]({path.relative_to(ROOT)})" not in readme] == []


def test_the_changelog_begins_with_this_version():
    assert re.findall(r"^## (.*)", (ROOT / "CHANGELOG.md").read_text(), re.MULTILINE)[0] == __version__


def test_each_promise_has_the_tests_that_its_page_names():
    tests = "".join(path.read_text() for path in (ROOT / "tests").rglob("test_*.py"))
    named = re.findall(r"`(test_\w+)`", page("guarantees.md"))
    assert [name for name in named if f"def {name}(" not in tests] == []
    assert {name.split("_")[2] for name in named if name.startswith("test_promise")} == {str(n) for n in range(1, 12)}
