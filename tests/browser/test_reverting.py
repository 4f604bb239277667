from playwright.sync_api import expect

from tests.support.browser import barriers, button, live
from tests.support.helpers import plan, step


def test_a_file_that_has_changed_since_is_left_out_with_one_click(site, look_at):
    reports = site.workspace / "reports"
    writes = [step(n, "write_file", path=f"reports/{n}.md", content=f"Report {n}\n") for n in (1, 2, 3)]
    run = site.admin.start(plan(*writes))
    site.admin.until(run, "succeeded")
    (reports / "2.md").write_text("Mine\n")

    page = look_at(f"/runs/{run}/files")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download as a patch").click()
    assert b"+Report 3\n" in download.value.path().read_bytes()
    with page.expect_navigation():
        button(page, "Revert…").click()
    expect(live(page).locator("#revert")).to_contain_text("reports/2.md has been changed since the run")
    expect(page.locator("#files .file")).to_have_count(2)
    expect(page.locator("#approve")).to_be_disabled()
    assert barriers(page) == []
    button(page, "Leave out reports/2.md").click()
    expect(page.locator("#revert")).to_contain_text("Left out of this revert")
    page.locator("#approve").click()
    expect(page.locator("#heading")).to_have_attribute("data-status", "succeeded")
    assert {path.name: path.read_text() for path in reports.iterdir()} == {"2.md": "Mine\n"}
