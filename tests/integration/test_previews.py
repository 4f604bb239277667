"""A plan is tried on a draft, approved once, and applied exactly as it was seen."""

import pytest

from runs.actions import decisions, previews, review, submitting
from runs.errors import Blocked, Conflict, Forbidden, Stale
from runs.models import Content, Run, StoredFile
from tests.support.helpers import plan, step
from tests.support.inline import Member, work
from tests.support.previews import apply_preview, approve_preview, ask_for_preview, previewed, state_of, tree

pytestmark = pytest.mark.usefixtures("sound_record")
NOTES = "reports/notes.md"
EDIT = step(1, "edit_file", path=NOTES, old="first", new="second")
COPY = [step(2, "read_file", 1, path=NOTES), step(3, "write_file", 2, path="reports/new/copy.md", content="${steps.2}")]


@pytest.fixture
def notes(home, policy):
    policy()
    path = home.workspace / NOTES
    path.parent.mkdir(exist_ok=True)
    path.write_text("first\n")
    return path


def tried(state):
    return [state.preview.step(each.id).status for each in state.plan.steps]


def found(state):
    return [(each.step, each.field, each.code) for each in state.report.findings]


def test_promise_1_a_preview_leaves_the_workspace_untouched_until_it_is_approved(operator, home, notes):
    before = tree(home.workspace)
    run = submitting.submit(operator.person, "Copy", plan(EDIT, *COPY), preview=True)
    assert run.status == "planning"
    work()
    state = state_of(operator, run.pk)
    assert (state.run.status, state.preview.status, found(state)) == ("review", "ready", [])
    assert state.preview.step(2).output == "second\n"
    assert state.preview.changes.paths == ["reports/new/copy.md", NOTES]
    assert tree(home.workspace) == before

    done = apply_preview(operator, run.pk)
    assert (done.run.status, done.step(2).output, done.changes) == ("succeeded", "second\n", state.preview.changes)
    assert notes.read_text() == (home.workspace / "reports/new/copy.md").read_text() == "second\n"
    assert all(event["data"]["preview"] == 1 for event in operator.events(run.pk, "step.started"))
    assert operator.events(run.pk, "step.waiting") == []


def test_listing_and_searching_see_the_draft(operator, home, notes):
    (home.workspace / ".gitignore").write_text("*.tmp\n")
    steps = [
        step(1, "move_file", path=NOTES, to="reports/old/moved.md"),
        step(2, "write_file", path="reports/cache.tmp", content="first"),
        step(3, "list_files", 1, 2, path="reports"),
        step(4, "search", 1, 2, query="first", glob="reports/**"),
    ]
    preview = state_of(operator, previewed(operator, plan(*steps))).preview
    assert [[item["path"] for item in preview.step(n).output["items"]] for n in (3, 4)] == [
        ["reports/old/moved.md"]
    ] * 2


def test_what_reaches_outside_waits_for_approval_and_then_needs_no_second_decision(operator, probe, notes):
    steps = [step(1, "read_file", path=NOTES), probe.step(2, "count", 1, note="${steps.1}"), step(3, "wait", seconds=0)]
    run = previewed(operator, plan(*steps, step(4, "read_file", 2, path="README.md")))
    state = state_of(operator, run)
    assert (tried(state), probe.calls, found(state)) == (["succeeded", "pending", "pending", "pending"], [], [])
    assert state.preview.step(2).resolved.args["note"] == "first\n"
    assert "reaches outside" in state.preview.not_tried[2]
    assert "waits for step 2" in state.preview.not_tried[4]
    assert apply_preview(operator, run).run.status == "succeeded"
    assert "".join(probe.calls) == "first"


def test_a_value_that_the_preview_did_not_give_is_still_confirmed(operator, probe, notes):
    run = previewed(operator, plan(probe.step(1, "hold"), probe.step(2, "count", 1, note="${steps.1}")))
    assert apply_preview(operator, run).step(2).status == "waiting"


def test_a_step_that_the_policy_pauses_is_not_previewed_and_still_pauses(operator, policy, notes):
    policy(tools='confirm = ["edit_file"]')
    run = previewed(operator, plan(EDIT))
    assert tried(state_of(operator, run)) == ["pending"]
    assert (apply_preview(operator, run).step(1).status, notes.read_text()) == ("waiting", "first\n")


def test_an_unlisted_write_is_previewed_and_blocks_but_an_unlisted_read_is_not_made(operator, admin, home, policy):
    policy(tools='[paths]\nread = ["*.md", "!README.md"]')
    steps = [step(1, "write_file", path="top.md", content="new"), step(2, "read_file", path="README.md")]
    run = previewed(operator, plan(*steps))
    assert tried(state_of(operator, run)) == ["succeeded", "pending"]
    with pytest.raises(Blocked):
        approve_preview(operator, run)
    assert apply_preview(admin, run, override="Once").run.status == "succeeded"
    assert (home.workspace / "top.md").read_text() == "new"


def test_what_the_policy_says_of_real_values_is_a_finding_that_follows_the_policy(operator, home, policy, notes):
    notes.write_text("docs/late.md")
    steps = [step(1, "read_file", path=NOTES), step(2, "write_file", 1, path="${steps.1}", content="late")]
    run = previewed(operator, plan(*steps))
    assert found(state_of(operator, run)) == [(2, "args.path", "path_denied")]
    policy(tools='[paths]\nwrite = ["docs/**"]')
    assert apply_preview(operator, run).run.status == "succeeded"
    assert (home.workspace / "docs/late.md").read_text() == "late"


def test_a_denied_real_value_is_never_read(operator, home, notes):
    notes.write_text(".env")
    (home.workspace / ".env").write_text("TOKEN=marker")
    run = previewed(operator, plan(step(1, "read_file", path=NOTES), step(2, "read_file", 1, path="${steps.1}")))
    state = state_of(operator, run)
    assert (tried(state), found(state)) == (["succeeded", "pending"], [(2, "args.path", "path_denied")])
    assert not Content.objects.filter(body__contains="marker").exists()


def test_a_failed_preview_cannot_be_approved_and_an_edit_is_previewed_again(operator, notes):
    run = previewed(operator, plan(step(1, "edit_file", path=NOTES, old="absent", new="second")))
    assert (state_of(operator, run).run.status, state_of(operator, run).preview.status) == ("review", "failed")
    with pytest.raises(Conflict, match="has failed"):
        approve_preview(operator, run)
    operator.edit(run, plan(EDIT))
    assert (state_of(operator, run).run.status, state_of(operator, run).preview.status) == ("review", "running")
    work()
    assert apply_preview(operator, run).run.status == "succeeded"


def test_only_the_hash_of_the_ready_preview_is_taken(operator, notes):
    run = previewed(operator, plan(EDIT))
    first = state_of(operator, run).preview.hash
    assert ask_for_preview(operator, run).preview.hash == first
    for wrong in ("", "0" * 64):
        with pytest.raises(Conflict, match="not its latest"):
            review.approve(operator.person, run, 1, preview=wrong)


def test_an_unchanged_model_call_is_not_paid_for_again(operator, claude, notes):
    claude.will("A summary")
    steps = [step(1, "read_file", path=NOTES), step(2, "synthesize", 1, instruction="Summarise")]
    run = previewed(operator, plan(*steps))
    operator.edit(run, plan(*steps, step(3, "write_file", path="reports/more.md", content="More")))
    work()
    state = apply_preview(operator, run)
    assert (state.preview.row.number, state.step(2).output, len(claude.requests)) == (2, "A summary", 1)


def test_approving_without_the_preview_runs_the_plan_as_ever(operator, notes):
    run = previewed(operator, plan(EDIT, *COPY))
    done = operator.approve(run)
    assert [each["status"] for each in done["steps"]] == ["succeeded", "succeeded", "waiting"]
    assert (state_of(operator, run).preview, state_of(operator, run).changes.paths) == (None, [NOTES])


def test_approvals_with_and_without_a_preview_do_not_add_up(operator, admin, policy, notes):
    policy("approvals = 2")
    run = previewed(operator, plan(EDIT))
    operator.approve(run)
    assert apply_preview(admin, run).run.status == "review"
    assert apply_preview(operator, run).run.status == "succeeded"


@pytest.mark.parametrize("when", ["before approval", "after approval"])
def test_of_two_runs_that_change_one_file_the_second_goes_stale(operator, notes, when):
    first = previewed(operator, plan(step(1, "write_file", path=NOTES, content="one\n", mode="append")))
    second = previewed(operator, plan(step(1, "write_file", path=NOTES, content="two\n", mode="append")))
    approve_preview(operator, first)
    if when == "after approval":
        approve_preview(operator, second)
    else:
        work()
        assert state_of(operator, second).preview.status == "stale"
        with pytest.raises(Stale, match=NOTES):
            approve_preview(operator, second)
    work()
    state = state_of(operator, second)
    assert (state.run.status, state.run.version.number, state.preview.status) == ("review", 2, "ready")
    assert (notes.read_text(), found(state)) == ("first\none\n", [(1, "args.path", "drift")])
    apply_preview(operator, second)
    assert notes.read_text() == "first\none\ntwo\n"


@pytest.mark.parametrize("what", ["a read file", "a mode", "a new match", "the policy", "a new pause"])
def test_promise_10_nothing_is_applied_if_anything_has_moved_since_approval(operator, home, policy, notes, what):
    steps = [
        step(1, "read_file", path="README.md"),
        step(2, "replace_in_files", old="first", new="x", glob="reports/*"),
    ]
    run = previewed(operator, plan(*steps))
    approve_preview(operator, run)
    {
        "a read file": lambda: (home.workspace / "README.md").write_text("other"),
        "a mode": lambda: notes.chmod(0o755),
        "a new match": lambda: (notes.parent / "more.md").write_text("first"),
        "the policy": lambda: policy(tools="[paths]\nwrite = []"),
        "a new pause": lambda: policy(tools='confirm = ["replace_in_files"]'),
    }[what]()
    before = tree(home.workspace)
    work()
    state = state_of(operator, run)
    assert (state.run.status, state.run.version.origin, state.preview.row.number) == ("review", "drift", 2)
    assert (tree(home.workspace), state.run.applying_to) == (before, None)


def test_a_file_that_matches_but_stays_the_same_does_not_make_a_preview_stale(operator, notes):
    (notes.parent / "done.md").write_text("firstly\n")
    replace = step(1, "replace_in_files", old="first(ly)?", new="firstly", regex=True, glob="reports/*")
    state = apply_preview(operator, previewed(operator, plan(replace)))
    assert (state.run.status, state.changes.paths) == ("succeeded", [NOTES])


def test_a_copy_goes_stale_with_a_source_that_an_earlier_step_named(operator, home, notes):
    notes.write_text("README.md")
    steps = [step(1, "read_file", path=NOTES), step(2, "copy_file", 1, path="${steps.1}", to="reports/copy.md")]
    run = previewed(operator, plan(*steps))
    assert state_of(operator, run).preview.status == "ready"
    (home.workspace / "README.md").write_text("other")
    assert state_of(operator, run).preview.status == "stale"


def test_the_preview_of_an_edit_rests_on_the_file_as_it_is_then(operator, notes):
    run = previewed(operator, plan(EDIT))
    notes.write_text("first, and theirs\n")
    operator.edit(run, plan(step(1, "edit_file", path=NOTES, old="first", new="third")))
    work()
    assert ask_for_preview(operator, run).run.version.number == 2
    assert (apply_preview(operator, run).run.status, notes.read_text()) == ("succeeded", "third, and theirs\n")


def test_a_file_can_be_written_below_the_name_of_one_that_was_deleted(operator, notes):
    steps = [step(1, "delete_file", path=NOTES), step(2, "write_file", 1, path=f"{NOTES}/one.md", content="one")]
    assert apply_preview(operator, previewed(operator, plan(*steps))).run.status == "succeeded"
    assert (notes / "one.md").read_text() == "one"


@pytest.mark.parametrize("what", ["bytes", "output"])
def test_promise_10_a_preview_that_was_tampered_with_is_not_applied(operator, notes, what):
    run = previewed(operator, plan(EDIT))
    approve_preview(operator, run)
    output = state_of(operator, run).preview.rows[0].output
    if what == "bytes":
        StoredFile.objects.filter(data=b"second\n").update(data=b"forged\n")
    else:
        Content.objects.filter(pk=output.pk).update(body='"forged"')
    work()
    output.save()
    assert notes.read_text() == "first\n"
    assert state_of(operator, run).run.status == {"bytes": "review", "output": "failed"}[what]


def test_a_requesters_run_waits_before_planning_until_someone_starts_it(requester, operator, claude, notes):
    claude.will(plan(EDIT))
    run = previewed(requester)
    assert (state_of(operator, run).run.awaits_start, claude.requests) == (True, [])
    with pytest.raises(Forbidden):
        previews.request_preview(requester.person, run)
    with pytest.raises(Conflict):
        decisions.pause(operator.person, run)
    assert ask_for_preview(operator, run).preview.status == "ready"
    assert [event["actor"] for event in operator.events(run, "preview.requested")] == ["operator"]
    assert requester.edit(run, plan(step(1, "read_file", path="README.md"))).json()["code"] == "plan_hidden"


def test_a_task_that_waits_can_still_be_started_once_previews_are_off(requester, operator, claude, policy, notes):
    claude.will(plan(EDIT))
    run = previewed(requester)
    policy('preview = "off"')
    assert all(f"/runs/{run}/preview" in operator.pages.get(page).text for page in ("/", f"/runs/{run}"))
    with pytest.raises(Forbidden):
        previews.request_preview(requester.person, run)
    state = ask_for_preview(operator, run)
    assert (state.run.status, state.preview, operator.events(run, "tool.started")) == ("review", None, [])


@pytest.mark.parametrize(
    ("setting", "role", "is_previewed"),
    [
        ('preview = "everyone"', "requester", True),
        ('preview = "approvers"', "requester", False),
        ("self_approval = false", "operator", False),
        ('preview = "off"', "admin", False),
    ],
)
def test_the_policy_says_whose_previews_start_by_themselves(policy, notes, setting, role, is_previewed):
    policy(setting)
    run = Run.objects.get(pk=previewed(Member("someone", role), plan(EDIT)))
    assert (run.status, run.preview is not None) == ("review", is_previewed)


def test_the_planner_mends_its_own_plan_until_the_limit(operator, claude, policy, notes):
    policy("max_replans = 1")
    wrong = [plan(step(1, "edit_file", path=NOTES, old=old, new="second")) for old in ("one", "two")]
    claude.will(*wrong)
    run = previewed(operator)
    state = state_of(operator, run)
    assert (state.run.status, state.run.version.number, state.preview.status) == ("review", 2, "failed")
    assert [(e["data"]["trigger"], e["data"]["failed"]) for e in operator.events(run, "plan.replanned")] == [
        ("preview", [1])
    ]
    assert state.run.replans == 0


def test_a_persons_plan_is_never_rewritten_unasked(operator, claude, notes):
    run = previewed(operator, plan(step(1, "edit_file", path=NOTES, old="absent", new="second")))
    assert (state_of(operator, run).run.version.number, claude.requests) == (1, [])


def test_after_drift_in_mid_run_the_outdated_read_runs_again_in_the_preview(operator, probe, home, notes, meanwhile):
    meanwhile(lambda: notes.write_text("newer\n"))
    steps = [
        step(1, "read_file", path=NOTES),
        probe.step(2, "hold", 1, note="meanwhile"),
        step(3, "write_file", 1, 2, path="reports/copy.md", content="${steps.1}"),
    ]
    run = previewed(operator, plan(*steps))
    state = apply_preview(operator, run)
    assert (state.run.status, state.preview.status, tried(state)) == ("review", "ready", ["succeeded"] * 3)
    assert apply_preview(operator, run).run.status == "succeeded"
    assert ((home.workspace / "reports/copy.md").read_text(), probe.calls) == ("newer\n", ["meanwhile"])


@pytest.mark.parametrize("action", ["cancel", "pause"])
def test_a_run_that_is_stopped_before_its_worker_comes_applies_nothing(operator, notes, action):
    run = previewed(operator, plan(EDIT))
    approve_preview(operator, run)
    operator.act(run, action)
    assert notes.read_text() == "first\n"
    if action == "pause":
        assert (operator.act(run, "resume")["status"], notes.read_text()) == ("succeeded", "second\n")
