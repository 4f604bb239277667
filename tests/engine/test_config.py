import pytest

from agentui.config import ConfigError, read_config


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("REDIS_URL", "127.0.0.1:6379"),
        ("REDIS_URL", "redis://:hush@127.0.0.1:port"),
        ("AGENTUI_URL", "agentui.example.com"),
        ("AGENTUI_URL", "https://example.com/agentui"),
        ("AGENTUI_URL", "https://me:hush@example.com"),
        ("AGENTUI_PROXIES", "*"),
        ("AGENTUI_LOG_FORMAT", "xml"),
    ],
)
def test_a_bad_setting_is_named_without_its_password(name, value):
    with pytest.raises(ConfigError, match=name) as refusal:
        read_config({name: value})
    assert "hush" not in str(refusal.value)


@pytest.mark.parametrize(
    ("given", "origin"),
    [("https://Example.com:443/", "https://example.com"), ("http://[::1]:8080", "http://[::1]:8080")],
)
def test_the_address_is_kept_as_a_browser_would_send_it(given, origin):
    assert read_config({"AGENTUI_URL": given}).url == origin
