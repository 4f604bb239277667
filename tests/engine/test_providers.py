"""Which provider, models, time limit and prices the settings lead to."""

import pytest

from agentui.config import ConfigError, read_config
from runs.engine.llm.model import Usage
from runs.engine.llm.prices import Prices

URL = {"ANTHROPIC_BASE_URL": "http://127.0.0.1:8080"}
LOCAL = URL | {"AGENTUI_MODEL": "llama3.1"}
BEDROCK = {"AGENTUI_PROVIDER": "Bedrock", "AWS_DEFAULT_REGION": "eu-west-1"}
VERTEX = {"AGENTUI_PROVIDER": "vertex", "CLOUD_ML_REGION": "global", "ANTHROPIC_VERTEX_PROJECT_ID": "demo"}
OWN_PROFILE = "arn:aws:bedrock:eu-west-1:000000000000:application-inference-profile/a1b2c3"


@pytest.mark.parametrize("environ", [{}, URL, {"AGENTUI_MODEL": "llama3.1"}, {"AWS_REGION": "eu-west-1"}])
def test_what_other_programs_leave_in_the_environment_turns_no_model_on(environ):
    assert read_config(environ).service is None


@pytest.mark.parametrize(
    ("environ", "provider", "fast", "timeout"),
    [
        ({"ANTHROPIC_API_KEY": "k"}, "anthropic", "claude-haiku-5-5", 120),
        (LOCAL, "local", "llama3.1", 3_600),
        (LOCAL | {"AGENTUI_FAST_MODEL": "tiny", "AGENTUI_MODEL_TIMEOUT_SECONDS": "9000"}, "local", "tiny", 9_000),
        (LOCAL | {"ANTHROPIC_AUTH_TOKEN": "ollama"}, "anthropic", "claude-haiku-5-5", 3_600),
        (BEDROCK, "bedrock", "global.anthropic.claude-haiku-5-5", 120),
        (BEDROCK | {"AGENTUI_MODEL": "eu.anthropic.claude-opus-5-6"}, "bedrock", "eu.anthropic.claude-haiku-5-5", 120),
        (BEDROCK | {"AGENTUI_MODEL": OWN_PROFILE}, "bedrock", OWN_PROFILE, 120),
        (VERTEX, "vertex", "claude-haiku-5-5", 120),
    ],
)
def test_defaults_follow_the_provider(environ, provider, fast, timeout):
    config = read_config(environ)
    assert (config.service.provider, config.fast_model, config.service.timeout) == (provider, fast, timeout)


@pytest.mark.parametrize(
    ("environ", "named"),
    [
        ({"AGENTUI_PROVIDER": "ollama"}, "one of anthropic, bedrock, vertex, local"),
        ({"AGENTUI_PROVIDER": "local"} | URL, "needs AGENTUI_MODEL"),
        ({"AGENTUI_PROVIDER": "local", "AGENTUI_MODEL": "m"}, "needs ANTHROPIC_BASE_URL"),
        ({"AGENTUI_PROVIDER": "bedrock"}, "needs AWS_REGION"),
        (BEDROCK | {"AWS_REGION": "Europe (Ireland)"}, "AWS_REGION must be a region's code"),
        (BEDROCK | {"ANTHROPIC_BEDROCK_BASE_URL": "gateway"}, "ANTHROPIC_BEDROCK_BASE_URL must begin"),
        (VERTEX | {"CLOUD_ML_REGION": ""}, "needs CLOUD_ML_REGION"),
        (VERTEX | {"ANTHROPIC_VERTEX_PROJECT_ID": " "}, "needs ANTHROPIC_VERTEX_PROJECT_ID"),
        (LOCAL | {"AGENTUI_MODEL_TIMEOUT_SECONDS": "10m"}, "AGENTUI_MODEL_TIMEOUT_SECONDS must be"),
    ],
)
def test_a_missing_or_wrong_setting_is_named(environ, named):
    with pytest.raises(ConfigError, match=named):
        read_config(environ)


@pytest.mark.parametrize(
    ("model", "options", "cost"),
    [
        ("global.anthropic.claude-haiku-4-5-20251001-v1:0", {}, 5_000),
        ("us.anthropic.claude-haiku-4-5-20251001-v1:0", {}, 5_500),
        ("anthropic.claude-opus-4-6-v1", {}, 27_500),
        ("arn:aws:bedrock:eu-west-1:000000000000:inference-profile/eu.anthropic.claude-sonnet-5-6", {}, 11_000),
        ("us-gov.anthropic.claude-sonnet-5-6", {}, None),
        (OWN_PROFILE, {}, None),
        ("claude-haiku-4-5@20251001", {}, 5_000),
        ("claude-haiku-4-5@20251001", {"is_regional": True}, 5_500),
        ("llama3.1", {"local": ["llama3.1"]}, 0),
        ("claude-sonnet-5-6", {"local": ["claude-sonnet-5-6"]}, 10_000),
        ("team/Claude-latest", {"local": ["team/Claude-latest"]}, None),
    ],
)
def test_the_price_of_a_thousand_output_tokens(model, options, cost):
    assert Prices(**options).cost(model, Usage(output_tokens=1_000)) == cost


@pytest.mark.parametrize("model", ["eu.anthropic.claude-sonnet-5-6", "claude-sonnet-5-6"])
def test_an_installations_own_price_gets_no_surcharge(tmp_path, model):
    (tmp_path / "prices.toml").write_text(f'["{model}"]\ninput = 1\noutput = 7\ncache_read = 0')
    assert Prices(tmp_path / "prices.toml", is_regional=True).cost(model, Usage(output_tokens=1_000)) == 7_000
