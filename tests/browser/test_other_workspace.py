"""A real server is started again with another workspace, and then with the first one."""

from playwright.sync_api import expect

from tests.support.browser import button, live
from tests.support.helpers import plan, step, wait_for

WAITS = "Waits for its workspace"


def writing(name):
    return step(2, "write_file", path=f"reports/{name}.md", content="New text\n")


def test_runs_wait_while_the_server_has_another_workspace_and_go_on_when_it_is_back(new_server, visit, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    for folder in (first, second):
        (folder / "reports").mkdir(parents=True)
        (folder / "reports/reviewed.md").write_text(f"Text of the {folder.name} folder\n")
    server = new_server().start("--workspace", str(first), "--only", "web")
    page = visit(server.admin_link)
    api = server.api()  # this runs `token`, which does not know the flag
    reviewed, rejected = api.submit(plan(writing("reviewed"))), api.submit(plan(writing("rejected")))
    approved, unplanned = api.start(plan(writing("approved"))), api.submit(task="Describe the layout of this project")
    assert api.run(reviewed)["workspace"] == str(first)
    page.goto("about:blank")
    server.stop()

    server.start("--workspace", str(second))
    assert f"with the workspace {first} again: 4." in server.log
    api.until(api.start(plan(writing("newer"))), "succeeded")
    wait_for(lambda: not server.rows("SELECT 1 FROM runs_job"), "the waiting runs' jobs to be taken")
    assert (api.statuses(approved), api.kinds(unplanned)) == (["pending"], ["run.submitted"])
    page.goto(server.url)
    expect(page.locator("#waiting").get_by_text(WAITS)).to_have_count(4)
    page.goto(f"{server.url}/runs/{rejected}")
    button(live(page).locator("#bar"), "Reject").click()
    button(page.get_by_role("dialog"), "Reject").click()
    expect(page.locator("#heading")).to_contain_text("Rejected")
    page.goto(f"{server.url}/runs/{reviewed}")
    expect(page.locator("#other-workspace")).to_contain_text(f"{first}, but the server now works in {second}")
    expect(page.locator("#workspace")).to_have_text(str(first))
    expect(page.locator("#approve")).to_have_count(0)
    expect(page.locator("body")).not_to_contain_text("Text of the")
    server.stop()

    server.start("--workspace", str(first))
    api.until(approved, "succeeded")
    api.until(unplanned, "review")
    expect(page.locator("#step-2")).to_contain_text("Text of the first folder")  # the open page follows
    page.faults.clear()  # it could not reach the server while that was stopped
    button(page, "Approve version 1").click()
    api.until(reviewed, "succeeded")
    assert sorted(path.name for path in first.glob("reports/*")) == ["approved.md", "reviewed.md"]
    assert sorted(path.name for path in second.glob("reports/*")) == ["newer.md", "reviewed.md"]
    assert (second / "reports/reviewed.md").read_text() == "Text of the second folder\n"
