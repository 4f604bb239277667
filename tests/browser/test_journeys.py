import threading

from playwright.sync_api import expect

from tests.support.browser import button, live
from tests.support.helpers import plan, step
from tests.support.messages import KEY, as_model_writes, say

PLAN = plan(
    step(1, "read_file", path="src/config.py") | {"description": "Find the endpoint"},
    step(2, "read_file", path=".env.local") | {"description": "Read the local settings"},
    step(3, "synthesize", 1, 2),
    step(4, "write_file", path="reports/endpoint.md", content="${steps.3}"),
)


def fix_the_path(page, path):
    field = page.locator("#step-2 [data-field='args.path']")
    expect(field).to_contain_text("The policy denies .env* (paths.deny)")
    expect(field.get_by_role("textbox")).to_have_value(".env.local")
    expect(page.locator("#approve")).to_be_disabled()
    expect(page.locator("#verdict")).to_contain_text("Fix step 2 before approving.")
    field.get_by_role("textbox").fill(path)
    button(page.locator("#step-2"), "Save").click()
    expect(page.locator("#heading")).to_contain_text("version 2")
    expect(page.locator(".finding.deny")).to_have_count(0)


def test_a_models_blocked_plan_is_fixed_approved_and_watched(new_server, messages, visit):
    planned, answered = threading.Event(), threading.Event()
    head, tail = as_model_writes(PLAN).split('"Read the local')
    messages.will(say(head, planned, '"Read the local' + tail), say("It is set in ", answered, "**config.py**."))
    server = new_server(ANTHROPIC_API_KEY=KEY, ANTHROPIC_BASE_URL=messages.url).start()
    page = visit(server.user("olive", "operator"))

    page.get_by_label("What should the agent do?").fill("Explain the endpoint and save a report")
    page.get_by_label("Preview it").uncheck()
    button(page, "Submit the task").click()
    expect(page.locator(".steps-so-far")).to_have_text("Find the endpoint")
    page.evaluate("window.neverReloaded = true")
    planned.set()
    fix_the_path(page, "src/llm.py")
    assert len(messages.requests) == 1

    page.locator("#approve").click()
    expect(page.locator("#step-2")).to_have_attribute("data-status", "succeeded")
    expect(page.locator("#step-3 .stream")).to_have_text("It is set in")
    answered.set()
    expect(page.locator("#step-4 .question .added")).to_have_text("It is set in **config.py**.no final newline")
    expect(page.locator("#tokens")).to_have_text("2,400 of 2,000,000")
    expect(page.locator("#spent")).to_have_text("$0.0042 of $5.00")
    report = server.workspace / "reports/endpoint.md"
    assert not report.exists()

    button(page, "Confirm step 4").click()
    expect(page.locator("#heading")).to_contain_text("Succeeded")
    expect(page.locator("#answer strong")).to_have_text("config.py")
    assert page.evaluate("window.neverReloaded")
    assert report.read_text() == "It is set in **config.py**."

    page.get_by_role("link", name="Record").click()
    for text in ("Verified", "olive saved version 2: changed step 2's path from .env.local to src/llm.py"):
        expect(page.locator("#record")).to_contain_text(text)
    page.get_by_text("olive confirmed step 4").click()
    expect(page.locator("details[open] .data")).to_contain_text("reports/endpoint.md")


def test_the_same_journey_works_offline_from_an_example_with_a_preview(new_server, visit):
    server = new_server().start()
    page = visit(server.admin_link)
    expect(page.locator(".task-box")).to_contain_text("Offline planner")
    button(page, "Blocked by the policy").click()
    expect(page.locator("#story")).to_contain_text("Planned by the offline planner")
    fix_the_path(page, "src/llm.py")
    expect(page.locator("#step-2 .description")).to_have_text("Read src/llm.py")
    expect(page.locator("#files")).to_contain_text('ENDPOINT = os.environ.get("MODEL_ENDPOINT"')
    button(page, "Approve and apply").click()
    expect(page.locator("#heading")).to_contain_text("Succeeded")
    page.get_by_role("link", name="Result", exact=True).click()
    expect(page.locator("#answer")).to_contain_text("Extracted without a model")
    [report] = (server.workspace / "reports").iterdir()
    expect(page.locator("#accounts")).to_contain_text(f"reports/{report.name}")
    assert "sample-value-not-a-real-token" not in report.read_text()


def test_an_old_tab_approves_after_everything_was_restarted(new_server, visit):
    server = new_server().start()
    run = server.api().submit(plan(step(1, "read_file", path="README.md")))
    page = visit(server.admin_link)
    page.goto(f"{server.url}/runs/{run}")
    live(page).locator("#approval-comment").fill("Seen before the restart")
    server.stop()
    expect(page.locator("#connection")).to_contain_text("Connection lost")
    page.locator("#approve").click()
    expect(page.locator("#notice")).to_contain_text("The server cannot be reached")
    server.start()
    live(page).locator("#approve").click()
    expect(page.locator("#heading")).to_contain_text("Succeeded")
    assert [e["data"]["comment"] for e in server.api().events(run) if e["kind"] == "plan.approved"] == [
        "Seen before the restart"
    ]
    page.faults[:] = [fault for fault in page.faults if not any(w in fault for w in ("REFUSED", "fetch", "ws:error"))]
