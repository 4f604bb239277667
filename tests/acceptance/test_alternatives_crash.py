import threading
from collections import Counter

from tests.support.alternatives import LARGE, POLICY, TASK, WRONG, add_bug, asked_for, dividing_by, planner
from tests.support.helpers import wait_for
from tests.support.messages import KEY
from tests.support.sandbox import require_sandbox


def test_a_crash_in_mid_search_pays_again_for_no_call_whose_reply_was_stored(new_server, messages):
    require_sandbox()
    restarted = threading.Event()
    messages.otherwise = planner(WRONG, dividing_by("(len(numbers) or 1)  # slow"), LARGE, gates={3: restarted})
    server = new_server(ANTHROPIC_API_KEY=KEY, ANTHROPIC_BASE_URL=messages.url, AGENTUI_LEASE_SECONDS=3)
    api = server.start(workers=1).api()
    server.policy.write_text(POLICY)
    add_bug(server.workspace)
    (mood := server.workspace / "src/mood").write_text("slow")
    check = "if grep -q slow src/mood && grep -q slow src/mean.py; then sleep 50; fi; ! grep -q '+ 1' src/mean.py"
    server.environ |= {"AGENTUI_URL": server.url, "AGENTUI_TOKEN": api.token}
    submitting = ("submit", TASK, "--check", check, "--key", "once")
    run = int(server.command(*submitting).stdout)

    def standing():
        items = api.call("GET", f"/runs/{run}/alternatives")["items"]
        return [(each["status"], each["check"]["status"]) for each in items]

    # One has been measured, one is in its check, and one is half written.
    wait_for(lambda: standing() == [("failed", "failed"), ("checking", "running"), ("writing", "pending")])
    wait_for(lambda: 3 in map(asked_for, messages.requests))
    mood.write_text("fast")  # the planner is told each file's size, which stays the same
    server.worker().kill()
    wait_for(lambda: "run.recovered" in api.kinds(run), "another worker")
    restarted.set()
    assert api.until(run, "review")["preview"]["status"] == "ready"
    assert standing() == [("failed", "failed"), *[("passed", "succeeded")] * 3]
    assert Counter(map(asked_for, messages.requests)) == {"look": 1, "found": 1, 1: 1, 2: 1, 3: 2, "mend": 1}
    assert api.kinds(run).count("preview.started") == 8
    assert "  Plan 1: failed. Behind plan 3: it did not pass the check.\n" in server.command(*submitting).stderr
