"""Reaching the model: keys, tokens, workspaces, addresses and proxies."""

from urllib.parse import urlsplit

import pytest

from agentui.config import ConfigError, read_config
from runs.masking import mask
from runs.worker import model_calls
from tests.support.helpers import plan, step
from tests.support.messages import KEY, Fail, say
from tests.support.socks import SocksProxy

pytestmark = pytest.mark.usefixtures("sound_record")
READ = plan(step(1, "read_file", path="README.md"))


def test_a_token_serves_in_place_of_a_key(operator, messages, start_with):
    start_with(ANTHROPIC_API_KEY="", ANTHROPIC_AUTH_TOKEN=KEY)
    messages.will(READ)
    assert operator.run(operator.submit(task=f"Use {KEY}"))["plan"] == READ
    assert KEY not in str(messages.requests)


def test_a_wrong_token_is_named(operator, start_with):
    start_with(ANTHROPIC_AUTH_TOKEN="a-token-that-has-run-out")
    assert "Check ANTHROPIC_AUTH_TOKEN" in operator.run(operator.submit())["error"]


def test_a_key_goes_before_a_token_and_both_are_masked(operator, messages, start_with):
    start_with(ANTHROPIC_API_KEY=KEY, ANTHROPIC_AUTH_TOKEN="another-token-7f3a91c2")
    messages.will(READ)
    assert operator.run(operator.submit())["plan"] == READ
    assert mask(f"{KEY} another-token-7f3a91c2") == "[secret] [secret]"


def test_a_key_that_needs_a_workspace_asks_for_it_and_then_works(operator, messages, start_with):
    messages.workspace_id = "wrkspc_01"
    messages.will(READ)
    start_with(ANTHROPIC_API_KEY=KEY, ANTHROPIC_WORKSPACE_ID="")
    assert "Set ANTHROPIC_WORKSPACE_ID" in operator.run(operator.submit())["error"]
    start_with(ANTHROPIC_API_KEY=KEY, ANTHROPIC_WORKSPACE_ID="wrkspc_01")
    assert operator.run(operator.submit())["plan"] == READ


def test_an_empty_address_means_the_usual_one(start_with):
    start_with(ANTHROPIC_API_KEY=KEY, ANTHROPIC_BASE_URL="")
    assert str(model_calls.current_model()._client.base_url).rstrip("/") == "https://api.anthropic.com"


@pytest.mark.parametrize("name", ["ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_WORKSPACE_ID"])
def test_a_value_pasted_with_curly_quotes_is_refused_by_name(name):
    with pytest.raises(ConfigError, match=name):
        read_config({name: "“value”"})


def test_the_model_is_reached_through_a_socks_proxy(operator, messages, start_with):
    port = urlsplit(messages.url).port
    messages.will(READ)
    with SocksProxy(leads_to=port) as proxy:
        start_with(ANTHROPIC_API_KEY=KEY, ALL_PROXY=proxy.url)
        assert operator.run(operator.submit())["plan"] == READ
    assert proxy.wanted_ports == [port]


def test_a_proxy_that_is_not_there_fails_the_run_without_a_long_wait(operator, messages, start_with):
    with SocksProxy(leads_to=urlsplit(messages.url).port) as proxy:
        start_with(ANTHROPIC_API_KEY=KEY, ALL_PROXY=proxy.url)
    assert "Check the network, any proxy" in operator.run(operator.submit())["error"]


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"ALL_PROXY": "socks4://me:hunter2@127.0.0.1:1080"}, "Unknown scheme for proxy URL"),
        ({"SSL_CERT_FILE": "/no/such/file.pem"}, "FileNotFoundError"),
        ({"ANTHROPIC_BASE_URL": "http://127.0.0.1:port"}, "Invalid port"),
    ],
)
def test_a_client_that_cannot_be_built_fails_once_with_the_cause(operator, start_with, variables, cause):
    start_with(ANTHROPIC_API_KEY=KEY, **variables)
    run = operator.run(operator.submit())
    assert (run["status"], cause in run["error"], "hunter2" in run["error"]) == ("failed", True, False)
    assert operator.kinds(run["id"]) == ["run.submitted", "call.started", "call.failed", "run.failed"]
    assert operator.execute(READ)["status"] == "succeeded"  # a plan that needs no model is not held up


def test_a_refusal_shows_its_details(operator, claude):
    details = {"type": "refusal", "category": "cyber", "explanation": "This could enable harm."}
    claude.will(say(stop_reason="refusal", stop_details=details))
    assert "refused this request (cyber: This could enable harm)" in operator.run(operator.submit())["error"]


def test_a_spend_limit_is_not_waited_for(operator, claude):
    claude.will(Fail(429, "rate_limit_error", details={"error_code": "enforced_spend_limit_reached"}), READ)
    assert "monthly spend limit" in operator.run(operator.submit())["error"]
