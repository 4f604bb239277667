"""A run's plan is saved with an input, started from its form, and put on a schedule."""

from playwright.sync_api import expect

from tests.support.browser import barriers, button
from tests.support.helpers import plan, step


def test_a_plan_is_saved_started_and_scheduled(site, look_at):
    run = site.admin.start(plan(step(1, "write_file", path="reports/spring.md", content="About spring")))
    page = look_at(f"/runs/{run}", timezone_id="Europe/Berlin")

    page.get_by_role("link", name="Save plan").click()
    page.get_by_label("Name", exact=True).fill("Seasons")
    page.get_by_label("Value in the plan").first.fill("spring")
    page.get_by_label("Label of its field").first.fill("Season")
    button(page, "Save").click()
    page.get_by_label("Season").fill("autumn")
    assert barriers(page) == []
    button(page, "Start").click()
    expect(page.locator("#preview")).to_have_attribute("data-state", "ready")
    page.locator("#approve").click()
    expect(page.locator("#heading")).to_contain_text("Succeeded")
    assert (site.workspace / "reports/autumn.md").read_text() == "About autumn"

    page.get_by_role("link", name="saved plan").click()
    page.get_by_role("link", name="Add a schedule").click()
    expect(page.locator("#meaning")).to_contain_text("At 09:00 on Monday in Europe/Berlin")
    page.get_by_label("Cron line").fill("30 7 * * FRI")
    expect(page.locator("#meaning")).to_contain_text("At 07:30 on Friday")
    button(page, "Save").click()
    expect(page.locator("#cover")).to_contain_text("Each run waits for a person")
    expect(page.locator(".next-times li", has_text="07:30 CE")).to_have_count(5)
