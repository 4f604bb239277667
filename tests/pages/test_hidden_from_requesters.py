"""A requester learns no file's content before approval. Each file has a marker, which is looked for everywhere."""

import re
import threading
from itertools import product

import pytest
from django.urls import get_resolver

from runs.actions.comments import comment_on
from runs.audit import keys
from runs.audit.files import BadFile, Reader, verify_export
from runs.audit.search import index
from runs.live.pages import TABS, Page, feeds
from runs.live.parts import message
from runs.models import Progress, Run
from runs.state.comments import DiffLine
from tests.support import other_verifier
from tests.support.helpers import ALL_TOOLS, plan, step, wait_for
from tests.support.inline import refusal, statuses, work, working
from tests.support.messages import as_model_writes, asks, declines, say, use

pytestmark = pytest.mark.slow

FIRST, SECOND = MARKERS = ("firstmarker", "secondmarker")
QUERIES = ["", *(f"?version={n}&opened={n}&to={n}&of=preview" for n in (1, 2)), "?from=2&to=1"]


@pytest.fixture(autouse=True)
def _files(home):
    home.policy.write_text(ALL_TOOLS)
    (home.workspace / "reports").mkdir()
    for name, marker in zip("ab", MARKERS, strict=True):
        (home.workspace / f"reports/{name}.md").write_text(f"{marker}\n")


def quoting(marker, *more, works=True):
    """A planner's plan that has the marker in every place where text can go."""
    path = f"reports/{'ab'[MARKERS.index(marker)]}.md"
    edit = step(2, "edit_file", 1, path=path, old=marker if works else f"{marker}!", new=f"{marker}, edited")
    steps = (step(1, "read_file", path=path), edit | {"description": f"Change {marker}"}, *more)
    return plan(*steps, explanation=f"The file says {marker}")


def copying(name):
    """A requester's own plan. Its preview has the marker as an output, an argument, a path and a diff."""
    return plan(
        step(1, "search", query="marker", glob=f"reports/{name}.md"),
        step(2, "write_file", path="reports/copy.md", content="${steps.1.items[0].text}"),
        step(3, "write_file", path="unlisted/${steps.1.items[0].text}", content="x"),
        step(4, "wait", 2, seconds=0),
    )


def routes(patterns, prefix="/"):
    for each in patterns:
        route = prefix + str(each.pattern)
        yield from routes(each.url_patterns, route) if hasattr(each, "url_patterns") else [route]


def addresses(run):
    """Every route, with each of the run's steps and events. So a new route is covered as soon as it exists."""
    row = Run.objects.get(pk=run)
    events, steps = range(1, row.chain.seq + 1), {number for each in row.versions.all() for number in each.plan.by_id}
    values = {"run_id": [run], "chain": [f"run-{run}"], "seq": events, "number": steps, "step": steps}
    values["alternative"] = range(row.alternatives.count() + 1)
    for route in set(routes(get_resolver().url_patterns)):
        parts = re.split(r"<\w+:(\w+)>", route)
        for chosen in product(*(values.get(part, [1]) if n % 2 else [part] for n, part in enumerate(parts))):
            address = "".join(map(str, chosen))
            takes_version = re.search(r"/(changes|raw|missed|patch|steps/2)$", address)
            yield from (address + query for query in (QUERIES if takes_version else [""]))


def text_of(response):
    assert response.status_code != 500
    return (b"".join(response) if response.streaming else response.content).decode()


def answers(member, run):
    """All that this person can get about the run, by where it came from."""
    for address in addresses(run):
        yield address, text_of(member.pages.get(address, headers={"Authorization": f"Bearer {member.token}"}))
    for name in (*TABS, "inbox", "runs"):
        yield f"socket {name}", message(p for feed in feeds(Page(name, run), member.user) for p in feed.parts())
    yield "trial policy", text_of(member.pages.post("/policy/draft", {"policy": "[tools]\n[paths]\nwrite = []"}))
    # Refusals say what has changed since the version that they name.
    for version in range(member.run(run)["version"] or 0):
        stale = {"version": version, "plan": "[]", "opened": version}
        yield "stale edit", text_of(member.request("PUT", f"/runs/{run}/plan", {"version": version, "plan": []}))
        yield "stale preview", text_of(member.post(run, "preview", version=version))
        for form in ("json", "steps/2", "steps/2/remove"):
            yield f"stale {form}", text_of(member.pages.post(f"/runs/{run}/{form}", stale))


def learnt(member, run):
    """The markers that this person can find, each with where."""
    found = {}
    for place, text in answers(member, run):
        for marker in (marker for marker in MARKERS if marker in text):
            found.setdefault(marker, []).append(place)
    index.catch_up()
    for marker in MARKERS:
        if "A task" in member.pages.get(f"/runs?q={marker}").text:
            found.setdefault(marker, []).append("the search")
    return found


def in_record(member, run):
    return {marker for marker in MARKERS if marker in str(member.events(run))}


def asked(requester, given=None):
    return requester.call("POST", "/runs", {"task": "A task", "plan": given, "preview": True})["id"]


def comment_on_a_line(member, run, text):
    line = DiffLine(path="reports/a.md", digest="", side="old", number=1, text=FIRST)
    comment_on(member.person, run, member.run(run)["steps"][-1]["id"], text, line)


def approve_preview(member, run, **body):
    return member.approve(run, preview=member.run(run)["preview"]["hash"], **body)


def test_a_planners_plan_is_hidden_until_approval_and_its_failed_try_for_good(requester, operator, claude):
    run = asked(requester)
    looking = use(("read_file", {"path": "reports/a.md"}), ("search", {"query": FIRST}))
    claude.will(looking, quoting(FIRST, works=False), quoting(SECOND))
    assert operator.act(run, "preview")["version"] == 2
    comment_on_a_line(operator, run, f"It was {FIRST}")
    assert in_record(operator, run) == {FIRST, SECOND}
    assert learnt(requester, run) == {}
    seen = requester.run(run)
    assert (seen["plan"], [each["tool"] for each in seen["steps"]]) == (None, ["read_file", "edit_file"])
    assert statuses(seen["preview"]) == ["ready", "succeeded", "succeeded"]
    assert seen["hidden"] in requester.pages.get(f"/runs/{run}").text
    assert refusal(requester.edit(run, copying("a"))) == (403, "plan_hidden")

    done = approve_preview(operator, run)
    assert (done["status"], requester.run(run)) == ("succeeded", done)
    found = learnt(requester, run)
    assert found.keys() == {SECOND}
    assert {f"/runs/{run}", f"/runs/{run}/export", f"/api/v1/runs/{run}/events", "socket plan"} <= set(found[SECOND])


@pytest.mark.parametrize(("action", "body"), [("reject", {"version": 2}), ("cancel", {})])
def test_an_edit_of_a_hidden_plan_is_hidden_and_stays_so_if_the_run_ends(requester, operator, claude, action, body):
    run = asked(requester)
    claude.will(quoting(FIRST, step(3, FIRST)))
    operator.act(run, "preview")
    operator.call("POST", f"/runs/{run}/steps/2/comments", {"comment": f"Is {FIRST} right?"})
    operator.edit(run, quoting(SECOND))
    work()
    operator.act(run, action, comment="Not now", **body)
    assert learnt(requester, run) == {}
    assert "Not now" in requester.pages.get(f"/runs/{run}").text
    assert requester.pages.post(f"/runs/{run}/again").status_code == 409


def test_a_requesters_own_plan_stays_theirs_and_an_edit_is_not_previewed_unasked(requester, operator, admin, home):
    home.policy.write_text(f"approvals = 2\n{ALL_TOOLS}")
    run = asked(requester, copying("a"))
    assert requester.run(run)["preview"] is None
    previewed = operator.act(run, "preview")
    assert FIRST in str(previewed["findings"])
    comment_on_a_line(operator, run, f"It says {FIRST}")
    approve_preview(admin, run, override=f"{FIRST} is fine")
    assert learnt(requester, run) == {}
    assert requester.run(run)["plan"] == previewed["plan"]

    assert requester.edit(run, copying("b")).status_code == 200
    work()
    assert (operator.run(run)["preview"], operator.kinds(run, "preview.started")) == (None, ["preview.started"])
    assert refusal(requester.post(run, "preview")) == (403, "forbidden")
    operator.act(run, "preview")
    approve_preview(admin, run, override="Needed")
    assert approve_preview(operator, run)["status"] == "succeeded"
    assert learnt(requester, run).keys() == {SECOND}


def test_what_one_of_two_approvers_saw_stays_hidden_when_the_run_is_rejected(requester, operator, admin, home):
    home.policy.write_text(f"approvals = 2\n{ALL_TOOLS}")
    run = asked(requester, copying("a"))
    operator.act(run, "preview")
    approve_preview(admin, run, override="Needed")
    assert FIRST in str(operator.act(run, "reject", version=1)["findings"])
    assert learnt(requester, run) == {}


def test_starting_a_preview_does_not_let_a_requester_see_it(requester, operator, home):
    home.policy.write_text(f'preview = "everyone"\n{ALL_TOOLS}')
    (home.workspace / f"reports/{SECOND}.md").write_text("needle\n")
    renaming = step(5, "replace_in_files", 4, old="needle", new="pin", glob="reports/s*")
    run = asked(requester, plan(*copying("a")["steps"][:3], renaming | {"depends_on": [2, 3]}))
    work()
    assert requester.run(run)["preview"]["status"] == "ready"
    (home.workspace / f"reports/{SECOND}.md").write_text("another needle\n")
    assert requester.act(run, "preview")["version"] == 2
    assert in_record(operator, run) == {FIRST, SECOND}
    assert learnt(requester, run) == {}


def test_a_replan_in_mid_run_is_hidden_again(requester, operator, claude):
    run = asked(requester)
    failing = step(3, "wait", 2, seconds=0) | {"expect": {"contains": "never"}}
    second = step(4, "edit_file", path="reports/b.md", old=SECOND, new="done")
    claude.will(quoting(FIRST, failing), plan(second, explanation=SECOND))
    operator.act(run, "preview")
    assert (approve_preview(operator, run)["status"], operator.run(run)["version"]) == ("review", 2)
    assert SECOND in str(operator.run(run)["preview"])
    assert learnt(requester, run).keys() == {FIRST}


def test_why_planning_failed_is_hidden(requester, operator, claude):
    run = asked(requester)
    claude.otherwise = lambda request: say(
        "", stop_reason="refusal", stop_details={"type": "refusal", "explanation": FIRST}
    )
    assert FIRST in operator.act(run, "preview")["error"]
    assert learnt(requester, run) == {}


def test_a_question_and_a_reason_after_a_look_are_hidden_until_they_are_disclosed(requester, operator, claude):
    run, looking = asked(requester), use(("read_file", {"path": "reports/a.md"}))
    claude.will(looking, asks(f"Keep {FIRST}?", FIRST), declines(f"{SECOND} cannot go."))
    operator.act(run, "preview")
    declined = operator.act(run, "answer", question=1, answer=FIRST)
    assert (in_record(operator, run), in_record(requester, run)) == ({FIRST, SECOND}, set())
    assert SECOND not in requester.run(run)["error"]
    operator.act(run, "disclose", event=declined["undisclosed"])
    assert learnt(requester, run).keys() == {SECOND}


def test_a_paused_runs_revision_and_a_follow_up_give_away_nothing(requester, operator, claude, home):
    home.policy.write_text(ALL_TOOLS + 'confirm = ["wait"]\n')
    run, own = asked(requester, plan(step(1, "wait", seconds=0))), plan(step(1, "list_files"))
    operator.act(run, "preview")
    operator.approve(run)
    operator.act(run, "pause")
    claude.will(declines(FIRST), quoting(SECOND) | {"left_out": [SECOND]}, own)
    assert operator.act(run, "revise", version=1, comment="Change it")["paused"]
    assert operator.act(run, "revise", version=1, comment="Try again")["version"] == 2
    operator.act(run, "reject", version=2)
    assert (in_record(operator, run), in_record(requester, run)) == ({FIRST, SECOND}, set())
    requester.call("POST", "/runs", {"task": "More", "follows": run})
    work()
    assert re.findall(r"ended_as|\w+marker", str(claude.requests[-1]["messages"])) == ["ended_as"]


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("writer", ["planner", "preview"])
def test_text_that_is_being_written_is_hidden(requester, operator, claude, writer):
    gate, summing_up = threading.Event(), plan(step(1, "synthesize", instruction="Sum up."))
    run = asked(requester, summing_up if writer == "preview" else None)
    claude.will(say(as_model_writes(quoting(FIRST))[:-1], gate, "}"))
    operator.post(run, "preview")
    with working(gate):
        wait_for(Progress.objects.filter(text__contains=FIRST).exists)
        assert learnt(requester, run) == {}


def test_a_requesters_export_verifies_without_what_is_hidden(requester, operator, claude):
    run = asked(requester)
    claude.will(quoting(FIRST))
    operator.act(run, "preview")
    text, key = text_of(requester.request("GET", f"/runs/{run}/export")), keys.public_key()
    proof = verify_export(Reader("export", text.splitlines(), key), {})
    assert (proof.has_withheld, proof.count) == (True, len(operator.events(run)))
    assert other_verifier.verify(text, keys.as_pem(key)) == proof.count


def test_content_cannot_be_taken_out_of_an_export_by_calling_it_withheld(operator):
    lines = text_of(operator.request("GET", f"/runs/{operator.submit(copying('a'))}/export")).splitlines()
    forged = [lines[0], lines[1].replace(',"event":', ',"withheld":["task"],"event":'), *lines[3:]]
    with pytest.raises(BadFile, match="is not as the trusted key sealed it"):
        verify_export(Reader("export", forged, keys.public_key()), {})


def test_people_who_see_all_runs_get_restricted_content_in_events(requester, operator, auditor):
    run = asked(requester, copying("a"))
    operator.act(run, "preview")
    started, ended = (auditor.events(run, kind)[-1] for kind in ("step.started", "step.succeeded"))
    assert FIRST in str(started)
    assert FIRST in auditor.pages.get(f"/audit/events/run-{run}/{ended['seq']}").text


def test_the_items_of_a_previewed_loop_stay_hidden(requester, operator):
    lines = {"for_each": "${steps.1.items}"}
    copy = step(2, "write_file", path="reports/copy.md", content="${item.text}") | lines
    send = step(3, "count", tally="never", note="${item.text}") | lines
    run = asked(requester, plan(step(1, "search", query="marker", glob="reports/a.md"), copy, send))
    previewed = operator.act(run, "preview")["preview"]["steps"]
    assert [FIRST in str(each["items"]) for each in previewed[1:]] == [True, True]
    assert learnt(requester, run) == {}
