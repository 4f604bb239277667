"""The one test that reaches the real API. It costs a few cents, and runs only with REAL_CLAUDE_KEY set."""

import os

import pytest

KEY = os.environ.get("REAL_CLAUDE_KEY")


@pytest.mark.skipif(not KEY, reason="set REAL_CLAUDE_KEY to an API key to plan and run with the real Claude")
def test_real_claude_plans_and_runs_a_task(new_server):
    api = new_server(ANTHROPIC_API_KEY=KEY).start().api()
    run = api.submit(task="Read src/llm.py and src/config.py, and say which setting limits retries. Change no file.")
    planned = api.until(run, "review")
    assert [finding for finding in planned["findings"] if finding["effect"] in ("deny", "override")] == []
    api.approve(run, planned["version"])
    done = api.until(run, "succeeded")
    assert "MAX_RETRIES" in str(done["result"])
    assert done["usage"]["cost_usd"] > 0
