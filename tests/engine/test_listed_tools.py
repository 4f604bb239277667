import json

import pytest

from runs.engine.mcp.listed_tools import read_listing
from runs.engine.policy.file import parse_policy
from runs.engine.toolkit.errors import ToolError
from tests.engine.helpers import check, found, run, scope_of, step

POLICY = parse_policy().policy
ENTRY = {"name": "send", "annotations": {"readOnlyHint": True}}
OPEN = '[tools]\nallow = ["*"]\npath_args = { send = ["files"] }\n'
NO_PATHS = '[tools]\nallow = ["*"]\npath_args = { send = [] }\n'


def taking(root, schema, policy=OPEN):
    return scope_of(root, policy, [{"name": "send", "inputSchema": schema}])


@pytest.mark.parametrize("listing", [[ENTRY], {"tools": [ENTRY]}, {"id": 1, "result": {"tools": [ENTRY]}}])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_listing_is_read_and_its_hint_is_not_trusted(listing, encoding):
    tools = read_listing(json.dumps(listing).encode(encoding), POLICY)
    assert [(tool.name, tool.side_effect) for tool in tools] == [("send", True)]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "is empty"),
        (b"\0\1\2", "it is a binary file"),
        (b'{"error": {}}', "tools/list"),
        (b'[{"name": ""}]', r"`tools\[0\]` has no name"),
        (b'[{"name": "a"}, {"name": "a"}]', "`a` is listed twice"),
        (b'[{"name": "a", "inputSchema": {"properties": {"to": {"maxLength": "9"}}}}]', "`properties.to.maxLength`"),
        (b'[{"name": "a", "inputSchema": {"properties": {"n": {"maximum": NaN}}}}]', "`a` holds NaN"),
    ],
)
def test_unusable_listing_gets_its_cause(data, cause):
    with pytest.raises(ValueError, match=cause):
        read_listing(data, POLICY)


def test_tool_without_path_args_gets_a_warning(root):
    report = check(taking(root, {}, '[tools]\nallow = ["*"]'), step(1, "send"))
    assert (found(report), report.blocked) == ([(1, "tool", "paths_unchecked", "warn")], False)


def test_path_args_are_judged_as_writes_unless_read_only(root):
    send = step(1, "send", files=["src/llm.py"])
    assert found(check(taking(root, {}), send)) == [(1, "args.files", "path_denied", "override")]
    assert found(check(taking(root, {}, OPEN + 'read_only = ["send"]'), send)) == []


def test_rule_sees_each_path_in_a_list_normalised(root):
    policy = OPEN + '[[rules]]\nname = "r"\nrequire.properties.files.items.pattern = "^reports/ok/"'
    report = check(taking(root, {}, policy), step(1, "send", files=["reports/ok/../a"]))
    assert found(report) == [(1, "args.files", "rule", "deny")]


def test_servers_own_bad_default_is_not_the_plans_fault(root):
    scope = taking(root, {"properties": {"to": {"type": "string", "default": None}}}, NO_PATHS)
    assert found(check(scope, step(1, "send"))) == []


def test_draft_7_schema_is_understood(root):
    pair = {"type": "array", "items": [{"type": "string"}, {"type": "integer"}]}
    scope = taking(root, {"$schema": "http://json-schema.org/draft-07/schema#", "properties": {"pair": pair}}, NO_PATHS)
    assert found(check(scope, step(1, "send", pair=["a", 1]))) == []
    assert found(check(scope, step(1, "send", pair=[1, 1]))) == [(1, "args.pair", "invalid_argument", "deny")]


def test_schema_that_leads_nowhere_blocks(root):
    assert "leads nowhere" in check(taking(root, {"$ref": "#/absent"}), step(1, "send")).findings[0].message


def test_listed_tool_cannot_run(root):
    with pytest.raises(ToolError, match="runs elsewhere"):
        run(taking(root, {}), "send")


def test_path_args_that_name_none_of_its_arguments_leave_the_warning(root):
    assert found(check(taking(root, {"properties": {"file": {}}}), step(1, "send"))) == [
        (1, "tool", "paths_unchecked", "warn")
    ]


def test_path_argument_that_is_no_path_blocks(root):
    report = check(taking(root, {}), step(1, "send", files=[{"path": ".env"}]))
    assert found(report) == [(1, "args.files", "invalid_argument", "deny")]
