import html
import re
import tomllib
from urllib.parse import unquote

import pytest

from tests.support.helpers import ALL_TOOLS, plan, step
from tests.support.inline import codes

HTMX = {"HX-Request": "true"}
READ = step(1, "read_file", path="README.md")


def write(number, *after, path="reports/a.md", content=None):
    return step(number, "write_file", *after, path=path, content=content or str(number))


def fetch(url):
    """Only ever checked, never run."""
    return step(1, "http_get", url=url)


def offered(member, run):
    """The address of each fix on the page, by its label."""
    urls = re.findall(r'hx-post="([^"]*/fix\?[^"]*)"', member.pages.get(f"/runs/{run}").text)
    return {unquote(url).split(": ", 1)[1]: url for url in urls}


def click(member, run, label):
    return member.pages.post(offered(member, run)[label], {"version": 1}, headers=HTMX)


def allowing(member, run):
    found = re.findall(
        r'would allow it:</small>\s*<pre class="text">(.*?)</pre>', member.pages.get(f"/runs/{run}").text, re.S
    )
    return [html.unescape(line) for line in found]


def files(member, run, **query):
    answer = member.pages.get(f"/runs/{run}/steps/1/files", {"field": "args.path"} | query)
    return re.findall(r'name="arg.path" value="([^"]*)"', answer.text)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("steps", "label", "number", "field", "value"),
    [
        ([READ, write(2, content="<output of step 1>")], "Use the output of step 1", 2, "depends_on", [1]),
        ([READ, write(2, 1, content="[insert summary here]")], "Use the output of step 1", 2, "depends_on", [1]),
        ([write(1), write(2)], "Run after step 1", 2, "depends_on", [1]),
        ([READ, step(2, "replace_in_files", old="a", new="b")], "Run after step 1", 2, "depends_on", [1]),
        ([write(1), write(2)], "Run before step 1", 1, "depends_on", [2]),
        (
            [step(1, "read_file", path="reports/a.md"), write(2)],
            "Run after step 2, which writes it",
            1,
            "depends_on",
            [2],
        ),
        ([READ, step(2, "synthesize", 7)], "Wait for step 1 instead", 2, "depends_on", [1]),
        ([READ, step(2, "synthesize", 1, 7, 8)], "Do not wait for step 7 or 8", 2, "depends_on", [1]),
        (
            [READ | {"depends_on": [2]}, write(2, 1, content="${steps.1}")],
            "Do not wait for step 2",
            1,
            "depends_on",
            [],
        ),
        ([READ | {"tool": "readfile"}], "Use `read_file`", 1, "tool", "read_file"),
        ([write(1, path="a.md")], "Write `reports/a.md` instead", 1, "args", {"path": "reports/a.md", "content": "1"}),
    ],
)
def test_a_fix_waits_for_its_click_and_then_clears_the_plan(steps, label, number, field, value, operator):
    run = operator.submit(plan(*steps))
    assert label in offered(operator, run)
    assert operator.run(run)["version"] == 1
    assert click(operator, run, label).status_code == 200
    fixed = operator.run(run)
    assert fixed["plan"]["steps"][number - 1][field] == value
    assert set(codes(fixed)) <= {"late_arguments"}
    assert operator.kinds(run)[-1] == "plan.edited"


def test_a_stand_in_is_replaced_where_it_lies(operator):
    run = operator.submit(plan(READ, step(2, "synthesize", schema={"title": "{step 1}", "description": "[draft]"})))
    click(operator, run, "Use the output of step 1")
    assert operator.run(run)["steps"][1]["args"] == {"schema": {"title": "${steps.1}", "description": "[draft]"}}


@pytest.mark.parametrize(
    "steps",
    [
        [write(1, content="<output of step 2>"), step(2, "synthesize", 1)],
        [write(1, content="<output of step 9>")],
        [step(1, "read_file", path="reports/a.md"), write(2, 1)],
        [write(1, path=".env")],
    ],
)
def test_no_fix_is_offered_that_would_make_a_cycle_or_get_round_a_denial(steps, operator):
    run = operator.submit(plan(*steps))
    assert (bool(codes(operator.run(run))), offered(operator, run)) == (True, {})


def test_a_fix_never_turns_a_write_on_a_file_that_exists(operator, home):
    (home.workspace / "reports").mkdir(exist_ok=True)
    (home.workspace / "reports/a.md").write_text("Someone's work")
    assert offered(operator, operator.submit(plan(write(1, path="a.md")))) == {}


def test_a_fix_is_refused_on_an_old_version_and_where_it_was_not_offered(operator, admin, auditor):
    run = operator.submit(plan(write(1), write(2)))
    url = offered(operator, run)["Run after step 1"]
    assert (offered(auditor, run), auditor.pages.post(url, {"version": 1}).status_code) == ({}, 403)
    admin.edit(run, plan(write(1), write(2), write(3)))
    assert operator.pages.post(url, {"version": 1}).status_code == 409
    assert operator.pages.post(url + "9", {"version": 2}).status_code == 409
    assert operator.run(run)["version"] == 2


def test_removing_says_which_steps_use_the_output_and_which_only_wait(operator):
    run = operator.submit(plan(READ, write(2, content="${steps.1}"), step(3, "wait", 1, seconds=0)))
    page = " ".join(operator.pages.get(f"/runs/{run}").text.split())
    assert "Step 2 uses its output. Step 3 depends on it." in page


@pytest.mark.parametrize(
    ("policy", "blocked", "sibling"),
    [
        ('[tools]\nallow = ["wait"]\n', READ, step(1, "list_files")),
        ('[tools]\n[paths]\nread = ["docs/**"]\n', READ, step(1, "read_file", path="src/llm.py")),
        ('[tools]\nallow = ["*"]\n', fetch("https://a.example:8443/x"), fetch("https://a.example/x")),
        ("[tools]\n[paths]\n", write(1, path="NOTES.md"), write(1, path="docs/NOTES.md")),
        ("[tools]\n[paths]\n", write(1, path='./#é"[a]*?.md '), write(1, path='#é"ab1.md ')),
    ],
)
def test_the_policy_line_allows_what_was_unlisted_and_no_more(policy, blocked, sibling, operator, home):
    home.policy.write_text(policy)
    run, other = operator.submit(plan(blocked)), operator.submit(plan(sibling))
    [line] = allowing(operator, run)
    [table] = tomllib.loads(line)
    home.policy.write_text(line if table == "tools" else f"{ALL_TOOLS}{line}")
    assert (codes(operator.run(run)), len(codes(operator.run(other)))) == ([], 1)


def test_no_fix_takes_a_deletion_for_a_write(operator):
    run = operator.submit(plan(step(1, "delete_file", path="README.md"), step(2, "read_file", 1, path="README.md")))
    assert (codes(operator.run(run)), offered(operator, run)) == (["path_denied", "missing_file"], {})


def test_no_policy_line_is_shown_for_what_is_denied(operator, home):
    home.policy.write_text('[tools]\ndeny = ["wait"]\n')
    run = operator.submit(plan(step(1, "read_file", path=".env.local"), step(2, "wait", seconds=0)))
    assert (len(codes(operator.run(run))), allowing(operator, run)) == (2, [])


def test_the_files_to_choose_from_are_allowed_ones_and_the_likeliest_comes_first(operator):
    run = operator.submit(plan(step(1, "read_file", path="config.py") | {"description": "Read config.py"}))
    assert files(operator, run)[0] == "src/config.py"
    assert (files(operator, run, query="MD run"), files(operator, run, query="env")) == (["docs/runbook.md"], [])
    operator.pages.post(f"/runs/{run}/steps/1/files", {"version": 1, "arg.path": "src/config.py"})
    assert operator.run(run)["steps"][0]["description"] == "Read src/config.py"


def test_the_files_for_an_edit_can_be_both_read_and_written(operator, home):
    home.policy.write_text('[tools]\n[paths]\nwrite = ["docs/**"]\n')
    run = operator.submit(plan(step(1, "edit_file", path="README.md", old="a", new="b")))
    assert sorted(files(operator, run)) == ["docs/deployment.md", "docs/runbook.md"]


def test_a_requester_gets_fixes_and_findings_but_nothing_of_the_workspace(requester):
    run = requester.submit(plan(step(1, "edit_file", path="src/config.py", old="MAX", new="b"), write(2), write(3)))
    assert "Run after step 2" in offered(requester, run)
    assert "Choose a file…" not in requester.pages.get(f"/runs/{run}").text
    assert requester.pages.get(f"/runs/{run}/steps/1/files?field=args.path").status_code == 403
    guesses = [requester.pages.post(f"/runs/{run}/steps/1?check", {"arg.old": old}) for old in ("MAX_RETRIES", "nope")]
    assert guesses[0].text == guesses[1].text
