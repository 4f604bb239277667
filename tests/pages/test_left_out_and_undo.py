"""Editing what a plan leaves out, and undoing the removal of a step."""

from tests.support.audit import READ, WRITE, text_of
from tests.support.helpers import plan, step
from tests.support.previews import previewed

CHAIN = plan(*READ["steps"], step(2, "list_files", 1), step(3, "synthesize", 2), result=2)


def test_a_reviewer_sees_what_the_planner_leaves_out_and_can_change_it(operator, claude):
    claude.will(READ | {"left_out": ["No <b>chart</b>."]})
    run = operator.submit()
    page = text_of(operator.pages.get(f"/runs/{run}"))
    assert ("Change the list No <b>chart</b>." in page, "It leaves out 1 part of the task." in page) == (True, True)

    operator.pages.post(f"/runs/{run}/left-out", {"version": 1, "left_out": "No mail.\r\n\r\n No table. "})
    assert operator.run(run)["plan"]["left_out"] == ["No mail.", "No table."]
    assert "No table." in text_of(operator.pages.get(f"/runs/{run}/changes"))
    assert operator.pages.post(f"/runs/{run}/left-out", {"version": 1, "left_out": ""}).status_code == 409
    operator.pages.post(f"/runs/{run}/left-out", {"version": 2, "left_out": ""})
    assert operator.approve(run)["outcome"] == "done"


def test_a_ready_preview_says_what_was_cut(operator, home):
    (home.workspace / "long.txt").write_text("needle\n" * 300)
    run = previewed(operator, plan(step(1, "search", query="needle")))
    summary = operator.pages.get(f"/runs/{run}").text.partition('id="preview"')[2].partition("</section>")[0]
    assert ("note amber" in summary, "gave an incomplete answer" in summary) == (True, True)


def offers_undo(member, run):
    return "/undo-removal" in member.pages.get(f"/runs/{run}").text


def test_removals_are_undone_one_by_one_with_dependencies_and_result(operator, auditor):
    run = operator.submit(CHAIN)
    hashes = [operator.run(run)["plan_hash"]]
    for version, number in ((1, 2), (2, 3)):
        operator.pages.post(f"/runs/{run}/steps/{number}/remove", {"version": version})
        hashes.append(operator.run(run)["plan_hash"])
    assert "Step 3" in operator.pages.get(f"/runs/{run}/left-out?removed").text
    assert (offers_undo(operator, run), offers_undo(auditor, run)) == (True, False)
    assert operator.pages.post(f"/runs/{run}/undo-removal", {"version": 2}).status_code == 409

    for version, before in ((3, hashes[1]), (4, hashes[0])):
        operator.pages.post(f"/runs/{run}/undo-removal", {"version": version})
        assert operator.run(run)["plan_hash"] == before
    assert not offers_undo(operator, run)
    assert operator.pages.post(f"/runs/{run}/undo-removal", {"version": 5}).status_code == 409


def test_an_edit_that_did_more_than_remove_a_step_is_not_offered_for_undoing(operator):
    run = operator.submit(CHAIN)
    operator.edit(run, plan(step(1, "read_file", path="README.md"), step(2, "list_files", 1), result=2))
    assert not offers_undo(operator, run)


def test_a_version_that_came_from_drift_has_no_author_called_drift(operator, home):
    run = operator.execute(WRITE)["id"]
    (home.workspace / "src/config.py").write_text("Changed")
    operator.decide(run, 2, "confirm")
    assert "2 · back in review" in text_of(operator.pages.get(f"/runs/{run}"))
    assert "version 2, back in review" in text_of(operator.pages.get(f"/runs/{run}/changes"))
