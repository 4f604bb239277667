"""A task that was typed and not sent is kept apart from one that is copied from an earlier run."""

from playwright.sync_api import expect

from tests.support.audit import READ
from tests.support.browser import button


def test_starting_from_an_earlier_run_keeps_the_task_that_was_being_typed(site, look_at):
    earlier = site.admin.submit(READ, "The earlier task")
    page = look_at("/runs/new")
    task = page.get_by_label("What should the agent do?")
    task.fill("Half a thought")
    page.get_by_role("link", name="Runs").click()
    page.goto(f"{site.url}/runs/new?from={earlier}")
    expect(task).to_have_value("The earlier task")

    task.fill("The earlier task, changed")
    with page.expect_event("load"):
        page.evaluate("agentui.reload()")
    expect(task).to_have_value("The earlier task, changed")
    page.get_by_text("Bring your own plan").click()
    page.get_by_label("Paste JSON").fill("{")
    button(page, "Submit the task").click()
    expect(page.locator(".task-box [role=alert]")).to_be_visible()

    page.get_by_role("link", name="Inbox").click()
    expect(task).to_have_value("Half a thought")
