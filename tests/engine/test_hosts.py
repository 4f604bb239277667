"""The address rules. No test here opens a connection or looks a name up."""

from ipaddress import ip_address

import pytest

from runs.engine.policy.file import parse_policy
from runs.engine.policy.hosts import Host
from runs.engine.toolkit.errors import ToolError
from runs.engine.toolkit.http import reachable
from tests.engine.helpers import check, found, scope_of, step

PUBLIC = "93.184.215.14"
PRIVATE = [
    *("127.0.0.1", "10.1.2.3", "172.16.0.1", "192.168.1.1", "169.254.1.1", "100.64.0.1", "0.0.0.0", "224.0.0.1"),
    *("::1", "::", "fe80::1", "fd00::1", "fec0::1", "::ffff:10.0.0.1", "64:ff9b::a00:1", "2002:a00:1::", "::10.0.0.1"),
]


def policy(*hosts, top="", tools=""):
    return f'{top}\n[tools]\nallow = ["*"]\n{tools}\n[network]\nhosts = {list(hosts)}\n'


def verdict(root, url, *hosts, **options):
    return [each[2:] for each in found(check(scope_of(root, policy(*hosts, **options)), step(1, "http_get", url=url)))]


@pytest.mark.parametrize(
    ("url", "entry"),
    [
        ("https://api.example.com/a?b=c", "api.example.com"),
        ("http://API.Example.com.:80/", "api.EXAMPLE.com"),
        ("https://a.b.example.com", "*.example.com"),
        ("https://example.com:8443", "example.com:8443"),
        ("https://example.com:8443", "example.com:*"),
        ("https://bücher.example", "bücher.example"),
        ("https://anything.example", "*"),
        ("http://127.0.0.1:9000", "127.0.0.1:9000"),
        ("http://localhost:9000", "localhost:9000"),
        ("http://[::1]:9000", "[0::1]:9000"),
        ("http://10.1.2.3:81", "10.0.0.0/8"),
    ],
)
def test_listed_host_is_allowed(root, url, entry):
    assert verdict(root, url, entry) == []


@pytest.mark.parametrize(
    "url",
    [
        "https://example.com",
        "https://api.example.com.other.example",
        "https://notexample.com",
        "https://api.example.com:8443",
        "https://other.example/api.example.com",
        "https://other.example#@api.example.com",
    ],
)
def test_other_host_is_as_unlisted_says(root, url):
    assert verdict(root, url, "*.example.com") == [("host_denied", "override")]
    assert verdict(root, url, "*.example.com", top='unlisted = "deny"') == [("host_denied", "deny")]


@pytest.mark.parametrize("address", [*PRIVATE, "localhost"])
def test_private_address_is_opened_by_no_wildcard_and_no_override(root, address):
    url = f"http://[{address}]/" if ":" in address else f"http://{address}/"
    assert verdict(root, url, "*", "127.0.0.1:9000") == [("host_denied", "deny")]


@pytest.mark.parametrize("address", PRIVATE)
def test_listed_name_may_not_lead_to_a_private_address(address):
    rules, host = parse_policy(policy("wiki.example")).policy, Host("wiki.example", 443)
    assert reachable(host, [ip_address(address), ip_address(PUBLIC)], rules) == [ip_address(PUBLIC)]
    with pytest.raises(ToolError, match="leads to a private address"):
        reachable(host, [ip_address(address)], rules)


@pytest.mark.parametrize("entry", ["10.1.2.3", "10.0.0.0/8"])
def test_name_may_lead_to_a_private_address_that_is_listed(entry):
    rules = parse_policy(policy("wiki.example", entry)).policy
    assert reachable(Host("wiki.example", 443), [ip_address("10.1.2.3")], rules) == [ip_address("10.1.2.3")]


@pytest.mark.parametrize(
    "url", ["example.com", "file:///a", "ftp://example.com", "https://", "https://a:b@example.com", "http://a:99999"]
)
def test_unusable_address_is_an_invalid_argument(root, url):
    assert verdict(root, url, "*") == [("invalid_argument", "deny")]


@pytest.mark.parametrize(
    ("args", "field"), [({}, "args.url"), ({"url": "https://a.example", "endpoint": "team"}, "args.endpoint")]
)
def test_exactly_one_of_url_and_endpoint_is_given(root, args, field):
    scope = scope_of(root, policy("*") + '[endpoints]\nteam = { url_env = "UNSET_HOOK" }')
    assert found(check(scope, step(1, "http_get", **args))) == [(1, field, "invalid_argument", "deny")]


@pytest.mark.parametrize("entry", ["https://example.com", "example.com/path", "a b", "", "api.*.com"])
def test_entry_that_is_no_host_is_a_policy_error(entry):
    assert "is not a host" in parse_policy(policy(entry)).error


def test_secret_in_place_of_its_variable_is_refused_without_being_quoted():
    error = parse_policy('[tools]\n[endpoints]\nteam = { url_env = "https://hooks.example/s3cret" }').error
    assert "name of an environment variable" in error
    assert "s3cret" not in error


def test_promise_2_a_network_call_with_late_arguments_pauses(root):
    steps = step(1, "read_file", path="src/llm.py"), step(2, "http_get", url="https://a.example/${steps.1}")
    assert found(check(scope_of(root, policy("*")), *steps)) == [(2, "args.url", "late_arguments", "confirm")]
    assert found(check(scope_of(root, policy("*", tools='no_confirm = ["http_get"]')), *steps)) == []


def test_agent_may_use_the_network_only_where_the_policy_waives_the_pause(root):
    agent = step(1, "agent", goal="Look", tools=["http_get"])
    assert found(check(scope_of(root, policy("*"), has_model=True), agent)) == [
        (1, "args.tools", "tool_not_allowed", "deny")
    ]
    assert found(check(scope_of(root, policy("*", tools='no_confirm = ["http_get"]'), has_model=True), agent)) == []
