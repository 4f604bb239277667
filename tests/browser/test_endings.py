"""What a plan leaves out, undoing a removal, and the order of the inbox."""

from playwright.sync_api import expect

from tests.support.browser import barriers, button
from tests.support.helpers import plan, step, wait_for

READ = step(1, "read_file", path="README.md")


def test_what_waits_appears_above_the_task_box_without_moving_it_under_someone_who_types(site, look_at):
    page = look_at("/")
    task = page.get_by_label("What should the agent do?")
    task.fill("Half a")
    top = task.bounding_box()["y"]
    waiting = page.locator(f"#waiting-{site.admin.submit(plan(READ))}")
    expect(waiting).to_be_attached()
    wait_for(lambda: abs(task.bounding_box()["y"] - top) < 2, "the box to be where it was")
    assert waiting.bounding_box()["y"] < top
    page.keyboard.type(" thought")
    expect(task).to_have_value("Half a thought")


def test_a_removed_step_is_put_back_or_listed_as_left_out_and_the_run_ends_partly_done(site, look_at):
    run = site.admin.submit(plan(READ, step(2, "read_file", path=".env") | {"description": "Read the secrets"}))
    page = look_at(f"/runs/{run}")

    def click(scope, name, version):
        button(page.locator(scope), name).click()
        expect(page.locator("#seen")).to_have_value(str(version))
        expect(page.locator("#bar")).to_have_attribute("data-version", str(version))

    click("#step-2", "Remove step", 2)
    click("#removed", "Undo", 3)
    click("#step-2", "Remove step", 4)
    button(page, "List it as left out").click()
    expect(page.get_by_label("one on each line")).to_have_value("Read the secrets")
    assert barriers(page) == []
    click("#left-out", "Save the list", 5)
    expect(page.locator("#bar")).to_contain_text("It leaves out 1 part of the task.")
    page.locator("#approve").click()
    expect(page.locator("#heading")).to_contain_text("Partly done")
    expect(page.locator("#missing")).to_contain_text("Read the secrets")
