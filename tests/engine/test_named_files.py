"""An MCP tool cannot be given a denied file, whether or not the policy names its path arguments."""

import pytest

from runs.engine.checks.calls import check_call
from tests.engine.helpers import check, found, planned, put, scope_of, step

TOOL = {"name": "any", "inputSchema": {"type": "object"}}
ALLOWED = '[tools]\nallow = ["*"]\n'


@pytest.fixture
def scope(root):
    put(root.parent, {"data/agentui.sqlite3": "", "workspace/my key.pem": ""})
    (root / "link").symlink_to(".env.local")
    return scope_of(root, ALLOWED, [TOOL], protected=[root.parent / "data"])


def denied(findings):
    return [each.field for each in findings if (each.code, each.effect) == ("path_denied", "deny")]


@pytest.mark.parametrize(
    "value",
    [
        *(".env", " .env.local\n", "./src/../.ENV", ".git/hooks/pre-commit", "my key.pem", "link", "sub\\.npmrc"),
        *("{root}/.env", "file://{root}/%2Eenv", "../other/.env", "~/.aws/credentials", "/srv/app/.env"),
        *("../data/agentui.sqlite3", "file://localhost{root}/../data"),
    ],
)
def test_an_argument_that_is_the_path_of_a_denied_file_is_denied(scope, root, value):
    assert denied(check(scope, step(1, "any", what=value.format(root=root))).findings) == ["args.what"]


@pytest.mark.parametrize("value", [["a", ".env"], {"a": [{"b": ".env"}]}, {".env": "A=1"}, {"path": "new key.pem"}])
def test_a_denied_file_is_found_at_any_depth(scope, value):
    assert denied(check(scope, step(1, "any", what=value)).findings) == ["args.what"]


@pytest.mark.parametrize(
    "value",
    [
        *("Do not commit .env", ".env is missing", "Rotate server.pem", "user.key", ".env\n.venv\n", "", "/", "."),
        *("https://example.com/.env", "src/config.py", "/etc/hosts", "x" * 300 + "/y", "a/\0"),
    ],
)
def test_prose_and_other_paths_are_not_denied(scope, value):
    assert found(check(scope, step(1, "any", what=value))) == [(1, "tool", "paths_unchecked", "warn")]


def test_a_denied_file_is_found_beside_a_reference_and_in_a_late_value(scope):
    assert denied(check_call(planned(scope, "any", what=["${steps.2}", ".env"]))) == ["args.what"]
    late = planned(scope, "any", what=".env${steps.2}")
    assert denied(check_call(late)) == []
    assert denied(check_call(late.resolved({2: ".local"}))) == ["args.what"]


def test_a_default_that_the_server_would_use_is_judged(root):
    tool = {"name": "load", "inputSchema": {"type": "object", "properties": {"from": {"default": ".env"}}}}
    assert denied(check(scope_of(root, ALLOWED, [tool]), step(1, "load")).findings) == ["args.from"]


@pytest.mark.parametrize(("names", "fields"), [('["repo"]', ["args.files"]), ("[]", [])])
def test_a_policy_that_names_the_path_arguments_is_believed_about_text(root, names, fields):
    scope = scope_of(root, f"{ALLOWED}path_args = {{ any = {names} }}", [TOOL])
    assert denied(check(scope, step(1, "any", message=".env", files=[".env"])).findings) == fields


@pytest.mark.parametrize(
    "args",
    [
        {"path": ".", "excludePatterns": [".git", "**/.env*"]},
        {"path": ".gitignore", "content": ".env\n"},
        {"path": ".gitignore", "edits": [{"oldText": ".env", "newText": ".env*"}]},
        {"query": ".npmrc", "labels": ["area/kubeconfig"], "selector": ".key"},
    ],
)
def test_text_and_what_a_tool_is_to_leave_alone_may_look_like_a_denied_path(scope, args):
    assert denied(check(scope, step(1, "any", **args)).findings) == []
    assert denied(check(scope, step(1, "any", **args, ignore_file=".env")).findings) == ["args.ignore_file"]
