"""The planner's question and a follow-up, on real processes: from the page, and from `agentui submit`."""

import pytest
from playwright.sync_api import expect

from agentui.cli.submit import main
from tests.support.browser import barriers, button, live
from tests.support.helpers import ALL_TOOLS, plan, step
from tests.support.messages import KEY, Messages, asks, declines, use
from tests.support.server import Server

EXPORTS = ["2022-orders.csv", "2023-orders.csv", "2024-orders.csv"]
WHICH = asks("There are exports from 2022, 2023 and 2024. Which of them are old?", "Only 2022", "2022 and 2023")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    model = Messages()
    server = Server(tmp_path_factory.mktemp("asking"), ANTHROPIC_API_KEY=KEY, ANTHROPIC_BASE_URL=model.url)
    server.model = model
    try:
        server.start().policy.write_text(f'{ALL_TOOLS}[paths]\nwrite = ["**"]\n')
        yield server
    finally:
        server.stop()
        server.drop_database()
        model.close()


def approve(page):
    expect(page.locator("#approve")).to_have_text("Approve and apply")
    page.locator("#approve").click()
    expect(page.locator("#heading")).to_have_attribute("data-status", "succeeded")


def test_clean_up_the_old_exports_a_question_an_answer_a_plan_and_a_follow_up(server, visit):
    (exports := server.workspace / "exports").mkdir()
    for name in EXPORTS:
        (exports / name).write_text(f"id,total\n1,{name[:4]}\n")
    deleting = [step(n, "delete_file", path=f"exports/{name}") for n, name in enumerate(EXPORTS[:2], 1)]
    note = step(1, "write_file", path="exports/REMOVED.md", content="Removed: 2022 and 2023.\n")
    cleaning = plan(*deleting, step(3, "list_files", 1, 2, path="exports"), result=3)
    server.model.will(use(("list_files", {"path": "exports"})), WHICH, cleaning, plan(note))

    page = live(visit(server.admin_link))
    page.get_by_label("What should the agent do?").fill("Clean up the old exports")
    with page.expect_navigation():
        button(page, "Submit the task").click()
    expect(live(page).locator(".planner-question")).to_contain_text("Which of them are old?")
    expect(page.locator("#approve")).to_have_count(0)
    page.goto(server.url)
    with page.expect_navigation():
        live(page).locator("#waiting").get_by_text("Answer a question").click()
    assert barriers(live(page)) == []
    button(page, "2022 and 2023").click()
    expect(page.locator(".exchanges dd")).to_have_text("admin: 2022 and 2023")
    approve(page)
    assert "The answer: 2022 and 2023" in str(server.model.requests[-1]["messages"])
    assert [path.name for path in exports.iterdir()] == EXPORTS[2:]

    page.on("dialog", lambda dialog: (page.faults.append(f"The browser asked: {dialog.type}"), dialog.accept()))
    page.get_by_role("link", name="Follow up").click()
    expect(page.get_by_label("Follow up")).to_be_focused()
    page.keyboard.insert_text("Now also leave a note of what you removed")
    with page.expect_navigation():
        button(page, "Submit the follow-up").click()
    approve(live(page))
    told = str(server.model.requests[-1]["messages"]).partition("is a follow-up")[2]
    for fact in ("Clean up the old exports", "deleted exports/2022-orders.csv", "exports/2024-orders.csv"):
        assert fact in told
    assert (exports / "REMOVED.md").read_text() == note["args"]["content"]
    expect(page.locator("#thread .grow")).to_have_text(
        ["Clean up the old exports", "Now also leave a note of what you removed"]
    )
    expect(page.locator("#thread .badge")).to_have_text(["Succeeded"] * 2)
    assert barriers(page) == []
    with page.expect_navigation():
        page.locator("#thread a").first.click()
    expect(live(page).get_by_label("Follow up")).to_be_empty()


def test_submit_reports_a_question_and_a_decline_and_can_follow_up(server, monkeypatch, capsys):
    api = server.api()
    monkeypatch.setenv("AGENTUI_URL", server.url)
    monkeypatch.setenv("AGENTUI_TOKEN", api.token)
    server.model.will(WHICH, declines("No tool reaches the archive."), declines("Nor can that be done."))
    main(["Archive the old exports", "--key", "a"])
    run = api.until(int(capsys.readouterr().out), "waiting")["id"]
    main(["Archive the old exports", "--key", "a"])
    assert "are old?\n  - Only 2022\n  - 2022 and 2023\nWaiting for an answer" in capsys.readouterr().err
    api.call("POST", f"/runs/{run}/answer", {"question": 1, "answer": "Only 2022"})
    assert main(["Archive the old exports", "--key", "a", "--wait"]) == 1
    assert capsys.readouterr().err.endswith("Declined. No tool reaches the archive.\n")
    assert main(["Then mail them", "--follows", str(run), "--wait"]) == 1
    assert api.run(int(capsys.readouterr().out))["follows"] == run
