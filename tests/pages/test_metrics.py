from dataclasses import replace

import pytest
from prometheus_client.parser import text_string_to_metric_families

from agentui.config import ConfigError, read_config
from runs.actions.pausing import pause_all
from runs.audit.ledger import SYSTEM
from runs.masking import mask
from tests.support.audit import READ

TOKEN = "0123456789abcdef-for-prometheus"


@pytest.fixture
def scrape(home, settings, client):
    settings.AGENTUI = replace(settings.AGENTUI, metrics_token=TOKEN)
    return lambda token=TOKEN: client.get("/metrics", headers={"Authorization": f"Bearer {token}"})


def test_without_a_token_there_are_no_metrics(admin):
    assert admin.pages.get("/metrics", headers={"Authorization": "Bearer "}).status_code == 404


def test_only_its_own_token_opens_it(scrape, admin):
    assert [scrape(token).status_code for token in (TOKEN, "", TOKEN[:-1], "é", admin.token)] == [200, *[401] * 4]
    assert admin.pages.get("/metrics").status_code == 401
    assert mask(f"a {TOKEN}") == "a [secret]"


def test_a_short_token_is_refused():
    with pytest.raises(ConfigError, match="at least 16 characters"):
        read_config({"AGENTUI_METRICS_TOKEN": "secret"})


def test_the_figures_are_those_of_the_runs_and_hold_no_text(claude, scrape, operator):
    claude.will(READ)
    usage = operator.run(operator.submit(task="Find the zebra"))["usage"]
    operator.execute(READ)
    operator.start(READ)
    pause_all(SYSTEM, "A giraffe")
    text = scrape().text
    samples = (sample for family in text_string_to_metric_families(text) for sample in family.samples)
    found = {" ".join([each.name.removeprefix("agentui_"), *each.labels.values()]): each.value for each in samples}
    assert [found[f"runs default {status}"] for status in ("review", "succeeded", "running", "failed")] == [1, 1, 1, 0]
    assert found["oldest_run_seconds default review"] > found["oldest_run_seconds default running"] > 0
    assert (found["paused"], found["jobs_queued execution"], found["worker_up reaper"]) == (1, 1, 0)
    assert found["model_tokens_total output default"] == usage["output_tokens"] > 0
    assert found["model_cost_usd_total default"] == found["daily_spent_usd"] == pytest.approx(usage["cost_usd"])
    assert [word for word in ("zebra", "giraffe", "operator", "config.py") if word in text] == []
