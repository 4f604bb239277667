from tests.support.helpers import plan, step
from tests.support.messages import KEY


def test_a_task_is_planned_and_run_by_real_workers(new_server, messages):
    messages.will(plan(step(1, "read_file", path="src/config.py"), step(2, "synthesize", 1)), "The answer.")
    api = new_server(ANTHROPIC_API_KEY=KEY, ANTHROPIC_BASE_URL=messages.url).start().api()
    run = api.submit()
    api.until(run, "review")
    api.call("POST", f"/runs/{run}/approve", {"version": 1})
    assert api.until(run, "succeeded")["result"] == "The answer."
