"""A page decides only on the version, and the question, that its person has seen."""

import random

import pytest
from playwright.sync_api import expect

from tests.support.browser import button, live, open_editor
from tests.support.helpers import plan, step, wait_for
from tests.support.line import Line

TASK = "Explain README.md"
READ = step(1, "read_file", path="README.md")
OTHER = step(1, "read_file", path="src/llm.py")


def edit(api, run, *steps):
    return api.call("PUT", f"/runs/{run}/plan", {"version": api.run(run)["version"], "plan": plan(*steps)})["version"]


def revise(api, run, comment="Also read src/config.py"):
    api.call("POST", f"/runs/{run}/revise", {"version": api.run(run)["version"], "comment": comment})
    return api.until(run, "review")["version"]


def ask_for_revision(page, comment):
    button(page, "Ask for a revision").click()
    page.get_by_label("What should change?").fill(comment)
    with page.expect_response("**/revise") as answer:
        button(page, "Ask the planner").click()
    return answer.value.ok


def press(page, control, path):
    """Whether the server did it."""
    with page.expect_response(f"**/{path}") as answer:
        control.click()
    expect(page.locator(".htmx-request")).to_have_count(0)
    return answer.value.ok


def is_refused(page, version, *, had=1):
    assert not press(page, button(page, f"Approve version {version}"), "approve")
    expect(page.locator("#notice")).to_contain_text(f"Nothing was approved: you had version {had}")
    return True


def test_approving_after_anothers_edit_and_revision_is_refused_with_the_diff(site, bea, look_at, visit):
    run = site.admin.submit(plan(READ), task=TASK)
    page, theirs = look_at(f"/runs/{run}"), visit(bea.link)
    theirs.goto(f"{site.url}/runs/{run}")
    editor = open_editor(live(theirs), 1)
    editor.get_by_label("end_line").fill("1")
    button(editor, "Save the step").click()
    expect(editor).to_be_empty()
    assert ask_for_revision(theirs, "Also read src/config.py")
    assert is_refused(page, 3)
    expect(page.locator("#notice .plan-diff")).to_contain_text("src/config.py")
    assert "plan.approved" not in site.admin.kinds(run)
    expect(theirs.locator("#seen")).to_have_value("3")
    button(page, "I have seen version 3").click()
    page.locator("#approve").click()
    site.admin.until(run, "succeeded")


@pytest.mark.parametrize("way_back", ["reload", "back button", "tab"])
def test_coming_back_to_the_plan_does_not_count_as_seeing_anothers_change(way_back, site, bea, look_at):
    run = site.admin.submit(plan(READ))
    page = look_at(f"/runs/{run}")
    if way_back != "reload":
        page.get_by_role("link", name="Record").click()
        expect(page.locator("#record")).to_be_visible()
    edit(bea, run, OTHER)
    {"reload": page.reload, "back button": page.go_back, "tab": page.get_by_role("link", name="Review the plan").click}[
        way_back
    ]()
    expect(page.locator("#behind")).to_be_visible()
    assert is_refused(page, 2)


def test_the_page_offers_what_has_changed_before_anything_is_pressed(site, bea, look_at):
    run = site.admin.submit(plan(READ))
    page = look_at(f"/runs/{run}")
    expect(page.locator("#behind")).to_be_hidden()
    edit(bea, run, OTHER)
    button(page, "See what changed").click()
    expect(page.locator("#notice ins")).to_have_text("src/llm.py")
    button(page, "I have seen version 2").click()
    expect(page.locator("#behind")).to_be_hidden()
    assert press(page, page.locator("#approve"), "approve")


def test_only_the_answer_to_ones_own_request_counts_as_seen(site, bea, look_at):
    run = site.admin.submit(plan(READ), task=TASK)
    page = look_at(f"/runs/{run}")
    assert ask_for_revision(page, "Also read src/config.py")
    expect(page.locator("#seen")).to_have_value("2")
    assert ask_for_revision(page, "Also read src/config.py")
    expect(page.locator("#story")).to_contain_text("The planner returned the same plan")
    assert is_refused(page, revise(bea, run, "Also read src/llm.py"), had=2)


def test_a_page_that_waited_for_the_first_plan_can_approve_it(site, look_at):
    page = look_at("/runs/new")
    page.get_by_label("What should the agent do?").fill(TASK)
    button(page, "Submit the task").click()
    expect(page.locator("#preview")).to_have_attribute("data-state", "ready")
    assert press(page, page.locator("#approve"), "approve")


def test_saving_json_on_top_of_anothers_edit_does_not_count_as_seeing_it(site, bea, look_at):
    run = site.admin.submit(plan(READ))
    page = look_at(f"/runs/{run}")
    edit(bea, run, OTHER)
    page.get_by_role("link", name="Edit as JSON").click()
    text = page.get_by_label("as JSON or YAML")
    text.fill(text.input_value().replace("Step 1", "Mine"))
    button(page, "Save the plan").click()
    assert is_refused(page, 3)
    expect(page.locator("#notice .plan-diff")).to_contain_text("src/llm.py")


def test_an_override_is_refused_after_anothers_edit_and_revision(site, bea, look_at):
    run = site.admin.submit(plan(step(1, "write_file", path="A.md", content="")), task="Save README.md to B.md")
    page = look_at(f"/runs/{run}")
    edit(bea, run, READ)
    expect(page.locator("#approve")).to_contain_text(f"Approve version {revise(bea, run)}")
    button(page, "Override…").click()
    page.get_by_label("Reason").fill("A.md is harmless")
    button(page, "Override and approve").click()
    expect(page.locator("#override .refusal .plan-diff")).to_contain_text("B.md")
    assert "plan.approved" not in site.admin.kinds(run)


def test_resuming_and_confirming_are_refused_after_another_has_changed_the_paused_plan(site, bea, look_at):
    write = step(2, "write_file", 1, path="reports/mine.md", content="${steps.1}")
    run = site.admin.start(plan(READ, write))
    site.admin.until(run, "waiting")
    bea.call("POST", f"/runs/{run}/pause")
    page = look_at(f"/runs/{run}")
    bea.approve(run, edit(bea, run, READ, step(2, "write_file", 1, path="reports/hers.md", content="${steps.1}")))
    site.admin.until(run, "waiting")
    bea.call("POST", f"/runs/{run}/pause")
    expect(page.locator("#step-2 .question")).to_contain_text("reports/hers.md")
    assert not press(page, button(page, "Resume"), "resume")
    expect(page.locator("#notice ins")).to_have_text("reports/hers.md")
    button(page, "Dismiss").click()
    button(page, "Confirm step 2").click()
    expect(page.locator("#notice")).to_contain_text("what step 2 waits for has changed")
    button(page, "I have read it again").click()
    assert not press(page, button(page, "Confirm step 2"), "decision")
    button(page, "I have seen version 2").click()
    assert press(page, button(page, "Confirm step 2"), "decision")
    assert press(page, button(page, "Resume"), "resume")
    site.admin.until(run, "succeeded")


def test_a_question_that_is_asked_again_is_not_confirmed_unseen(site, bea, look_at):
    run = site.admin.start(plan(READ, step(2, "write_file", 1, path="reports/again.md", content="${steps.1}")))
    site.admin.until(run, "waiting")
    page, target = look_at(f"/runs/{run}"), site.workspace / "reports/again.md"
    target.parent.mkdir(exist_ok=True)
    target.write_text("Somebody's work")
    bea.decide(run, 2, "confirm")
    expect(page.locator("#step-2 .question")).to_contain_text("Asked again")
    button(page, "Confirm step 2").click()
    expect(page.locator("#notice")).to_contain_text("Nothing was done")
    assert (site.admin.kinds(run).count("step.confirmed"), target.read_text()) == (1, "Somebody's work")
    button(page, "I have read it again").click()
    button(page, "Confirm step 2").click()
    site.admin.until(run, "succeeded")


class Review:
    """One run under review by two people. `known` holds the versions that the first has had reason to know."""

    def __init__(self, site, bea, page, line):
        self.site, self.bea, self.page, self.line = site, bea, page, line
        self.run, self.known, self.changes = site.admin.submit(plan(READ), task=TASK), {1}, 0
        page.goto(f"{site.url}/runs/{self.run}")
        self.reconnected()

    @property
    def version(self):
        return self.site.admin.until(self.run, "review")["version"]

    def reconnected(self):
        expect(live(self.page).locator("#approve")).to_contain_text(f"Approve version {self.version}")
        self.line.is_holding = True

    def catch_up(self):
        self.line.release()
        self.reconnected()

    def new_number(self):
        self.changes += 1
        return self.changes

    def their_edit(self):
        edit(self.bea, self.run, step(1, "read_file", path="README.md", end_line=self.new_number()))

    def their_revision(self):
        revise(self.bea, self.run, f'Search for "word{self.new_number()}"')

    def own_edit(self):
        self.catch_up()
        before, editor = self.version, open_editor(self.page, 1)
        editor.get_by_label("description").fill(f"Mine {self.new_number()}")
        if not press(self.page, button(editor, "Save the step"), "steps/1"):
            button(editor, "Discard").last.click()
        if before in self.known:
            self.known.add(self.version)

    def own_revision(self):
        self.catch_up()
        before = self.version
        if not ask_for_revision(self.page, f'Search for "word{self.new_number()}"'):
            self.page.get_by_label("What should change?").fill("")
            button(self.page, "Go back").click()
        if (after := self.version) and before in self.known:
            self.known.add(after)

    def message(self):
        self.line.deliver()

    def reload(self):
        self.page.reload()
        self.reconnected()

    def reconnect(self):
        self.line.cut(is_up=True)
        wait_for(lambda: self.page.title() and not self.line.is_holding, "a new socket")
        self.reconnected()

    def leave_and_go_back(self):
        self.page.goto(f"{self.site.url}/runs/{self.run}/record")
        self.page.go_back()
        self.reconnected()

    def read_the_diff(self):
        self.catch_up()
        if self.page.locator("#behind").is_visible():
            button(self.page, "See what changed").click()
            button(self.page, f"I have seen version {self.version}").click()
            self.known.add(self.version)

    def approve(self):
        """Whether a press of Approve, with the page as it stands, approved."""
        version = self.version
        self.line.release()
        is_approved = press(self.page, self.page.locator("#approve"), "approve")
        assert not is_approved or version in self.known
        assert is_approved == ("plan.approved" in self.site.admin.kinds(self.run))
        return is_approved


EVENTS = "their_edit their_revision own_edit own_revision message reload reconnect leave_and_go_back read_the_diff"


def test_in_any_order_of_events_approve_approves_only_a_version_that_was_shown(site, bea, look_at):
    page = look_at("/")
    line, dice, outcomes = Line(page), random.Random(11), []
    for _ in range(8):
        review, events = Review(site, bea, page, line), dice.choices(EVENTS.split(), (3, 3, 2, 2, 2, 1, 1, 1, 1), k=5)
        print(events)
        for event in events:
            getattr(review, event)()
        outcomes.append(review.approve())
        if not outcomes[-1]:
            review.known.add(version := review.version)
            button(page, f"I have seen version {version}").click()
            assert review.approve()
    assert set(outcomes) == {True, False}
