"""The pages of a run that an outside agent carries out."""

import json

import pytest
from django.core.management import call_command
from django.db import connection
from django.test.utils import CaptureQueriesContext

from runs.live.pages import Page, feeds
from runs.live.parts import changed
from runs.models import Token
from tests.support.audit import rows_in
from tests.support.helpers import ALL_TOOLS, plan, step
from tests.support.inline import Member
from tests.support.outside import Agent, write_policy
from tests.support.pages import said

HTMX = {"HX-Request": "true"}
PLAN = plan(step(1, "scale", service="web", replicas=3), step(2, "announce", 1, text="Scaled"))
TABS = ("", "/files", "/changes", "/result", "/record", "/raw")


@pytest.fixture
def agent(home, requester):
    write_policy(home.policy)
    return Agent(requester)


@pytest.fixture
def departed(agent, operator):
    """Its first call asks for six replicas, where the plan has three."""
    agent.begin(PLAN, operator)
    agent.ask("scale", service="web", replicas=6)
    return agent


def read(member, agent, path=""):
    return said(member.pages.get(f"/runs/{agent.run}{path}", headers=HTMX))


def send(member, agent, path, **form):
    return member.pages.post(f"/runs/{agent.run}/calls/{path}", {"revision": 1} | form, headers=HTMX)


def inbox(member):
    return said(member.pages.get("/")).partition("Recent runs")[0]


def csv_of(member, path):
    return rows_in(b"".join(member.pages.get(path)))


def test_each_line_says_what_allowed_the_call_and_what_came_of_it(departed, operator):
    agent = departed
    send(operator, agent, "1/decision", decision="deny", comment="Too many")
    agent.ask("status", service="web")
    agent.report(output=[{"pod": "web-1", "ready": True}, {"pod": "web-2", "ready": False}])
    agent.ask("scale", service="web", replicas=3)
    agent.report(error="Exit 3\nno such cluster")
    agent.ask("announce", text="<b>Sorry</b>")
    send(operator, agent, "4/decision", decision="allow")
    agent.finish(result="Nothing was scaled.")
    page = read(operator, agent)
    for line in (
        "1 scale web replicas=6 by operator Refused operator refused this call: Too many",
        "2 status web by the policy Done",
        "3 scale web replicas=3 by step 1 of the plan Failed Exit 3 · no such cluster",
        "4 announce <b>Sorry</b> by operator No result reported",
        "Partly done 1 failed call 1 refused call 1 unreported call",
        "carried out by an outside agent · 2 departures",
        "Has a side effect Not done",
    ):
        assert line in page
    assert "2 status" not in read(operator, agent, "?show=failed")
    assert "pod ready web-1 true web-2 false" in read(operator, agent, "/calls/2")
    assert "Result, as the agent reported it Nothing was scaled." in read(operator, agent, "/result")


def test_claude_codes_calls_read_as_commands_and_diffs(requester, operator):
    agent = Agent(requester)
    agent.begin(folder="/srv/shop")
    agent.ask("Bash", command="pytest -q", description="Test")
    agent.decided_by(operator)
    agent.report(output={"stdout": "37 passed", "stderr": "", "interrupted": False})
    agent.ask("Edit", file_path="/srv/shop/reports/a.md", old_string="old\n", new_string="new\n")
    page = read(operator, agent)
    assert "reports/a.md Replaces one passage +1 −1 old new" in page
    assert "1 Bash pytest -q by operator Done 2 Edit reports/a.md Needs a decision" in page
    assert 'class="terminal"' in operator.pages.get(f"/runs/{agent.run}/calls/1", headers=HTMX).text


def test_a_huge_write_is_cut_on_its_card_and_whole_on_its_own_pages(requester, operator):
    agent, content = Agent(requester), "".join(f"line {number} of the report\n" for number in range(30_000))
    agent.begin(folder="/srv/shop")
    agent.ask("Write", file_path="/srv/shop/reports/a.md", content=content)
    page = operator.pages.get(f"/runs/{agent.run}").text
    assert (len(page) < 150_000, f'href="/runs/{agent.run}/calls/1/diff"' in page) == (True, True)
    assert "line 29999 of the report" in read(operator, agent, "/calls/1/diff?page=15")
    assert json.loads(operator.pages.get(f"/runs/{agent.run}/calls/1/arguments").text)["content"] == content
    opened = operator.pages.get(f"/runs/{agent.run}/calls/1", headers=HTMX).text
    assert (len(opened) < 150_000, "This is only the beginning of" in opened) == (True, True)


@pytest.mark.parametrize("end", [" ", "\n"])
def test_a_huge_value_is_cut_in_its_difference_and_its_edit_and_each_links_to_the_whole(end, home, agent, operator):
    planned, asked, edited = (
        f"{word} at length{end}" * n for word, n in (("plan", 3_000), ("ask", 30_000), ("edit", 30_000))
    )
    agent.begin(plan(step(1, "announce", text=planned)), operator)
    agent.ask("announce", text=asked)
    write_policy(home.policy, top="approvals = 2")
    assert agent.decided_by(operator, args={"text": edited}).status_code == 200
    address = f"/runs/{agent.run}/calls/1"
    for path, most in ((f"/runs/{agent.run}", 350_000), (address, 200_000)):
        page = operator.pages.get(path, headers=HTMX).text
        assert len(page) < most
        assert ("only the beginning of 450,000 characters" in page, "too long to show here" in page) == (True, True)
        for query, whole in (("", edited), ("?planned", planned), ("?revision=1", asked), ("?revision=2", edited)):
            assert f'href="{address}/arguments{query}"' in page
            assert json.loads(operator.pages.get(f"{address}/arguments{query}").text) == {"text": whole}


def test_a_small_edit_of_a_huge_value_is_shown_in_full(home, agent, operator):
    write_policy(home.policy, top="approvals = 2")
    text = "".join(f"line {number}\n" for number in range(10_000))
    agent.begin()
    agent.ask("announce", text=text)
    agent.decided_by(operator, args={"text": f"{text}Goodbye\n"})
    assert ("Goodbye" in read(operator, agent), "too long to show here" in read(operator, agent)) == (True, False)


def test_a_plan_sent_back_and_a_withdrawn_call_are_no_refused_calls(requester, operator):
    agent = Agent(requester)
    agent.begin(folder="/srv/shop")
    agent.ask("ExitPlanMode", plan="Tidy up")
    agent.decided_by(operator, "deny")
    agent.ask("Bash", command="ls")
    agent.api.post(agent.run, "calls/k2/withdrawal")
    assert "step" not in agent.ask("Read", file_path="/srv/shop/.env")["message"]
    assert "1 refused call " in read(operator, agent)
    assert "Tidy up by operator Sent back 2 Bash ls by the agent Withdrawn" in read(operator, agent)
    refused = read(operator, agent, "?show=refused")
    assert ("by the policy Refused" in refused, "Sent back" in refused, "Withdrawn" in refused) == (True, False, False)


def test_a_departure_is_shown_against_its_step_and_only_deciders_get_buttons(departed, operator, requester):
    shown = "It differs from step 1 in replicas. Step 1 service web replicas 6 Step 1 has 3"
    for member, offered in ((operator, "Refuse Edit… Allow"), (requester, "An operator decides this.")):
        page = read(member, departed)
        assert (shown in page, offered in page, "Refuse" in page) == (True, True, member is operator)


def test_an_edit_changes_only_what_was_typed_and_is_checked_first(departed, operator):
    assert "As typed, it is blocked" in said(send(operator, departed, "1/edit?check", **{"arg.replicas": "few"}))
    assert send(operator, departed, "1/edit", **{"arg.replicas": "few"}).status_code == 422
    assert departed.calls[0]["revision"] == 1
    assert send(operator, departed, "1/edit", **{"arg.replicas": "4"}).status_code == 200
    assert departed.answer()["args"] == {"service": "web", "replicas": 4}


def test_nobody_decides_on_a_revision_that_they_have_not_seen(home, departed, operator, admin):
    write_policy(home.policy, top="approvals = 2")
    departed.decided_by(admin, args={"service": "api", "replicas": 6})
    assert send(operator, departed, "1/decision", decision="allow").status_code == 409
    assert send(operator, departed, "1/decision", decision="allow", revision="").status_code == 422
    mine = {"arg.service": "web", "arg.replicas": "4"}
    met = send(operator, departed, "1/edit", **mine)
    assert (met.status_code, "admin edited this since you opened it" in met.text) == (409, True)
    send(operator, departed, "1/edit", despite=2, **mine)
    assert departed.calls[0]["args"] == {"service": "api", "replicas": 4}


def test_an_admin_overrides_with_a_reason(home, agent, operator, admin):
    write_policy(home.policy, allow='["status"]')
    agent.begin()
    agent.ask("scale", service="web", replicas=6)
    assert "It needs an edit, or an admin's override." in read(operator, agent)
    assert "Override and allow" in read(admin, agent)
    send(admin, agent, "1/decision", decision="allow", override="Agreed")
    assert agent.answer()["decision"] == "allow"


def test_a_held_call_says_why(agent, operator):
    agent.begin(PLAN)
    agent.ask("scale", service="web", replicas=3)
    assert "1 call with a side effect is held until the plan is approved." in read(operator, agent)
    agent.begin()
    operator.post(agent.run, "pause")
    agent.ask("scale", service="web", replicas=3)
    assert "held until the run is resumed" in read(operator, agent)


def test_the_inbox_leaves_out_whoever_has_allowed_it_or_is_barred(home, departed, operator, admin):
    third = Member("third", "operator")
    write_policy(home.policy, top="approvals = 2\nself_approval = false")
    departed.decided_by(operator)
    assert ["Decide on a call" in inbox(each) for each in (operator, admin, third)] == [False, True, True]
    assert "operator approved it." in read(admin, departed)
    assert "You have approved it. It needs 1 more approval." in read(operator, departed)
    send(admin, departed, "1/edit", only_save=1, **{"arg.replicas": "4"})
    assert ["Decide on a call" in inbox(each) for each in (operator, admin, third)] == [True, False, True]
    departed.ask("announce", text="Hello")
    assert "Decide on 2 calls" in inbox(admin)


def test_a_departure_is_among_the_replans(departed, operator, auditor):
    departed.decided_by(operator, args={"service": "web", "replicas": 4})
    departed.report()
    shown = "scale departed from step 1 Edited, and allowed by operator"
    for path in ("/audit/replans", "/audit/replans?kind=plan.departed", f"/runs/{departed.run}/changes"):
        assert shown in said(auditor.pages.get(path))
    assert shown not in said(auditor.pages.get("/audit/replans?kind=plan.drifted"))
    [row] = csv_of(auditor, "/audit/replans.csv")
    wanted = {"changes": "replicas: 3 → 6", "approved by": "operator", "call": "1", "tool": "scale", "result": "Done"}
    assert {name: row[name] for name in wanted} == wanted
    assert sum(int(day["replans: departures"]) for day in csv_of(auditor, "/audit/overview.csv")) == 1
    for event in operator.events(departed.run):
        assert auditor.pages.get(f"/audit/events/run-{departed.run}/{event['seq']}").status_code == 200
    assert "outside agent · 1 departure" in said(auditor.pages.get("/runs"))


def test_no_page_claims_what_it_cannot_know(agent, operator):
    approved_only = operator.call("POST", "/runs", {"task": "A task", "plan": PLAN, "execute": False})["id"]
    runs = [approved_only, agent.begin(), agent.begin(PLAN), agent.begin(PLAN, operator)]
    agent.finish()
    for run in runs:
        text = " ".join(said(operator.pages.get(f"/runs/{run}{tab}")) for tab in TABS)
        claims = ("Network none", "$0", "Changes nothing", "no named file", "Nothing has changed yet", "a worker")
        assert [each for each in (*claims, "Run again", "Follow up", "Revert…", "Preview") if each in text] == []
    assert operator.pages.post(f"/runs/{agent.run}/again").status_code == 409


def test_a_built_in_tools_call_shows_nothing_of_the_servers_file(home, agent, requester):
    home.policy.write_text(ALL_TOOLS)
    (home.workspace / "reports").mkdir()
    (home.workspace / "reports/a.md").write_text("marker\n")
    agent.begin()
    assert agent.decision("write_file", path="reports/a.md", content="new") == "pending"
    assert "marker" not in read(requester, agent) + read(requester, agent, "/calls/1")


@pytest.mark.django_db(transaction=True)
def test_every_page_opens_after_retention(departed, operator):
    departed.decided_by(operator, args={"service": "marker", "replicas": 4}, comment="marker")
    departed.report(output="marker", error="marker")
    departed.finish(result="marker")
    call_command("forget", "--older-than", "0")
    text = " ".join(read(operator, departed, path) for path in (*TABS, "/calls/1"))
    events = (f"/audit/events/run-{departed.run}/{each['seq']}" for each in operator.events(departed.run))
    text += "".join(said(operator.pages.get(path)) for path in events)
    text += said(operator.pages.get("/audit/replans")) + str(csv_of(operator, "/audit/replans.csv"))
    assert "marker" not in text
    assert "Its arguments and its result have been removed from the record." in text
    assert "Edited, and allowed by operator" in text


@pytest.mark.slow
def test_a_long_run_is_paged_and_costs_no_more_queries(agent, operator):
    def queries():
        with CaptureQueriesContext(connection) as made:
            read(operator, agent)
        return len(made)

    def parts():
        return feeds(Page("plan", agent.run), operator.user)[-1].parts()

    def ask(count):
        for number in range(count):
            agent.ask("scale", service="web", replicas=number)

    agent.begin()
    ask(12)
    few = queries()
    ask(63)
    assert queries() == few
    page = read(operator, agent)
    assert (page.count("The agent asks to call"), "65 more calls need" in page, "20 earlier" in page) == (
        10,
        True,
        True,
    )
    assert "50 scale web replicas=37 Needs a decision 25 later" in read(operator, agent, "?page=1")
    assert "70 The agent asks to call" in read(operator, agent, "?call=70")
    before = parts()
    agent.ask("status", service="web")
    assert {part.id for part in changed(before, parts()) if "calls" in part.id} == {"calls-from-71"}


def test_an_agent_token_is_made_on_the_account_page(operator):
    made = operator.pages.post(f"/team/{operator.user.pk}/tokens", {"label": "Hook", "for_agent": 1})
    assert "aui_agent_" in made.text
    assert Token.objects.get(label__isnull=False).is_for_agent
    assert said(operator.pages.get("/account")).count("Agent token") == 1
