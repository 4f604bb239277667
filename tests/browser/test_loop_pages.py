import re

from playwright.sync_api import expect

from tests.support.browser import barriers, button, live
from tests.support.helpers import ROOT
from tests.support.previews import tree

KINDS = {"pdf": "documents", "jpg": "photos", "csv": "tables"}


def test_a_folder_of_30_mixed_files_is_tidied_with_one_approval_and_then_reverted(site, look_at):
    """With the policy and the plan of the manual's example."""
    example = (ROOT / "docs/how-to.md").read_text().partition("## Tidy a folder")[2]
    policy, steps = (re.search(rf"```{kind}\n(.*?)```", example, re.DOTALL)[1] for kind in ("toml", "yaml"))
    site.policy.write_text(policy)
    folder = site.workspace / "downloads"
    folder.mkdir()
    names = [
        f"Scan {number} (é).{kind}" for kind, count in zip(KINDS, (13, 11, 6), strict=True) for number in range(count)
    ]
    for name in names:
        (folder / name).write_bytes(name.encode() + b"\0\xff" * name.endswith("jpg"))
    before = tree(folder)

    run = site.admin.call("POST", "/runs", {"task": "Tidy downloads", "plan": steps, "preview": True})["id"]
    site.admin.until(run, "review")
    page = look_at(f"/runs/{run}")
    expect(page.locator("#files .file")).to_have_count(30)
    expect(page.locator("#step-4")).to_contain_text("13 of 13 worked")
    assert (tree(folder), barriers(page)) == (before, [])
    button(page, "Approve and apply").click()
    expect(page.locator("#heading")).to_have_attribute("data-status", "succeeded")
    moved = {f"{KINDS[name[-3:]]}/{name}": before[name] for name in names}
    assert tree(folder) == moved | dict.fromkeys(KINDS.values())
    assert [kind for kind in site.admin.kinds(run) if kind in ("plan.approved", "step.waiting")] == ["plan.approved"]

    page = look_at(f"/runs/{run}/files")
    with page.expect_navigation():
        button(page, "Revert…").click()
    expect(live(page).locator("#files .file")).to_have_count(30)
    page.locator("#approve").click()
    expect(page.locator("#heading")).to_have_attribute("data-status", "succeeded")
    assert tree(folder) == before
