import pytest
from playwright.sync_api import expect

from tests.support.audit import FAILING, READ, WRITE, rows_in
from tests.support.browser import barriers, button, live
from tests.support.helpers import plan, step, wait_for


@pytest.fixture(scope="module")
def history(site):
    """Returns the run that wrote a file."""
    site.user("operator", "operator")
    operator = site.api("operator")
    written = site.admin.submit(WRITE, task="Sum up the third quarter")
    operator.call("POST", f"/runs/{written}/approve", {"version": 1, "comment": "Checked with finance"})
    operator.until(written, "waiting")
    site.admin.decide(written, 2, "confirm")
    operator.until(written, "succeeded")
    operator.submit(plan(step(1, "read_file", path=".env")))
    failing = operator.start(FAILING)
    wait_for(lambda: operator.run(failing)["replans"], "a replan")
    return written


def link(page, name):
    return page.get_by_role("link", name=name, exact=True)


def test_an_auditor_finds_who_allowed_a_write_and_what_they_saw(site, history, visit):
    page = visit(site.user("auditor", "auditor"))
    link(page, "Audit").click()
    page.get_by_label("File or folder").fill("summary.md")
    page.get_by_label("Kind of event", exact=True).select_option("Decisions")
    button(page, "Search").click()
    expect(page).to_have_url(f"{site.url}/audit?file=summary.md&kind=decisions")
    wait_for(lambda: page.reload() and page.locator(".sentence").count() == 2, "the index")
    with page.expect_download() as download:
        link(page, "Download CSV").click()
    assert [row["actor"] for row in rows_in(download.value.path().read_bytes())] == ["admin", "operator"]

    link(page, "admin confirmed step 2").click()
    expect(page.locator("#call .file-diff")).to_contain_text("MAX_RETRIES = 3")
    link(page.locator("#allowed"), "operator approved version 1").click()
    expect(page.locator("#plan")).to_contain_text("reports/q3/summary.md")
    page.get_by_text("The policy at the time").click()
    expect(page.locator("details pre")).to_contain_text('allow = ["*"]')
    link(page, "Sum up the third quarter").click()
    expect(page).to_have_url(f"{site.url}/runs/{history}")

    link(page, "Audit").click()
    link(page, "Overview").click()
    expect(page.locator("#rules")).to_contain_text("paths.deny .env*")
    link(page, "1 in this period").click()
    expect(page.locator(".replan")).to_contain_text("Replanned because step 1 did not give what was expected")


def test_a_filtered_run_list_is_live(site, look_at):
    page = look_at("/runs")
    page.get_by_label("Text").fill("a rather long search about giraffes")
    page.keyboard.press("Enter")
    expect(page.locator("#runs")).to_contain_text("No runs match")
    live(page)
    site.admin.submit(READ, task="A rather long search about zebras")
    run = site.admin.submit(READ, task="A rather long search about giraffes")
    expect(page.locator("#runs tbody tr")).to_have_id(f"row-{run}")


@pytest.mark.parametrize(("scheme", "width"), [("light", 1360), ("dark", 390)])
def test_the_pages_are_accessible_and_fit_the_screen(scheme, width, site, history, look_at):
    page = look_at("/runs", color_scheme=scheme, viewport={"width": width, "height": 900})
    for path in [
        *("/", "/runs", "/runs/new", "/tools", "/account", "/policy/history"),
        "/audit?kind=decisions",
        "/audit/replans",
        "/audit/overview",
        f"/audit/events/run-{history}/3",
    ]:
        page.goto(site.url + path)
        assert page.evaluate("document.documentElement.scrollWidth") <= width, path
        page.evaluate("document.querySelectorAll('details').forEach((each) => { each.open = true; })")
        assert barriers(page) == [], path
        assert page.evaluate("document.documentElement.scrollWidth") <= width, path
