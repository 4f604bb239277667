import secrets

from playwright.sync_api import expect

from tests.support.browser import live
from tests.support.helpers import plan, step, wait_for
from tests.support.sandbox import processes_with, require_sandbox

SECRET = "a-webhook-secret-0123456789"


def test_output_streams_masked_and_neither_a_killed_worker_nor_a_cancel_leaves_anything(new_server, visit, tmp_path):
    require_sandbox()
    server = new_server(TMPDIR=str(tmp_path), AGENTUI_WEBHOOK_SECRET=SECRET, AGENTUI_LEASE_SECONDS="3").start()
    (server.workspace / "notes.txt").write_text(f"<b>key</b> {SECRET}\n")
    word, api, page = f"100.{secrets.randbelow(10**12)}", server.api(), visit(server.admin_link)
    steps = plan(step(1, "run_command", command=f"cat notes.txt; sleep {word}"))
    run = api.call("POST", "/runs", {"task": "Wait", "plan": steps, "preview": True})["id"]
    page.goto(f"{server.url}/runs/{run}")
    expect(live(page).locator("#step-1 .stream")).to_contain_text("<b>key</b> [secret]")

    def copies():
        return set(tmp_path.glob("agentui-sandbox-*"))

    first_processes, [first_copy] = set(processes_with(word)), copies()
    server.worker().kill()
    wait_for(lambda: not first_copy.exists() and first_processes.isdisjoint(processes_with(word)), "the clean-up")
    wait_for(lambda: copies() and processes_with(word), "the command to run again")
    api.call("POST", f"/runs/{run}/cancel", {})
    api.until(run, "cancelled")
    wait_for(lambda: not copies() and not processes_with(word), "the clean-up", seconds=20)
