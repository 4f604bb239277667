"""What two approvers, and an auditor after them, are told."""

import pytest
from playwright.sync_api import expect

from tests.support.audit import FAILING, UNLISTED, rows_in
from tests.support.browser import barriers, button, live, open_page
from tests.support.helpers import ALL_TOOLS, plan, step, wait_for

TWO_APPROVALS = f"approvals = 2\n{ALL_TOOLS}"


@pytest.fixture(scope="module")
def anns_cookies(site, browser):
    page = open_page(browser, site.user("ann", "operator"))
    yield page.context.storage_state()
    page.context.close()


@pytest.fixture
def as_ann(site, anns_cookies, visit):
    site.policy.write_text(TWO_APPROVALS)
    return lambda path: live(visit(site.url + path, storage_state=anns_cookies))


def approve(page):
    button(page, "Approve version").click()


def test_one_approval_of_a_replan_is_never_shown_as_its_approval(site, as_ann, look_at):
    run = site.admin.start(FAILING)
    ann = as_ann(f"/runs/{run}")
    approve(ann)
    wait_for(lambda: site.admin.run(run)["version"] == 2, "the replan")
    admin = look_at(f"/runs/{run}")
    ann.reload()
    approve(live(ann))
    for part in ("#heading", "#side"):
        expect(admin.locator(part)).to_contain_text("1 of 2 approvals, from ann")
    expect(admin.locator("#heading")).not_to_contain_text("approved by")

    button(admin, "Reject").first.click()
    button(admin, "Reject the plan").click()
    expect(ann.locator("#heading")).to_contain_text("the approval of ann did not count")
    expect(ann.locator("#side")).to_contain_text("approved by admin and ann")
    ann.goto(f"{site.url}/runs")
    expect(ann.locator(f"#row-{run}")).to_contain_text("Version 2: the approval of ann did not count")
    ann.goto(f"{site.url}/audit/replans")
    expect(ann.locator(".replan .badge").first).to_have_text("Not approved")
    with ann.expect_download() as download:
        ann.get_by_role("link", name="Download CSV").click()
    assert [row["approved by"] for row in rows_in(download.value.path().read_bytes())] == [""]


def test_the_second_approver_and_the_auditor_see_an_overrides_reason_and_the_diff(site, as_ann, look_at):
    (site.workspace / "notes.md").write_text("Goodbye")
    run = site.admin.submit(UNLISTED)
    ann, admin = as_ann(f"/runs/{run}"), look_at(f"/runs/{run}")
    button(admin, "Override…").click()
    admin.get_by_label("Reason").fill("Agreed with <b>the owner</b>")
    button(admin, "Override and approve").click()
    expect(ann.locator(".override-reason")).to_contain_text("Reason: Agreed with <b>the owner</b>")
    expect(ann.locator(".override-reason")).to_contain_text("notes.md")
    approve(ann)
    site.admin.until(run, "succeeded")

    admin.goto(f"{site.url}/audit?run={run}&kind=decisions")
    admin.get_by_role("link", name="ann approved version 1 (2 of 2)").click()
    expect(admin.locator("#effect")).to_contain_text("approved by admin and ann")
    expect(admin.locator(".override-reason")).to_contain_text("Agreed with <b>the owner</b>")
    expect(admin.locator("#plan .finding")).to_contain_text("An admin has overridden this.")
    expect(admin.locator("#plan")).to_contain_text("The diff that ann was shown")
    expect(admin.locator("#plan .file-diff .removed")).to_contain_text("Goodbye")
    expect(admin.locator("#plan .file-diff .added")).to_contain_text("Hello")
    assert barriers(admin) == []


def test_a_path_from_an_earlier_step_finds_both_approvals_and_the_confirmation(site, as_ann):
    (site.workspace / "where.txt").write_text("reports/q3.md")
    write = step(2, "write_file", path="${steps.1}", content="Hello")
    run = site.admin.submit(plan(step(1, "read_file", path="where.txt"), write), task="Sửa đường dẫn")
    site.admin.approve(run, 1)
    ann = as_ann(f"/runs/{run}")
    approve(ann)
    site.admin.until(run, "waiting")
    site.admin.decide(run, 2, "confirm")

    ann.goto(f"{site.url}/audit?kind=decisions&file=/reports/q3.md")
    wait_for(lambda: ann.reload() and ann.locator(".sentence").count() == 3, "the index")
    expect(ann.locator(".sentence")).to_contain_text(["admin confirmed", "ann approved", "admin approved"])
    ann.goto(f"{site.url}/runs?q=duong+dan")
    expect(ann.locator("#runs tbody tr")).to_have_id(f"row-{run}")


def test_a_path_that_is_allowed_is_no_longer_listed_as_blocked(site, as_ann, look_at):
    run = site.admin.submit(plan(step(1, "write_file", path="drafts/a.md", content="Hello")))
    inbox, runs = as_ann("/").locator(f"#waiting-{run}"), look_at("/runs").locator(f"#row-{run}")
    for row in (inbox, runs):
        expect(row).to_contain_text("1 blocked")
    site.policy.write_text(f'{TWO_APPROVALS}[paths]\nwrite = ["drafts/"]\n')
    for row in (inbox, runs):
        expect(row).to_contain_text("Review the plan")
