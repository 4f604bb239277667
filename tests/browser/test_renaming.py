"""A rename from the task to its revert, on real processes: with a model that looks and mends, and with no key."""

import re
import shutil
import subprocess
import threading

from playwright.sync_api import expect

from tests.support.browser import button, live
from tests.support.helpers import plan, step
from tests.support.messages import KEY, as_model_writes, say, use
from tests.support.previews import tree
from tests.support.sandbox import require_sandbox

FILES = ["src/backlog.py", "src/test_sorting.py", "src/tickets.py"]


def rename_in(id, path):
    edit = step(id, "edit_file", path=path, old="team_for", new="choose_team", all=True)
    return edit | {"description": f"Rename it in {path}"}


def with_tests(*paths, explanation):
    edits = [rename_in(id, path) for id, path in enumerate(paths, 1)]
    tests = step(
        len(edits) + 1, "run_command", *range(1, len(edits) + 1), command="python3 -m unittest discover -s src"
    )
    return plan(*edits, tests | {"description": "Run the tests"}, result=tests["id"], explanation=explanation)


def renamed(files):
    return files | {path: (files[path][0].replace(b"team_for", b"choose_team"), files[path][1]) for path in FILES}


def contents(folder):
    return {path: entry and entry[0] for path, entry in tree(folder).items()}


def approve(page):
    expect(page.locator("#approve")).to_have_text("Approve and apply")
    page.locator("#approve").click()
    expect(page.locator("#heading")).to_have_attribute("data-status", "succeeded")


def revert(page):
    with page.expect_navigation():
        button(page, "Revert…").click()
    expect(live(page).locator("#preview")).to_have_attribute("data-state", "ready")
    expect(page.locator("#files .file summary code")).to_have_text(FILES)
    approve(page)


def test_the_planner_looks_and_mends_and_one_approval_applies_the_diff(new_server, messages, visit, tmp_path):
    require_sandbox()
    has_looked = threading.Event()
    first = with_tests("src/tickets.py", "src/test_sorting.py", explanation="Renames the function and tests it.")
    second = with_tests(*FILES, explanation="The tests failed because `src/backlog.py` still used the old name.")
    messages.will(
        use(("search", {"query": "def team_for"}), ("search", {"query": "tickets.team_for", "glob": "*.py"})),
        use(("read_file", {"path": "src/tickets.py"})),
        say(has_looked, as_model_writes(first)),
        use(("read_file", {"path": "src/backlog.py"})),
        second,
    )
    server = new_server(ANTHROPIC_API_KEY=KEY, ANTHROPIC_BASE_URL=messages.url).start()
    server.policy.write_text(server.policy.read_text().replace('write = ["reports/**"]', 'write = ["src/**"]'))
    (server.workspace / "src/tickets.py").chmod(0o755)
    (server.workspace / "src/backlog.py").chmod(0o600)
    before = tree(server.workspace)
    page = visit(server.user("olive", "operator"))

    page.get_by_label("What should the agent do?").fill("Rename team_for to choose_team")
    button(page, "Submit the task").click()
    expect(page.locator("#look li").last).to_have_text("Read src/tickets.py")
    expect(page.locator("#look li").first).to_be_visible()
    page.locator("#look li").last.locator("summary").press("Enter")
    expect(page.locator("#look .output")).to_contain_text("def team_for")
    has_looked.set()

    expect(page.locator("#preview")).to_have_attribute("data-state", "ready")
    expect(page.locator("#preview")).to_contain_text("step 3 failed in the preview")
    expect(page.locator("#look > details > summary")).to_have_text("What the planner looked at: 2 files, 2 searches")
    expect(page.locator("#look .output")).to_contain_text("def team_for")
    expect(page.locator("#step-3")).to_contain_text("Ran 3 tests")
    expect(page.locator("#files .file summary code")).to_have_text(FILES)
    assert "cannot import name 'team_for'" in messages.requests[3]["messages"][0]["content"]
    assert tree(server.workspace) == before

    page.get_by_role("link", name="see that replan").click()
    expect(page.locator("#changes")).to_contain_text("2 kept · 1 added · 1 changed")
    expect(page.locator("#changes .cause")).to_contain_text("Mended by the planner: step 3 failed in the preview")
    expect(page.locator("#changes .cause .terminal")).to_contain_text("FAILED (errors=1)")
    page.get_by_role("link", name="Files").click()
    patch = page.request.get(server.url + page.locator("a[href*=patch]").get_attribute("href")).body()
    patched = shutil.copytree(server.workspace, tmp_path / "patched")
    subprocess.run(["git", "apply"], cwd=patched, input=patch, capture_output=True, check=True)

    page.get_by_role("link", name="Plan", exact=True).click()
    approve(live(page))
    assert (tree(server.workspace), contents(server.workspace)) == (renamed(before), contents(patched))
    by_olive = [each["kind"] for each in server.api().events(1) if each["actor"] == "olive"]
    assert by_olive == ["run.submitted", "preview.requested", "plan.approved", "run.started"]
    assert len(messages.requests) == 5

    revert(page)
    assert tree(server.workspace) == before


def test_the_first_example_is_previewed_allowed_applied_and_reverted_with_no_key(new_server, visit):
    require_sandbox()
    server = new_server().start()
    before = tree(server.workspace)
    page = visit(server.admin_link)
    page.locator(".examples button").first.click()

    expect(page.locator("#preview")).to_have_attribute("data-state", "ready")
    expect(page.locator("#files .file summary code")).to_have_text(FILES)
    expect(page.locator("#files")).to_contain_text("def choose_team(ticket: str)")
    expect(page.locator("#step-2")).to_contain_text(re.compile(r"Ran 3 tests.*OK", re.S))
    expect(page.locator("#approve")).to_be_disabled()
    assert {each["code"] for each in server.api().run(1)["findings"]} == {"path_denied"}

    button(page.locator("#unlisted"), "Let plans change src/").click()
    expect(page.locator("#approve")).to_be_enabled()
    assert ('"/src/**"' in server.policy.read_text(), tree(server.workspace)) == (True, before)
    approve(page)
    assert tree(server.workspace) == renamed(before)

    revert(page)
    assert tree(server.workspace) == before
