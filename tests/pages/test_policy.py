import re
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils.html import strip_tags

from runs import projects
from runs.actions.forgetting import Removal, forget
from runs.actions.policy_history import note_policy, record_policy
from runs.audit.ledger import SYSTEM
from runs.audit.verify import verify_chain
from runs.models import Chain
from runs.projects import default_project
from runs.state import policy_history
from runs.state.policy_history import policy_changes, policy_events
from runs.web.presenters import trial_policy
from tests.support.diffs import diff_lines
from tests.support.helpers import plan, step
from tests.support.postgres import only_read
from tests.support.projects import default_scope

EVERYTHING = """
approvals = 2
self_approval = false
[tools]
deny = ["http_*"]
confirm = ["edit_file"]
no_confirm = ["write_file"]
read_only = ["git.log"]
path_args = { "git.*" = ["repo_path"] }
[network]
hosts = ["*.example.com"]
web_search = true
[sources]
items = "docs/"
[endpoints]
team = { url_env = "TEAM_HOOK" }
[[rules]]
name = "short"
tool = "synthesize"
require = { properties = { max_words = { maximum = 500 } } }
effect = "override"
message = "<b>Keep it short"
"""
NO_SOURCE = '[tools]\n[paths]\ndeny = ["src/"]\n'


def reading(path):
    return plan(step(1, "read_file", path=path))


def words(answer):
    return " ".join(strip_tags(answer.text.replace("</dt>", " ")).split())


def tried(member, draft, **form):
    return member.pages.post("/policy/draft", {"policy": draft, **form}, headers={"HX-Request": "true"})


def listed(answer):
    return [int(run) for run in re.findall(r'id="judged-(\d+)"', answer.text)]


def test_the_rules_in_force_are_in_plain_words(requester, home, monkeypatch):
    monkeypatch.setenv("TEAM_HOOK", "https://hooks.example.com/hunter2")
    home.policy.write_text(EVERYTHING)
    page = words(requester.pages.get("/policy"))
    sentences = [
        "approved by 2 different people, other than whoever asked for it or edited it",
        "Never http_*",
        "Always confirmed first edit_file",
        "uses them, except for write_file",
        "side effects, except for git.log",
        "apply to repo_path of git.*",
        "May be reached *.example.com Web search is allowed Endpoints team",
        "items is the folder docs/",
        "For synthesize, max_words must be at most 500. A breach needs an admin's override. &lt;b&gt;Keep it short",
    ]
    assert [each for each in sentences if each not in page] == []
    assert "hunter2" not in page


def test_each_change_is_one_event_and_shows_as_a_diff(auditor, requester, home):
    for text in ("[tools]\n", "max_steps = 5\n[tools]\n", "max_steps = <\n", None, "[tools]\n"):
        home.policy.unlink() if text is None else home.policy.write_text(text)
        note_policy()
        note_policy()
    assert [not change.error for change in policy_changes(default_project())] == [True, False, False, True, True]
    page = auditor.pages.get("/policy/history").text
    assert "-max_steps = 5\n-[tools]" in "\n".join(diff_lines(page))
    assert ("max_steps = &lt;" in page, "cannot be read" in page, page.count(">In force</span>")) == (True, True, 1)
    assert not policy_events(default_project()).filter(body__contains="max_steps").exists()
    assert verify_chain(Chain.objects.get(name=Chain.SYSTEM)) is None
    assert requester.pages.get("/policy/history").status_code == 403


@pytest.mark.django_db(transaction=True)
def test_hosts_that_notice_a_change_together_record_it_once(home):
    together = Barrier(4)

    def host(_):
        together.wait()
        record_policy(projects.default_project())
        connection.close()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(host, range(4)))
    assert policy_events(default_project()).count() == 1


def test_a_host_does_not_answer_another_whose_file_differs(home, django_assert_num_queries):
    note_policy()
    own = home.policy.read_text()
    home.policy.write_text("[tools]\n")
    record_policy(projects.default_project())
    home.policy.write_text(own)
    with django_assert_num_queries(1):  # the project
        note_policy()


def test_the_history_goes_on_over_pages(auditor, home, monkeypatch):
    monkeypatch.setattr(policy_history, "PAGE_SIZE", 2)
    for steps in (1, 2, 3):
        home.policy.write_text(f"max_steps = {steps}\n[tools]\n")
        note_policy()
    newest = auditor.pages.get("/policy/history?before=x").text
    older = auditor.pages.get("/policy/history" + re.search(r'href="(\?before=\d+)', newest)[1]).text
    assert "-max_steps = 1" in diff_lines(newest)
    assert ("First recorded" in newest, "First recorded" in older, "?before" in older) == (False, True, False)


def test_a_trial_policy_lists_what_it_would_block_and_what_differs_and_writes_nothing(operator, home):
    home.policy.write_text('[tools]\n[paths]\ndeny = ["docs/"]\n')
    source, hidden, _, unlisted = (
        operator.submit(each)
        for each in (
            *map(reading, ("src/config.py", "docs/runbook.md", "README.md")),
            plan(step(1, "write_file", path="notes.md", content="")),
        )
    )
    before = home.policy.read_text()
    with CaptureQueriesContext(connection) as queries:
        answer = tried(operator, NO_SOURCE)
    assert listed(answer) == [hidden, source, unlisted]
    for said in (
        "blocked 2 of 4 runs",
        "blocks 1 more and lets 1 through",
        "Trial: denied In force: allowed New Step 1: The policy denies src/",
        "Trial: allowed In force: denied Lifted Step 1: The policy denies docs/",
        "Trial: needs an override In force: the same Step 1: notes.md",
    ):
        assert said in words(answer)
    assert (only_read(queries), home.policy.read_text()) == (True, before)


def test_a_trial_policy_is_not_blamed_for_a_plans_own_faults_or_for_files_that_have_gone(operator, home):
    for each in (reading("README.md"), reading("src/llm.py"), reading(3), plan(step(1, "nothing"))):
        operator.submit(each)
    (home.workspace / "README.md").unlink()
    (home.workspace / "src/llm.py").unlink()
    (home.workspace / "src/llm.py").mkdir()
    assert "blocked 0 of 4 runs" in words(tried(operator, "[tools]"))


def test_a_trial_policy_sees_the_values_that_references_were_filled_with(operator, home):
    (home.workspace / "pointer").write_text("src/config.py")
    run = operator.execute(plan(step(1, "read_file", path="pointer"), step(2, "read_file", path="${steps.1}")))
    assert run["status"] == "succeeded"
    assert "Step 2: The policy denies src/" in words(tried(operator, NO_SOURCE))


def test_a_trial_policy_without_a_source_blocks_the_runs_that_searched_it(operator, home):
    home.policy.write_text('[tools]\n[sources]\ndocs = "docs/"\n')
    run = operator.submit(plan(step(1, "search", query="deploy", source="docs")))
    assert listed(tried(operator, "[tools]")) == [run]


def test_a_run_whose_content_is_removed_is_left_out(operator):
    operator.execute(reading("src/llm.py"))
    removal = Removal.by_age(0)
    forget(SYSTEM, *removal.chains, removal)
    assert "no past run" in words(tried(operator, NO_SOURCE))


def test_a_trial_policy_is_tried_only_on_runs_that_the_person_may_see(requester, operator):
    own, _ = requester.submit(reading("src/llm.py")), operator.submit(reading("src/config.py"))
    answer = tried(requester, NO_SOURCE)
    assert (listed(answer), "1 of 1 run." in words(answer)) == ([own], True)


def test_a_trial_policy_cannot_name_the_servers_files_or_variables(requester, home, monkeypatch):
    home.policy.write_text('[tools]\n[endpoints]\nteam = { url_env = "TEAM_HOOK" }\n')
    new_scope, used = projects.new_scope, []
    monkeypatch.setattr(projects, "new_scope", lambda *given: used.append(given[1]) or new_scope(*given))
    tried(requester, '[tools]\nexternal = "keys/secret"\n[endpoints]\nteam.url_env = "OTHER"\nnew.url_env = "OTHER"')
    assert used[-1].policy == default_scope().policy


def test_a_trial_policy_does_not_show_which_denied_files_exist(requester, home):
    requester.submit(plan(step(1, "list_files", path=".env.production")))
    without = tried(requester, "[tools]\n[paths]\ndeny = []").text
    (home.workspace / ".env.production").touch()
    assert tried(requester, "[tools]\n[paths]\ndeny = []").text == without


def test_a_trial_stops_at_its_limit_and_goes_on_from_there(operator, monkeypatch):
    monkeypatch.setattr(trial_policy, "MOST_RUNS", 2)
    runs = [operator.submit(reading("src/llm.py")) for _ in range(3)]
    first = tried(operator, NO_SOURCE)
    rest = tried(operator, NO_SOURCE, before=re.search(r'name="before" value="(\d+)"', first.text)[1])
    assert (listed(first), listed(rest), 'name="before"' in rest.text) == ([runs[2], runs[1]], [runs[0]], False)


def test_a_slow_draft_is_stopped_and_says_what_it_left(operator, monkeypatch):
    monkeypatch.setattr(trial_policy, "SECONDS", 0.3)
    slow = plan(*(step(n, "search", query="a" * 80 + "!") for n in range(1, 20)))
    _, newest = operator.submit(slow), operator.submit(slow)
    page = words(tried(operator, '[tools]\n[[rules]]\nname = "r"\nrequire.properties.query.pattern = "^(a|aa)+$"'))
    assert f"not counted: run {newest}. Try it on older runs" in page


@pytest.mark.parametrize(
    ("draft", "status", "said"),
    [
        ("[tools]\n\nalow = []", 422, "The trial policy cannot be used: tools.alow is not a known key (at line 3)."),
        ("", 422, "no [tools] table"),
        ("\0", 422, "line 1"),
        ("#" * 50_001, 413, "the limit is 50,000"),
        ("a." * 20_000 + "a = 1", 413, "more than 200 dots"),
    ],
    ids=["misspelt", "empty", "nul", "long", "deep"],
)
def test_a_bad_draft_says_what_is_wrong(requester, draft, status, said):
    answer = tried(requester, draft)
    assert (answer.status_code, said in words(answer), "Nothing runs" in answer.text) == (status, True, False)


def test_a_mended_draft_can_be_tried_while_the_file_is_broken(operator, home):
    operator.submit(reading("README.md"))
    home.policy.write_text("<broken>")
    assert "&lt;broken&gt;</textarea>" in operator.pages.get("/policy/draft").text
    assert "lets 1 through" in words(tried(operator, "[tools]"))


def test_a_trial_policy_that_opens_a_credential_file_is_judged_without_reading_it(requester, home):
    requester.submit(
        plan(step(1, "edit_file", path=".npmrc", old="token=a", new=""), step(2, "list_files", path=".npmrc"))
    )
    draft = '[tools]\n[paths]\nwrite = ["**"]\nallow_secrets = [".npmrc"]'
    without = tried(requester, draft)
    assert "Lifted Step 1: The policy denies .npmrc" in words(without)
    for content in (b"token=abc", b"other", b"\0\1\2\3"):
        (home.workspace / ".npmrc").write_bytes(content)
        assert tried(requester, draft).text == without.text


def test_a_trial_policy_is_told_of_names_that_match_nothing(requester):
    wrong, idle = (tried(requester, f'[tools]\ndeny = ["{name}"]') for name in ("Write_File", "shell"))
    assert (wrong.status_code, "did you mean write_file?" in words(wrong)) == (422, True)
    assert (idle.status_code, "has shell, which matches no tool" in words(idle)) == (200, True)
