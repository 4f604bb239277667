"""Three plans for one bug, from the task box to the applied diff, on real processes."""

import threading

from playwright.sync_api import expect

from tests.support.alternatives import BLOCKED, BUGGY, LARGE, POLICY, TASK, WRONG, add_bug, planner
from tests.support.browser import barriers, button, live
from tests.support.messages import KEY
from tests.support.previews import tree
from tests.support.sandbox import require_sandbox

CHECK = "cat src/mean.py; ls src; python3 -m unittest discover -s src -p test_mean.py"
MARKS = {1: "or 2", 2: "+ 1", 3: "NOTES.md", 4: "max("}  # what only this plan's draft has


def contents(folder):
    return {path: entry[0] for path, entry in tree(folder).items() if entry}


def test_three_plans_stream_in_and_exactly_the_second_best_is_applied(new_server, messages, visit):
    require_sandbox()
    gates = {2: threading.Event(), 3: threading.Event()}
    messages.otherwise = planner(BLOCKED, WRONG, LARGE, gates=gates)
    server = new_server(ANTHROPIC_API_KEY=KEY, ANTHROPIC_BASE_URL=messages.url).start()
    server.policy.write_text(POLICY)
    add_bug(server.workspace)
    before = contents(server.workspace)

    page = live(visit(server.admin_link))
    page.locator("#task").fill(TASK)
    page.get_by_role("radio", name="Alternatives").check()
    expect(page.get_by_label("How many plans").locator(":checked")).to_contain_text("3: at most 67 calls, likely $")
    page.get_by_label("Check command").fill(CHECK)
    with page.expect_navigation():
        button(page, "Submit the task").click()

    thoughts = live(page).locator("#tree-alternatives [data-thought] small")
    expect(thoughts).to_contain_text(["the task", "blocked", "being written", "being written"])
    expect(page.locator("#ranked-2")).to_contain_text("Divide by (len(numbers) + 1)")
    gates[2].set()
    expect(thoughts).to_contain_text(["the task", "blocked", "failed", "being written"])
    expect(button(page, "Prune plan 3")).to_be_visible()
    gates[3].set()
    expect(page.locator("#preview")).to_have_attribute("data-state", "ready")
    expect(page.locator("#alternatives")).to_contain_text("2 of 4 plans passed. Plan 4 ranks first.")
    expect(page.locator("#approve")).to_be_enabled()

    with page.expect_navigation():
        page.get_by_role("link", name="Compare side by side").click()
    expect(live(page).locator("#thought-alternatives-2 #thought-alternatives-4")).to_contain_text("Mends plan 2")
    assert [each.get_attribute("id") for each in page.locator(".compared").all()] == [f"plan-{n}" for n in (4, 3, 2, 1)]
    expect(page.locator(".compared .reason")).to_have_text(
        [
            "Ahead of plan 3, which makes a larger change, 7 lines against 2.",
            "Behind plan 4: it makes a larger change, 7 lines against 2.",
            "Behind plan 3: it did not pass the check.",
            "Behind plan 2: it is blocked.",
        ]
    )
    expect(page.locator("#plan-1 .finding.deny")).to_contain_text("Step 2: The policy denies .env*")
    expect(button(page, "Take plan 1")).to_have_count(0)
    expect(page.locator("#plan-2 .check pre")).to_contain_text("AssertionError: 2.0 != 3")
    for number, own in MARKS.items():
        printed = page.locator(f"#plan-{number} .check pre").text_content()
        assert [mark for mark in MARKS.values() if mark in printed] == [own]
    assert barriers(page) == []
    page.set_viewport_size({"width": 390, "height": 800})
    page.wait_for_function("() => document.documentElement.scrollWidth === 390")
    assert contents(server.workspace) == before

    compared = page.locator("#plan-3 .lines .added").all_text_contents()
    with page.expect_navigation():
        button(page, "Take plan 3").click()
    expect(live(page).locator("#alternatives")).to_contain_text("admin chose plan 3.")
    expect(page.locator("#files .lines .added")).to_have_text(compared)
    page.locator("#approve").click()
    expect(page.locator("#heading")).to_have_attribute("data-status", "succeeded")
    fixed = BUGGY.replace("len(numbers)", LARGE["steps"][0]["args"]["new"])
    changed = {"src/mean.py": fixed.encode(), "src/NOTES.md": b"The mean of nothing is 0.\n"}
    assert contents(server.workspace) == before | changed
