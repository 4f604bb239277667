"""Getting a run on with one click: allowing what it needs, and confirming all that waits."""

from playwright.sync_api import expect

from tests.engine.helpers import put
from tests.support.browser import barriers, button
from tests.support.helpers import plan, step


def test_an_admin_allows_the_folder_of_a_previews_files_and_applies_it(site, look_at):
    put(site.workspace, {f"app/{name}.py": "colour = 1\n" for name in "abc"})
    rename = plan(step(1, "replace_in_files", old="colour", new="color", glob="app/**"))
    run = site.admin.call("POST", "/runs", {"task": "Rename", "plan": rename, "preview": True})["id"]
    page = look_at(f"/runs/{run}")
    expect(page.locator("#unlisted")).to_contain_text('write = ["reports/**", "/app/**"]')
    expect(page.locator("#approve")).to_be_disabled()
    assert barriers(page) == []

    button(page, "Let plans change app/").click()
    expect(page.locator(".allowing")).to_have_count(0)
    assert 'write = ["reports/**", "/app/**"]' in site.policy.read_text()
    page.locator("#approve").click()
    expect(page.locator("#heading")).to_contain_text("Succeeded")
    assert (site.workspace / "app/c.py").read_text() == "color = 1\n"


def test_waiting_steps_are_confirmed_from_one_diff(site, look_at):
    put(site.workspace, {"note.txt": "Ship on Friday\n"})
    writes = (step(n, "write_file", 1, path=f"reports/{n}.md", content="${steps.1}") for n in (2, 3, 4))
    run = site.admin.start(plan(step(1, "read_file", path="note.txt"), *writes))
    page = look_at(f"/runs/{run}", viewport={"width": 390, "height": 800})
    page.get_by_role("link", name="See all 3 together").click()
    expect(page.locator(".file-diff .added")).to_have_text(["Ship on Friday"] * 3)
    assert (barriers(page), page.evaluate("document.documentElement.scrollWidth")) == ([], 390)

    page.get_by_label("Comment").fill("All three are right")
    page.keyboard.press("Enter")
    assert "step.confirmed" not in site.admin.kinds(run)
    button(page, "Confirm steps").click()
    expect(page.locator("#heading")).to_contain_text("Succeeded")
    assert site.admin.last(run, "step.confirmed")["comment"] == "All three are right"
    assert [(site.workspace / f"reports/{n}.md").read_text() for n in (2, 3, 4)] == ["Ship on Friday\n"] * 3
