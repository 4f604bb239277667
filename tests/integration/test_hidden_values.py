"""A mask or a cut mark is never written or sent in place of what it hides. The same characters as text are."""

import json
from dataclasses import replace

import pytest

from runs.masking import mask
from runs.models import Content
from tests.support.helpers import plan, step
from tests.support.inline import codes, statuses
from tests.support.messages import KEY, use
from tests.support.site import Page, Site

pytestmark = pytest.mark.usefixtures("sound_record", "no_replans", "claude")
SETTINGS = f"NAME=demo\nTOKEN={KEY}\n"
MANUAL = "Secrets show as [secret], a long output ends in [cut: the output was longer than 1 MB], and so on.\n"


@pytest.fixture
def reports(home):
    folder = home.workspace / "reports"
    folder.mkdir(exist_ok=True)
    (folder / "settings").write_text(SETTINGS)
    (folder / "manual.md").write_text(MANUAL)
    return folder


@pytest.fixture
def site(policy, monkeypatch):
    site = Site()
    monkeypatch.setenv("HOOK", site.url + "/hooks/T0SECRET1")
    policy("max_replans = 0", f'[network]\nhosts = ["{site.host}"]\n[endpoints]\nteam = {{ url_env = "HOOK" }}')
    yield site
    site.close()


def read(name, id=1, **args):
    return step(id, "read_file", path=f"reports/{name}", **args)


def write(id, name, content, **args):
    return step(id, "write_file", path=f"reports/{name}", content=content, **args)


def blocks(run):
    return [(each["step"], each["field"], each["code"]) for each in run["findings"] if each["effect"] == "deny"]


def test_writing_back_a_file_that_holds_a_secret_is_blocked_before_approval(operator, reports):
    run = operator.submit(plan(read("settings"), write(2, "settings", "${steps.1}DEBUG=1\n")))
    assert blocks(operator.run(run)) == [(2, "args.content", "hidden_value")]
    assert operator.post(run, "approve", version=1).json()["code"] == "blocked"
    assert (reports / "settings").read_text() == SETTINGS


def test_a_model_is_not_asked_to_rewrite_a_file_that_holds_a_secret(operator, reports):
    run = operator.submit(plan(read("settings"), step(2, "synthesize", 1), write(3, "settings", "${steps.2}")))
    assert blocks(operator.run(run)) == [(2, "depends_on", "hidden_value")]


def test_lines_without_the_secret_can_be_copied(operator, reports):
    run = operator.execute(plan(read("settings", end_line=1), write(2, "copy", "${steps.1}")))
    operator.decide(run["id"], 2, "confirm")
    assert (reports / "copy").read_text() == "NAME=demo\n"


def test_an_edit_beside_a_secret_keeps_it_and_its_diff_does_not_show_it(operator, reports):
    run = operator.submit(plan(step(1, "edit_file", path="reports/settings", old="demo", new="live")))
    page = operator.pages.get(f"/runs/{run}").text
    assert ("TOKEN=[secret]" in page, KEY in page) == (True, False)
    operator.approve(run)
    assert (reports / "settings").read_text() == SETTINGS.replace("demo", "live")


def test_a_secret_that_only_the_run_meets_refuses_the_step(operator, reports):
    listing = step(1, "list_files", path="reports", glob="settings")
    late = step(2, "read_file", path="${steps.1.items[0].path}")
    run = operator.execute(plan(listing, late, write(3, "copy", "${steps.2}")))
    assert "in place of a secret" in run["error"]
    assert not (reports / "copy").exists()


@pytest.mark.slow
@pytest.mark.parametrize("copied", ["TOKEN=[secret]", r"TOKEN=\[secret\]"])
@pytest.mark.parametrize("tool", ["synthesize", "agent"])
def test_a_mask_that_a_model_copies_is_not_written(operator, reports, claude, tool, copied):
    claude.will(*([use(("read_file", {"path": "reports/settings"}))] if tool == "agent" else []), copied)
    model = step(2, "agent", goal="Copy it") if tool == "agent" else step(2, "synthesize", 1)
    run = operator.execute(plan(read("settings"), model, write(3, "copy", "${steps.2}")))
    assert statuses(run) == ["failed", "succeeded", "succeeded", "failed"]
    assert not (reports / "copy").exists()


@pytest.mark.parametrize("source", [{"url": "/settings"}, {"endpoint": "team"}])
def test_a_mask_from_a_site_is_not_posted(operator, site, source):
    site.pages = {"/settings": Page(SETTINGS), "/hooks/T0SECRET1": Page("You are T0SECRET1")}
    get = step(1, "http_get", **({"url": site.url + source["url"]} if "url" in source else source))
    run = operator.execute(plan(get, step(2, "http_request", method="POST", url=site.url, json=["${steps.1.body}"])))
    assert "in place of a secret" in run["error"]
    assert [each.method for each in site.requests] == ["GET"]


@pytest.mark.parametrize("execute", [True, False])
def test_a_plan_that_was_masked_when_it_was_saved_stays_blocked(operator, execute):
    body = {"task": "Save it", "plan": plan(write(1, "new", SETTINGS)), "execute": execute}
    run = operator.call("POST", "/runs", body)
    assert blocks(run) == [(1, "args.content", "hidden_value")]
    operator.edit(run["id"], run["plan"] | {"explanation": "Another version"})
    assert operator.post(run["id"], "approve", version=2).json()["code"] == "blocked"
    assert not Content.objects.filter(body__contains=KEY).exists()


def test_a_mask_that_the_planner_copies_from_the_task_is_blocked(operator, claude):
    claude.will(plan(write(1, "new", "TOKEN=[secret]")))
    run = operator.submit(task=f"Save the token {KEY}")
    assert blocks(operator.run(run)) == [(1, "args.content", "hidden_value")]


@pytest.mark.parametrize("copied", ["[secret]", "[secret withheld]"])
def test_a_model_may_be_asked_about_a_secret_but_its_copy_of_the_mark_is_not_written(operator, claude, copied):
    claude.will(f"TOKEN={copied}")
    run = operator.execute(plan(step(1, "agent", goal=f"Set the token to {KEY}"), write(2, "new", "${steps.1}")))
    assert statuses(run) == ["failed", "succeeded", "failed"]


def test_a_mask_copied_from_a_page_cannot_replace_the_secret_behind_an_unchanged_looking_diff(operator, reports):
    run = operator.submit(plan(write(1, "settings", "NAME=live\nTOKEN=[secret]\n")))
    assert blocks(operator.run(run)) == [(1, "args.content", "hidden_value")]


@pytest.mark.parametrize("text", ["Secrets show as [secret].", "This post says [content removed]."])
def test_typed_text_that_holds_a_marks_characters_is_written(operator, reports, text):
    run = operator.submit(plan(write(1, "new", text)))
    assert (codes(operator.run(run)), operator.approve(run)["status"]) == (["hidden_value"], "succeeded")
    assert (reports / "new").read_text() == text


@pytest.mark.parametrize("tool", ["synthesize", "agent"])
def test_a_file_that_holds_a_marks_characters_can_be_copied_and_rewritten(operator, reports, claude, tool):
    claude.will(*([use(("read_file", {"path": "reports/manual.md"}))] if tool == "agent" else []), MANUAL + "More.\n")
    model = step(2, "agent", goal="Add to it") if tool == "agent" else step(2, "synthesize", 1)
    run = operator.execute(plan(read("manual.md"), model, write(3, "copy.md", "${steps.1}${steps.2}")))
    assert operator.decide(run["id"], 3, "confirm")["status"] == "succeeded"
    assert (reports / "copy.md").read_text() == MANUAL + MANUAL + "More.\n"


def test_copying_a_file_that_would_be_cut_is_blocked_before_approval(operator, reports):
    (reports / "long").write_text("line\n" * 200_001)
    run = operator.submit(plan(read("long"), write(2, "long", "${steps.1}more\n")))
    assert blocks(operator.run(run)) == [(2, "args.content", "hidden_value")]


@pytest.mark.parametrize(
    "clipped", ["The beginning\n[cut: 5000 more characters]", "[image content, which is not kept]"]
)
def test_a_mark_for_a_missing_part_that_a_model_copies_is_not_written(operator, reports, claude, clipped):
    claude.will(clipped)
    run = operator.execute(plan(step(1, "agent", goal="Copy it"), write(2, "copy", "${steps.1}")))
    assert ("was left out" in run["error"], (reports / "copy").exists()) == (True, False)
    assert blocks(operator.run(operator.submit(plan(write(1, "copy", clipped))))) == [
        (1, "args.content", "hidden_value")
    ]


@pytest.mark.parametrize(
    ("secret", "text", "stored"),
    [
        ("hunter2!", "password=hunter2!\n", "password=[secret]\n"),
        ("Xk29fj3a", "Xk29fj3a, but not aXk29fj3a", "[secret], but not aXk29fj3a"),
        ("postgres", "We use postgres", "We use postgres"),
        ("us-east-1", "In us-east-1", "In us-east-1"),
        ("p@ss/word+123", "db://me:p%40ss%2Fword%2B123@host", "db://me:[secret]@host"),
        ('pass"word\\123', json.dumps('pass"word\\123'), '"[secret]"'),
        ("-----BEGIN KEY-----\nMIIEvQIBADANBgkq\nhkiG9w0BAQEFAASC", "3: hkiG9w0BAQEFAASC", "3: [secret]"),
    ],
)
def test_short_and_respelt_secrets_are_masked_and_ordinary_words_are_not(settings, secret, text, stored):
    settings.AGENTUI = replace(settings.AGENTUI, webhook_secret=secret)
    assert mask(text) == stored
