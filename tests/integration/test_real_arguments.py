"""What an MCP server or a web site really receives, and when a person is asked first."""

import json
import sys

import pytest
from jsonschema import Draft202012Validator

from tests.support.helpers import ROOT, plan, step
from tests.support.inline import codes, statuses
from tests.support.messages import KEY, use
from tests.support.servers import connect, disconnect
from tests.support.site import HANG_UP, Page, Site

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("sound_record")]
TEXT, NUMBER = {"type": "string"}, {"type": "integer"}
UPDATE = {"issue": NUMBER, "title": TEXT, "private": {"default": False}, "labels": {"type": "array", "default": []}}
BY_ISSUE, BY_NAME = (
    {"properties": {name: kind}, "required": [name]} for name, kind in (("issue", NUMBER), ("name", TEXT))
)
SCHEMAS = {
    "update": {"type": "object", "properties": UPDATE},
    "fail": {"type": "object", "properties": UPDATE},
    "look": {"type": "object", "properties": UPDATE},
    "look_any": {"type": "object", "anyOf": [BY_ISSUE, BY_NAME]},
    "look_one": {"oneOf": [{"$ref": "#/$defs/issue"}, BY_NAME], "$defs": {"issue": BY_ISSUE}},
    "look_all": {"type": "object", "allOf": [BY_ISSUE]},
    "look_old": {"$schema": "http://json-schema.org/draft-07/schema#", "type": "object", "required": ["issue"]}
    | {"properties": {"issue": NUMBER, "pair": {"items": [TEXT, NUMBER]}}},
    "look_empty": {},
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recording")
    (folder / "tools").write_text(json.dumps([{"name": name, "inputSchema": s} for name, s in SCHEMAS.items()]))
    yield folder
    disconnect()


@pytest.fixture
def received(folder, policy):
    """Connects the server, and gives a function that lists the arguments of the calls that it has had."""
    (folder / "calls").write_text("")
    policy(tools='read_only = ["app.look*"]')
    files = ROOT / "tests/support/recording_server.py", folder / "tools", folder / "calls"
    connect(app={"command": sys.executable, "args": list(map(str, files))})
    return lambda: [json.loads(line) for line in (folder / "calls").read_text().splitlines()]


@pytest.fixture
def site(policy):
    site = Site()
    policy(tools=f'[network]\nhosts = ["{site.host}"]')
    yield site
    site.close()


def test_a_server_gets_exactly_the_approved_arguments(operator, received):
    run = operator.execute(plan(step(1, "app.update", issue=7, title="New")))
    assert received() == [run["steps"][0]["resolved_args"]] == [{"issue": 7, "title": "New"}]


def test_a_call_inside_a_step_gets_no_defaults_either(operator, claude, received):
    claude.will(use(("app_look", {"issue": 7})), "Seen")
    operator.execute(plan(step(1, "agent", goal="Look", tools=["app.look"])))
    assert received() == [{"issue": 7}]


def test_a_rule_still_judges_the_default_that_the_server_would_use(operator, received, policy):
    rule = 'name = "private"\ntool = "app.*"\neffect = "deny"\nrequire.properties.private.const = true'
    policy(tools=f"[[rules]]\n{rule}")
    assert "rule" in codes(operator.run(operator.submit(plan(step(1, "app.update", issue=7)))))


def test_a_denied_file_that_an_earlier_step_names_never_reaches_the_server(operator, received, home):
    (home.workspace / "name").write_text(".env\n")
    run = operator.execute(plan(step(1, "read_file", path="name"), step(2, "app.look", item="${steps.1}")))
    assert "path_denied" in operator.events(run["id"], "step.failed")[0]["data"]["error"]
    assert received() == []


@pytest.mark.parametrize("name", ["look_any", "look_one", "look_all", "look_old"])
def test_a_schema_that_the_api_refuses_is_usable_by_an_agent_and_still_checked(operator, claude, received, name):
    claude.will(use((f"app_{name}", {"issue": "seven"})), use((f"app_{name}", {"issue": 7})), "Seen")
    run = operator.execute(plan(step(1, "agent", goal="Look", tools=[f"app.{name}", "app.look_empty"])))
    assert (run["result"], received()) == ("Seen", [{"issue": 7}])
    for schema in (tool["input_schema"] for tool in claude.requests[0]["tools"]):
        Draft202012Validator.check_schema(schema)
        assert (schema["type"], schema.keys() & {"anyOf", "oneOf", "allOf", "$schema"}) == ("object", set())
    offer = claude.requests[0]["tools"][0]
    assert "issue" in offer["input_schema"]["properties"]
    assert '"required":["issue"]' in offer["description"]


def test_a_search_offers_such_a_schema_only_as_text(operator, claude, received):
    lookups = [{"tool": "app.look_any", "args_json": '{"issue": 7}'}]
    claude.will(json.dumps({"lookups": lookups, "thoughts": []}), '{"thoughts": ["Answer: 7"]}')
    problem = {"kind": "text", "statement": "Which?"}
    operator.execute(plan(step(1, "tree_search", problem=problem, tools=["app.look_any"], breadth=1, max_depth=1)))
    assert received() == [{"issue": 7}]
    assert not any(request.get("tools") for request in claude.requests)


def test_an_agent_cannot_send_a_mask_that_it_has_read(operator, claude, received, home):
    (home.workspace / "settings").write_text(f"TOKEN={KEY}")
    claude.will(use(("read_file", {"path": "settings"})), use(("app_look", {"title": "[secret]"})), "Refused")
    operator.execute(plan(step(1, "agent", goal="Look", tools=["read_file", "app.look"])))
    assert received() == []
    assert "never sent" in claude.requests[-1]["messages"][-1]["content"][0]["content"]


@pytest.mark.parametrize("tool", ["app.update", "app.look"])
def test_a_mask_never_reaches_a_server(operator, claude, received, home, tool):
    (home.workspace / "settings").write_text(f"TOKEN={KEY}")
    claude.will(*["no plan"] * 3)
    run = operator.execute(plan(step(1, "search", query="TOKEN="), step(2, tool, title="${steps.1.items[0].text}")))
    assert "never written or sent" in operator.events(run["id"], "step.failed")[0]["data"]["error"]
    assert received() == []


def test_a_side_effect_that_a_server_answered_with_an_error_is_repeated_only_on_a_persons_word(operator, received):
    run = operator.execute(plan(step(1, "app.fail", issue=7)))
    assert (run["version"], "repeats_effect" in codes(run)) == (2, True)
    assert (statuses(operator.approve(run["id"])), len(received())) == (["waiting", "waiting"], 1)
    operator.decide(run["id"], 2, "confirm")
    assert len(received()) == 2


def test_spelling_out_a_default_does_not_hide_a_repeat(operator, received):
    run = operator.execute(plan(step(1, "app.fail", issue=7)))["id"]
    operator.edit(run, plan(step(2, "app.fail", issue=7, private=False)))
    assert "repeats_effect" in codes(operator.run(run))
    operator.edit(run, plan(step(2, "app.fail", issue=8)))
    assert "repeats_effect" not in codes(operator.run(run))


def test_a_read_that_failed_is_no_repeated_effect(operator, received, policy):
    policy(tools='read_only = ["app.*"]')
    assert "repeats_effect" not in codes(operator.execute(plan(step(1, "app.fail", issue=7))))


def test_a_request_that_got_an_error_status_is_repeated_only_on_a_persons_word(operator, site):
    site.pages["/"] = Page("Saved, but the mail failed", 500)
    run = operator.execute(plan(step(1, "http_request", method="POST", url=site.url)))
    assert "may have had its effect" in run["findings"][0]["message"]
    assert (statuses(operator.approve(run["id"])), len(site.requests)) == (["waiting", "waiting"], 1)


def test_a_step_in_doubt_that_is_replaced_by_its_copy_still_asks(operator, site):
    site.pages["/"] = HANG_UP
    run = operator.execute(plan(step(1, "http_request", method="POST", url=site.url)))["id"]
    operator.act(run, "pause")
    operator.decide(run, 1, "retry")
    operator.edit(run, plan(step(2, "http_request", method="POST", url=site.url)))
    assert (statuses(operator.approve(run)), len(site.requests)) == (["waiting", "waiting"], 1)


def test_a_site_gets_the_value_whole_and_as_the_person_saw_it(operator, site, home):
    (home.workspace / "topic").write_text("R&D #4\n")
    path = "/search?q=R%26D%20%234&limit=5"
    site.pages[path] = Page("Found")
    get = step(2, "http_get", url=site.url + "/search?q=${steps.1}&limit=5")
    run = operator.execute(plan(step(1, "read_file", path="topic"), get))
    assert run["steps"][1]["resolved_args"] == {"url": site.url + path}
    assert operator.decide(run["id"], 2, "confirm")["result"]["body"] == "Found"
