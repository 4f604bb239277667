"""Bedrock and Vertex AI, through the SDK's own clients and the clouds' own libraries, against scripted servers."""

import os
from contextlib import closing

import pytest
from django.conf import settings

from agentui.cli import doctor
from runs.engine.llm import service
from runs.masking import mask
from runs.projects import default_project, scope
from runs.worker.mcp_servers import list_once
from tests.support.clouds import GOOGLE_TOKEN, Bedrock, Vertex, private_key, seal_off, service_account
from tests.support.helpers import plan, step
from tests.support.messages import Fail, Messages, say, use
from tests.support.previews import previewed
from tests.support.projects import default_servers
from tests.support.sandbox import require_sandbox
from tests.support.servers import configure, on_loop

pytestmark = pytest.mark.usefixtures("sound_record")
READ = plan(step(1, "read_file", path="README.md"))
AWS_KEYS = {
    "AWS_ACCESS_KEY_ID": "AKIDUMMYFORTESTS0001",
    "AWS_SECRET_ACCESS_KEY": "dummy/aws+secret7f3a91c2",
    "AWS_SESSION_TOKEN": "dummy-aws-session-7f3a91c2",
}


@pytest.fixture(autouse=True)
def _sealed_off(monkeypatch, tmp_path):
    seal_off(monkeypatch, tmp_path)


@pytest.fixture
def aws(start_with):
    """Bedrock, with no credentials yet. The SDK keeps the credentials that it has found, for each region."""
    with closing(Messages(Bedrock)) as server:
        server.key = None
        start_with(AGENTUI_PROVIDER="bedrock", AWS_REGION="eu-west-1", ANTHROPIC_BEDROCK_BASE_URL=server.url)
        yield server


@pytest.fixture
def bedrock(aws, start_with):
    start_with(**AWS_KEYS, AWS_BEARER_TOKEN_BEDROCK="", AWS_PROFILE="")
    return aws


@pytest.fixture
def vertex(start_with, home):
    with closing(Messages(Vertex)) as server:
        server.key, file = GOOGLE_TOKEN, home.workspace / "account.txt"
        file.write_text(service_account(server.url))
        start_with(
            AGENTUI_PROVIDER="vertex",
            CLOUD_ML_REGION="global",
            ANTHROPIC_VERTEX_PROJECT_ID="demo",
            ANTHROPIC_VERTEX_BASE_URL=f"{server.url}/v1",
            GOOGLE_APPLICATION_CREDENTIALS=file,
        )
        yield server


@pytest.fixture(params=["bedrock", "vertex"])
def cloud(request):
    return request.getfixturevalue(request.param)


def diagnosis():

    return {check.subject: check for check in doctor._models(settings.AGENTUI, scope(default_project()))}


@pytest.mark.slow
def test_the_planner_looks_and_plans_and_a_step_is_judged(operator, cloud):
    judged = plan(step(1, "read_file", path="README.md") | {"expect": {"judge": "It is a README."}})
    cloud.will(use(("read_file", {"path": "src/config.py"})), judged, '```json\n{"reason": "Yes", "holds": true}\n```')
    run = operator.approve(previewed(operator))
    assert (run["status"], run["usage"]["calls"]) == ("succeeded", 3)
    first, second, _ = cloud.requests
    assert "MAX_RETRIES" in second["messages"][-1]["content"][0]["content"]
    assert [request.keys() & {"cache_control", "output_config", "model"} for request in cloud.requests] == [set()] * 3
    assert '"args_json":{"type":"string"}' in first["system"][0]["text"].replace(" ", "")
    assert ["cache_control" in str(turn) for turn in second["messages"]] == [False, False, True]


def test_bedrock_gets_a_signed_request_and_no_anthropic_key(operator, bedrock, start_with):
    start_with(ANTHROPIC_API_KEY="sk-ant-for-another-program", AGENTUI_MODEL="eu.anthropic.claude-sonnet-5-6")
    bedrock.will(READ)
    run = operator.run(operator.submit())
    path, headers = bedrock.last_sent
    assert path == "/model/eu.anthropic.claude-sonnet-5-6/invoke-with-response-stream"
    assert headers["authorization"].startswith("AWS4-HMAC-SHA256 Credential=AKIDUMMYFORTESTS0001/")
    assert ("/eu-west-1/bedrock/" in headers["authorization"], "sk-ant" in str(headers)) == (True, False)
    assert run["usage"]["cost_usd"] == (1_000 * 2.2 + 200 * 11) / 1e6


def test_a_bedrock_api_key_serves_in_place_of_aws_keys(operator, aws, start_with):
    aws.key = "dummy-bedrock-key-7f3a91c2"
    start_with(AWS_BEARER_TOKEN_BEDROCK=aws.key)
    aws.will(READ)
    assert operator.run(operator.submit(task=f"Use {aws.key}"))["plan"] == READ
    assert aws.key not in str(aws.requests)


def test_the_keys_of_an_aws_profile_are_used_masked_and_unreadable(operator, aws, start_with, home):
    file = home.workspace / "profiles.txt"
    file.write_text("[work]\naws_access_key_id = AKIDUMMYFORTESTS0002\naws_secret_access_key=dummy/in+a+file7f3a\n")
    start_with(AWS_REGION="eu-north-1", AWS_PROFILE="work", AWS_SHARED_CREDENTIALS_FILE=file)
    aws.will(plan(step(1, "read_file", path="profiles.txt")))
    run = operator.run(operator.submit(task="Use dummy/in+a+file7f3a"))
    assert "AKIDUMMYFORTESTS0002" in aws.last_sent[1]["authorization"]
    assert (run["task"], [finding["effect"] for finding in run["findings"]]) == ("Use [secret]", ["deny"])
    file.write_text("[work]\r\naws_session_token = renewed+since+then7f3a\r\n")
    assert mask("renewed+since+then7f3a dummy/in+a+file7f3a") == "[secret] [secret]"


@pytest.mark.parametrize(("region", "factor"), [("global", 1), ("europe-west1", 1.1)])
def test_vertex_gets_a_token_for_its_service_account(operator, vertex, start_with, region, factor):
    start_with(CLOUD_ML_REGION=region)
    vertex.will(READ)
    run = operator.run(operator.submit())
    model = "publishers/anthropic/models/claude-sonnet-5-6"
    assert vertex.last_sent[0] == f"/v1/projects/demo/locations/{region}/{model}:streamRawPredict"
    assert run["usage"]["cost_usd"] == pytest.approx((1_000 * 2 + 200 * 10) * factor / 1e6)


def test_googles_key_file_is_masked_and_unreadable(operator, vertex):
    run = operator.run(operator.submit(plan(step(1, "read_file", path="account.txt")), task=private_key()))
    assert (run["task"].count("[secret]") > 0, private_key().split("\n")[3] in run["task"]) == (True, False)
    assert [finding["effect"] for finding in run["findings"]] == ["deny"]


@pytest.mark.slow
def test_a_command_sees_neither_the_variables_nor_the_key_file(operator, vertex, start_with):
    require_sandbox()
    start_with(**AWS_KEYS)
    done = operator.execute(plan(step(1, "run_command", command="env; cat account.txt README.md; true")))
    output = str(done["steps"][0]["output"])
    assert [each in output for each in ("Ticket sorter", "AWS_", "GOOGLE_", "service_account")] == [True] + [False] * 3


def test_aws_keys_are_masked_and_no_mcp_server_gets_them(bedrock, tmp_path):
    assert mask(" ".join(AWS_KEYS.values())) == "[secret] [secret] [secret]"
    seen = tmp_path / "seen"
    configure(spy={"command": "/bin/sh", "args": ["-c", f"env > {seen}"]})
    on_loop(list_once(default_servers()[0]))
    assert ("PATH=" in seen.read_text(), "AWS_" in seen.read_text(), "GOOGLE_" in seen.read_text()) == (
        True,
        False,
        False,
    )


def test_missing_aws_credentials_are_named(operator, aws, start_with):
    start_with(AWS_REGION="eu-south-1")
    error = operator.run(operator.submit())["error"]
    assert ("Signing in" in error, "AWS_PROFILE" in error, aws.requests) == (True, True, [])


def test_a_missing_key_file_is_named(operator, vertex):
    os.remove(os.environ["GOOGLE_APPLICATION_CREDENTIALS"])  # noqa: PTH107
    error = operator.run(operator.submit())["error"]
    assert ("account.txt was not found" in error, "GOOGLE_APPLICATION_CREDENTIALS" in error) == (True, True)


def test_a_refusal_is_quoted_without_the_token_that_was_sent(operator, cloud):
    def refuse(request):
        headers = cloud.last_sent[1]
        return Fail(403, message=f"No access with {headers['x-amz-security-token'] or headers['authorization'][7:]}.")

    cloud.otherwise = refuse
    error = operator.run(operator.submit())["error"]
    assert ("403: No access with [secret]. Check" in error, len(cloud.requests)) == (True, 1)


def test_bedrocks_throttling_is_waited_for_before_and_inside_a_stream(operator, bedrock):
    bedrock.will(*[Fail(429, message="Too many tokens"), say(error="throttlingException")] * 3, READ)
    run = operator.run(operator.submit())
    assert (run["plan"], run["usage"]["calls"]) == (READ, 1)


def test_a_web_search_on_bedrock_fails_with_the_reason_and_doctor_says_so(operator, bedrock, policy):
    policy("max_replans = 0\n[network]\nweb_search = true")
    run = operator.execute(plan(step(1, "search", query="news", source="web")))
    assert ("This provider has none" in run["steps"][0]["error"], bedrock.requests) == (True, [])
    assert "network.web_search" in diagnosis()["web search"].fault


def test_doctor_asks_each_model_for_one_token(cloud):
    cloud.will(say("O", stop_reason="max_tokens"), Fail(404, message="No such model"))
    provider, planner, fast = diagnosis().values()
    assert (provider.fault, planner.fault, planner.detail) == (None, None, "known")
    assert "claude-haiku-5-5 was not found (No such model)" in fast.fault
    assert [request["max_tokens"] for request in cloud.requests] == [1, 1]


def test_a_missing_extra_is_named(operator, cloud, monkeypatch):
    monkeypatch.setattr(service, "find_spec", lambda name: None)
    advice = f"pip install '.[{os.environ['AGENTUI_PROVIDER']}]'"
    assert advice in operator.run(operator.submit())["error"]
    assert advice in diagnosis()["provider"].fault
