"""Long diffs, and what is said above them."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import barriers, button, live
from tests.support.diffs import diff_lines
from tests.support.helpers import plan, step

LONG = [f"line {number}" for number in range(1, 2_101)]


@pytest.fixture
def long_file(site):
    (site.workspace / "reports").mkdir(exist_ok=True)
    (site.workspace / "reports/long.txt").write_text("\n".join(LONG) + "\n")
    return "reports/long.txt"


def test_two_changes_in_a_long_file_are_both_shown_with_their_numbers(site, look_at, long_file):
    content = "\n".join([*LONG[:2], "line three", *LONG[3:2090], "line late", *LONG[2091:]]) + "\n"
    page = look_at(f"/runs/{site.admin.submit(plan(step(1, 'write_file', path=long_file, content=content)))}")
    diff = page.locator("#step-1 .file-diff")
    expect(diff.locator("figcaption")).to_contain_text("+2 −2")
    expect(diff.locator(".added")).to_have_text(["line three", "line late"])
    expect(diff.locator(".added mark")).to_have_text(["three", "late"])
    assert diff.locator(".added").last.evaluate("row => getComputedStyle(row, '::after').content") == '"2091"'
    expect(diff.locator(".gap")).to_have_text("2,081 unchanged lines")


def test_an_unseen_edit_of_a_long_argument_is_shown_as_its_changed_lines(site, look_at, bea, long_file):
    def writing(lines):
        return plan(step(1, "write_file", path=long_file, content="\n".join(lines) + "\n"))

    run = site.admin.submit(writing([*LONG, "one more"]))
    page = look_at(f"/runs/{run}")
    edited = writing([*LONG[:999], "line slipped in", *LONG[1000:], "one more"])
    bea.call("PUT", f"/runs/{run}/plan", {"version": 1, "plan": edited})
    button(page, "See what changed").click()
    expect(page.locator("#notice .removed")).to_have_text(["line 1000"])
    expect(page.locator("#notice .added")).to_have_text(["line slipped in"])
    expect(button(page, "I have seen version 2")).to_be_in_viewport()
    expect(page.locator("#story")).to_contain_text("bea saved version 2: changed step 1's content.")


def test_a_long_argument_does_not_push_an_approvals_diff_out_of_sight(site, look_at, long_file):
    content = "\n".join(["line one", *LONG[1:]]) + "\n"
    run = site.admin.start(plan(step(1, "write_file", path=long_file, content=content)))
    site.admin.until(run, "succeeded")
    [approval] = [event for event in site.admin.events(run) if event["kind"] == "plan.approved"]
    page = look_at(f"/audit/events/run-{run}/{approval['seq']}")
    expect(page.locator("#plan .added")).to_be_in_viewport()
    assert barriers(page) == []


def whole_diff(page):
    """Follows the link, and then the pages, as far as they go."""
    with page.expect_navigation():
        page.get_by_role("link", name="See the whole diff").click()
    lines = diff_lines(live(page).content())
    while (later := page.get_by_role("link", name="Later lines")).count():
        with page.expect_navigation():
            later.click()
        lines += diff_lines(page.content())
    return lines


@pytest.mark.parametrize("is_confirmed", [False, True], ids=["under review", "at a confirmation"])
def test_every_line_of_a_long_diff_can_be_reached_before_and_after_the_run(site, look_at, long_file, is_confirmed):
    reply = "```\nline zero\n# the rest is unchanged\n```\n"
    expected = [f"-{line}" for line in LONG] + [f"+{line}" for line in reply.splitlines()]
    (site.workspace / "reply.txt").write_text(reply)
    content = "${steps.1}" if is_confirmed else reply
    run = site.admin.submit(
        plan(step(1, "read_file", path="reply.txt"), step(2, "write_file", 1, path=long_file, content=content))
    )
    page = look_at(f"/runs/{run}")
    if is_confirmed:
        page.locator("#approve").click()
    diff = page.locator("#step-2 .file-diff")
    expect(diff).to_contain_text("The new text has a code fence")
    expect(diff).to_contain_text("Most of the file would be lost: 2,100 lines would become 4 lines")
    diff.get_by_text("400 more lines").click()
    expect(diff.get_by_text("line 500", exact=True)).to_be_visible()
    assert whole_diff(page) == expected

    page = look_at(f"/runs/{run}")
    (button(page, "Confirm step 2") if is_confirmed else page.locator("#approve")).click()
    site.admin.until(run, "succeeded")
    page = look_at(f"/runs/{run}")
    page.locator("#step-2 > details > summary").click()
    assert whole_diff(page) == expected

    kind = "step.confirmed" if is_confirmed else "plan.approved"
    [event] = [event for event in site.admin.events(run) if event["kind"] == kind]
    assert whole_diff(look_at(f"/audit/events/run-{run}/{event['seq']}")) == expected
