"""Reverting a run, and the patch of its changes."""

import re
import shutil
import subprocess
from dataclasses import replace

import pytest

from runs.models import Run
from tests.support.helpers import ALL_TOOLS, plan, step
from tests.support.inline import codes, refusal, work
from tests.support.previews import apply_preview, approve_preview, ask_for_preview, previewed, state_of, tree
from tests.support.projects import serve_with
from tests.support.sandbox import require_sandbox
from tests.support.trees import file, link, plant

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("sound_record")]
ANYWHERE = '[paths]\nwrite = ["**"]\n'
SECRET = "whsec-0123456789abcdef"
EDIT = step(1, "edit_file", path="a.txt", old="one", new="two")
ADD = step(2, "write_file", path="new/deep/b.txt", content="b")
WORK = plan(
    EDIT,
    ADD,
    step(3, "delete_file", path="bin/run"),
    step(4, "move_file", path="picture", to="moved/picture"),
    step(5, "delete_file", path="alias"),
)


@pytest.fixture(autouse=True)
def workspace(home):
    home.policy.write_text(ALL_TOOLS + ANYWHERE)
    shutil.rmtree(home.workspace)
    files = {"a.txt": file("one\r\n", 0o600), "bin/run": file("#!/bin/sh\n", 0o755), "picture": file(b"\x89\0\xff")}
    return plant(home.workspace, files | {"alias": link("picture")})


def applied(member, steps=WORK):
    run = previewed(member, steps)
    assert apply_preview(member, run).run.status == "succeeded"
    return run


def revert(member, run):
    response = member.post(run, "revert")
    assert response.status_code == 201, response.text
    work()
    return response.json()["id"]


def reverted(member, run):
    undoing = revert(member, run)
    assert apply_preview(member, undoing).run.status == "succeeded"
    return undoing


def leave_out(member, run, label="Leave out"):
    """Press the page's button."""
    button = re.search(rf'hx-post="([^"]*leave-out[^"]*)"[^>]*>\s*{label}', member.pages.get(f"/runs/{run}").text)
    assert member.pages.post(button[1], {"version": member.run(run)["version"]}).status_code == 302
    work()


def test_a_revert_restores_every_byte_mode_link_and_folder_and_can_be_reverted(operator, workspace):
    first = tree(workspace)
    run = applied(operator)
    second = tree(workspace)
    undoing = revert(operator, run)
    assert (operator.run(undoing)["status"], tree(workspace)) == ("review", second)
    assert "is to revert this run" in operator.pages.get(f"/runs/{run}").text
    apply_preview(operator, undoing)
    assert (tree(workspace), operator.run(undoing)["reverts"]) == (first, run)
    assert f'reverts <a href="/runs/{run}">' in operator.pages.get(f"/runs/{undoing}").text
    page = operator.pages.get(f"/runs/{run}").text
    assert (f'<a href="/runs/{undoing}">Run {undoing}</a> has reverted' in page, "revert-run" in page) == (True, False)
    assert refusal(operator.post(run, "revert")) == (409, "already_reverted")
    reverted(operator, undoing)
    assert tree(workspace) == second


def test_all_that_a_command_did_is_reverted(operator, workspace):
    require_sandbox()
    swaps = "rm a.txt && mkdir a.txt && mv picture a.txt/ && rm -r bin && echo text > bin && ln -sfn bin alias"
    first, run = tree(workspace), applied(operator, plan(step(1, "run_command", command=swaps)))
    second = tree(workspace)
    assert ((workspace / "a.txt/picture").exists(), (workspace / "alias").read_text()) == (True, "text\n")
    undoing = reverted(operator, run)
    assert tree(workspace) == first
    reverted(operator, undoing)
    assert tree(workspace) == second


def test_a_run_with_no_preview_is_reverted_from_its_page(operator, workspace):
    first = tree(workspace)
    run = operator.execute(WORK)["id"]
    assert 'id="revert-run"' in operator.pages.get(f"/runs/{run}/files").text
    undoing = int(operator.pages.post(f"/runs/{run}/revert").url.rpartition("/")[2])
    work()
    apply_preview(operator, undoing)
    assert tree(workspace) == first


@pytest.mark.parametrize(
    ("path", "meddle", "said"),
    [
        ("a.txt", lambda path: path.write_text("mine"), "has been changed"),
        ("a.txt", lambda path: path.chmod(0o700), "has been changed"),
        ("a.txt", lambda path: path.unlink(), "has been deleted"),
        ("alias", lambda path: path.write_text("mine"), "has been made again"),
        ("alias", lambda path: path.mkdir(), "a folder of that name"),
        ("bin/run", lambda path: (shutil.rmtree(path.parent, True), path.parent.symlink_to("moved")), "the file `bin`"),
    ],
)
def test_a_file_that_has_changed_since_blocks_until_it_is_left_out(operator, workspace, path, meddle, said):
    run = applied(operator)
    meddle(workspace / path)
    mine = tree(workspace).get(path)
    undoing = revert(operator, run)
    [finding] = operator.run(undoing)["findings"]
    assert (finding["code"], finding["field"], said in finding["message"]) == ("changed_since", f"changes.{path}", True)
    assert "new/deep/b.txt" in state_of(operator, undoing).preview.changes.paths
    assert refusal(operator.post(undoing, "approve", version=1)) == (422, "blocked")
    leave_out(operator, undoing)
    assert apply_preview(operator, undoing).run.status == "succeeded"
    assert (tree(workspace).get(path), (workspace / "new").exists()) == (mine, False)
    assert "Left out of this revert" in operator.pages.get(f"/runs/{undoing}").text


def test_all_blocked_files_are_left_out_at_once_whatever_their_names(operator, workspace):
    odd = "$${steps.1} <b>.txt"
    run = applied(operator, plan(EDIT, ADD, step(3, "write_file", path=odd, content="x")))
    for name in ("a.txt", odd[1:]):
        (workspace / name).write_text("mine")
    undoing = revert(operator, run)
    leave_out(operator, undoing, "Leave them all out")
    assert apply_preview(operator, undoing).changes.paths == ["new/deep/b.txt"]


def test_a_file_that_changes_after_the_approval_is_not_overwritten(operator, workspace):
    undoing = revert(operator, applied(operator))
    approve_preview(operator, undoing)
    (workspace / "a.txt").write_text("mine")
    before = tree(workspace)
    work()
    now = operator.run(undoing)
    assert (now["status"], "changed_since" in codes(now), tree(workspace)) == ("review", True, before)


def test_a_change_from_outside_between_two_steps_is_not_lost(operator, workspace, home):
    home.policy.write_text(f'{ALL_TOOLS}confirm = ["write_file"]\n{ANYWHERE}volatile = ["a.txt"]\n')
    run = operator.execute(plan(EDIT, step(2, "write_file", 1, path="a.txt", content="end", mode="append")))["id"]
    (workspace / "a.txt").write_text("two, and mine\n")
    assert operator.decide(run, 2, "confirm")["status"] == "succeeded"
    [finding] = operator.run(revert(operator, run))["findings"]
    assert "while the run was under way" in finding["message"]


def test_a_folder_that_the_run_made_stays_if_it_holds_another_file(operator, workspace):
    run = applied(operator, plan(ADD))
    (workspace / "new/mine").write_text("mine")
    reverted(operator, run)
    assert [path.name for path in (workspace / "new").iterdir()] == ["mine"]


def test_only_the_paths_of_the_policy_judge_a_revert(admin, home, workspace):
    run = applied(admin, plan(EDIT, ADD))
    rule = '[[rules]]\nname = "no"\ntool = "*"\nrequire = { required = ["path"] }\n'
    home.policy.write_text(f'[tools]\nallow = []\nconfirm = ["*"]\n[paths]\nwrite = ["new/**"]\n{rule}')
    undoing = revert(admin, run)
    assert [(f["field"], f["effect"]) for f in admin.run(undoing)["findings"]] == [("changes.a.txt", "override")]
    apply_preview(admin, undoing, override="It was changed by mistake.")
    assert (workspace / "a.txt").read_bytes() == b"one\r\n"


@pytest.mark.parametrize("path", ["a.txt", "new/deep/b.txt"])
def test_a_file_that_is_denied_by_now_blocks_until_it_is_left_out(operator, home, workspace, path):
    run = applied(operator, plan(EDIT, ADD))
    kept = (workspace / path).read_bytes()
    home.policy.write_text(f'{ALL_TOOLS}{ANYWHERE}deny = ["{path}"]\n')
    undoing = revert(operator, run)
    assert [each["field"] for each in operator.run(undoing)["findings"]] == [f"changes.{path}"]
    leave_out(operator, undoing)
    assert apply_preview(operator, undoing).step(1).output["left_out"] == [path]
    assert (workspace / path).read_bytes() == kept


def test_with_previews_off_a_revert_is_approved_as_a_plan(operator, home, workspace):
    first = tree(workspace)
    home.policy.write_text(f'preview = "off"\n{ALL_TOOLS}{ANYWHERE}')
    undoing = revert(operator, operator.execute(WORK)["id"])
    assert (operator.approve(undoing)["status"], tree(workspace)) == ("succeeded", first)


def test_a_revert_is_never_given_to_the_planner(operator, home, claude):
    undoing = revert(operator, applied(operator))
    assert refusal(operator.post(undoing, "revise", version=1, comment="Better")) == (409, "wrong_state")
    operator.edit(undoing, plan(step(1, "revert") | {"expect": {"contains": "never"}}))
    assert (operator.approve(undoing)["status"], claude.requests) == ("failed", [])


def test_the_step_exists_only_in_a_revert_and_cannot_name_a_run(operator, requester):
    run = applied(operator)
    assert codes(requester.run(requester.submit(plan(step(1, "revert"))))) == ["unknown_tool"]
    assert "revert" not in state_of(operator, run).scope.catalog
    undoing = revert(operator, run)
    assert codes(operator.edit(undoing, plan(step(1, "revert", run=run))).json()) == ["invalid_argument"]


def test_only_someone_who_sees_a_run_and_may_submit_can_revert_it(operator, requester, auditor):
    run = applied(operator)
    assert [refusal(each.post(run, "revert"))[0] for each in (requester, auditor)] == [404, 403]
    assert [each.pages.post(f"/runs/{run}/revert").status_code for each in (requester, auditor)] == [404, 403]
    assert refusal(requester.request("GET", f"/runs/{run}/patch"))[0] == 404
    assert "revert-run" not in auditor.pages.get(f"/runs/{run}").text


def test_a_requester_s_revert_waits_for_an_operator_and_theirs_is_not_shown(operator, requester, workspace):
    first, run = tree(workspace), requester.submit(WORK)
    operator.approve(run)
    theirs = revert(operator, run)
    assert f"/runs/{theirs}" not in requester.pages.get(f"/runs/{run}").text
    undoing = revert(requester, run)
    assert state_of(operator, undoing).preview is None
    ask_for_preview(operator, undoing)
    assert refusal(requester.request("GET", f"/runs/{undoing}/patch?of=preview")) == (403, "forbidden")
    apply_preview(operator, undoing)
    assert (tree(workspace), requester.request("GET", f"/runs/{undoing}/patch?of=preview").status_code) == (first, 200)


def test_a_run_that_is_not_over_changed_nothing_or_worked_elsewhere_is_refused(operator, tmp_path):
    read = operator.execute(plan(step(1, "read_file", path="a.txt")))["id"]
    live, elsewhere = previewed(operator, plan(EDIT)), applied(operator, plan(ADD))
    assert [refusal(operator.post(run, "revert"))[1] for run in (read, live)] == ["no_changes", "wrong_state"]
    serve_with(workspace=tmp_path / "other")
    assert (refusal(operator.post(elsewhere, "revert")), Run.objects.count()) == ((409, "other_workspace"), 3)


def test_both_pages_list_what_cannot_be_taken_back(operator, probe, home):
    home.policy.write_text(ALL_TOOLS + ANYWHERE)
    run = applied(operator, plan(EDIT, probe.step(2, "count", 1) | {"description": "Tell the team"}))
    pages = [operator.pages.get(f"/runs/{run}").text, operator.pages.get(f"/runs/{revert(operator, run)}").text]
    for page in pages:
        assert "cannot take back this step" in page
        assert re.search(rf'/runs/{run}#step-2">Step 2</a>\s*Tell the team', page)


def git_apply(patch, folder):
    subprocess.run(["git", "apply"], cwd=folder, input=patch, check=True, capture_output=True, umask=0o022)


def test_the_patch_of_a_preview_gives_what_the_run_then_applies(operator, workspace, tmp_path):
    (workspace / "a.txt").chmod(0o644)
    copy, run = shutil.copytree(workspace, tmp_path / "copy", symlinks=True), previewed(operator, WORK)
    assert refusal(operator.request("GET", f"/runs/{run}/patch")) == (409, "no_changes")
    url = re.search(r'href="([^"]*)">Download as a patch', operator.pages.get(f"/runs/{run}/files").text)[1]
    patch = operator.pages.get(url).getvalue()
    git_apply(patch, copy)
    apply_preview(operator, run)
    assert {path: entry for path, entry in tree(workspace).items() if entry} == {
        path: entry for path, entry in tree(copy).items() if entry
    }
    assert operator.request("GET", f"/runs/{run}/patch").getvalue() == patch


@pytest.mark.parametrize(
    "data", [f"key={SECRET}\n".encode(), f"{SECRET}\n".encode("utf-16"), b"\0\xff" + SECRET.encode()]
)
def test_no_patch_holds_a_secret_but_a_revert_brings_it_back(operator, workspace, home, settings, data):
    settings.AGENTUI = replace(home, webhook_secret=SECRET)
    (workspace / "conf").write_bytes(data)
    run = applied(operator, plan(step(1, "delete_file", path="conf")))
    assert refusal(operator.request("GET", f"/runs/{run}/patch")) == (409, "holds_secret")
    reverted(operator, run)
    assert (workspace / "conf").read_bytes() == data


def test_no_patch_holds_a_file_that_plans_may_not_read(operator, home):
    run = applied(operator, plan(EDIT))
    home.policy.write_text(f'{ALL_TOOLS}[paths]\ndeny = ["a.txt"]\n')
    assert refusal(operator.request("GET", f"/runs/{run}/patch")) == (409, "unreadable_file")
    assert "Download as a patch" not in operator.pages.get(f"/runs/{run}/files").text
