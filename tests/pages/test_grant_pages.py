"""Giving a grant from a call, and the pages that list grants."""

import pytest
from bs4 import BeautifulSoup
from django.db import connection
from django.test.utils import CaptureQueriesContext

from tests.support.grants import day, exact, grant, statuses
from tests.support.inline import Member
from tests.support.outside import Agent

FOLDER = "/home/ann/shop"
POLICY = '[tools]\nallow = ["*"]\n[paths]\nwrite = ["**"]'


@pytest.fixture
def agent(home, requester):
    home.policy.write_text(POLICY)
    agent = Agent(requester)
    agent.begin(folder=FOLDER)
    return agent


def read(response):
    return BeautifulSoup(response.text, "html5lib")


def words(element):
    return " ".join(element.get_text().split())


class Form:
    """The form for the agent's latest call, as a browser would send it."""

    def __init__(self, member, agent):
        self.pages, self.url = member.pages, f"/runs/{agent.run}/calls/{len(agent.calls)}/grant"
        self.shown = page = read(self.pages.get(self.url))
        self.values = {each["name"]: each.text.replace("\n", "\r\n") for each in page.select("main textarea")}
        self.values |= {each["name"]: each.select_one("[selected]")["value"] for each in page.select("main select")}

    def type(self, changes):
        self.values |= changes
        self.shown = read(self.pages.post(self.url, self.values, headers={"HX-Request": "true"}))
        return words(self.shown)

    def give(self, **more):
        return self.pages.post(self.url, self.values | {"give": self.shown.select_one("[name=give]")["value"]} | more)


def args_of_grant(member):
    [given] = member.call("GET", "/grants")["items"]
    return {name: (each["match"], each["value"]) for name, each in given["args"].items()}


FREE = ("any", None)
OF_BASH = dict.fromkeys(("description", "timeout", "run_in_background"), FREE)


@pytest.mark.parametrize(
    ("tool", "args", "suggested"),
    [
        ("Bash", {"command": "pytest -q tests/a.py"}, {"command": ("command", ["pytest -q tests/*.py"])} | OF_BASH),
        ("Bash", {"command": "rm -r build/old"}, {"command": ("command", ["rm -r build/old"])} | OF_BASH),
        ("Bash", {"command": "bash tools/a.sh"}, {"command": ("command", ["bash tools/a.sh"])} | OF_BASH),
        ("Bash", {"command": "\nmake &&\r\nls"}, {"command": ("exact", "\nmake &&\r\nls")} | OF_BASH),
        (
            "Write",
            {"file_path": f"{FOLDER}/src/a.py", "content": "a"},
            {"file_path": ("path", ["src/**"]), "content": FREE},
        ),
        ("Write", {"file_path": f"{FOLDER}/a.py", "content": "a"}, {"file_path": ("path", ["a.py"]), "content": FREE}),
        (
            "deploy",
            {"to": "1", "n": 1, "<b>": [None]},
            {"to": ("exact", "1"), "n": ("exact", 1), "<b>": ("exact", [None])},
        ),
    ],
)
def test_the_suggested_pattern_is_narrow_and_releases_its_call(agent, operator, tool, args, suggested):
    assert agent.decision(tool, **args) == "pending"
    assert Form(operator, agent).give().url == f"/runs/{agent.run}"
    assert (args_of_grant(operator), agent.calls[0]["basis"]) == (suggested, "grant")


def test_the_form_says_what_a_pattern_covers_and_marks_what_people_refused(agent, operator):
    agent.ask("Bash", command="git push --force <b>x</b>")
    agent.ask("Bash", command="git push --force")
    agent.decided_by(operator, "deny")
    agent.ask("Bash", command="git push")
    form = Form(operator, agent)
    assert "is exactly git push" in words(form.shown)
    said = form.type({"value.command": "git push *"})
    assert "is git push with any further arguments" in said
    assert "let through 2 of the latest 3 calls" in said
    assert [words(each.a) for each in form.shown.select("#covered-calls .unwanted")] == [f"Run {agent.run}, call 2"]
    assert ("<b>x</b>" in said, form.shown.b) == (True, None)
    assert "amounts to any command" in form.type({"value.command": "git push\r\nenv *"})
    assert "does not cover call 3 itself" in form.type({"value.command": "ls"})
    assert "has a pipe" in form.type({"value.command": "ls | wc"})
    assert form.shown.select("[name=give]") == []


def test_only_the_pattern_that_was_shown_is_given_and_nothing_typed_is_lost(agent, operator):
    agent.ask("Bash", command="ls")
    form = Form(operator, agent)
    hasty = form.give(**{"value.command": "rm *"})
    assert (hasty.status_code, read(hasty).select_one("textarea").text, statuses(operator)) == (409, "rm *", [])
    late = form.give(lasts="until", until=day(31))
    assert (late.status_code, read(late).select_one("[name=until]")["value"]) == (422, day(31))
    form.give(lasts="until", until=day(3))
    [given] = operator.call("GET", "/grants")["items"]
    assert (given["owner"], given["run"], given["expires_at"][:10]) == ("requester", None, day(3))


def test_a_departure_offers_a_grant_only_where_one_could_cover_it(agent, operator, requester):
    agent.ask("Bash", command="ls")
    agent.ask("Bash", command="ls .claude")
    agent.ask("Bash", command="ls", dangerouslyDisableSandbox=True)
    agent.ask("ExitPlanMode", plan="# Plan")

    def offers(member):
        return [each["href"] for each in read(member.pages.get(f"/runs/{agent.run}")).select(".grant-offer a")]

    assert (offers(operator), offers(requester)) == ([f"/runs/{agent.run}/calls/1/grant"], [])


def test_a_typed_value_keeps_the_type_of_its_argument(agent, operator):
    agent.ask("deploy", to="a", count=1)
    form = Form(operator, agent)
    assert "Write it as JSON" in form.type({"value.count": "many"})
    form.type({"value.count": "2", "value.to": "2"})
    form.give()
    assert args_of_grant(operator) == {"to": ("exact", "2"), "count": ("exact", 2)}


def test_a_second_person_finds_a_grant_approves_it_and_revokes_it(agent, operator, requester, home):
    home.policy.write_text(f"approvals = 2\n{POLICY}")
    second = Member("second", "operator")
    agent.ask("Bash", command="ls")
    Form(operator, agent).give()

    def offered(member, url):
        return [words(each) for each in read(member.pages.get(url)).select("main :is(button, .button)")]

    people = (operator, second, requester)
    url = read(second.pages.get("/permissions")).select_one("#awaiting-grants .button")["href"]
    assert [offered(each, "/permissions") for each in people] == [["Revoke"], ["Review", "Revoke"], []]
    assert [offered(each, url) for each in people] == [["Revoke"], ["Approve this grant", "Revoke"], []]
    assert ["Tried on past calls" in each.pages.get(url).text for each in people] == [True, True, False]
    second.pages.post(f"{url}/approve")
    listed = words(read(second.pages.get("/permissions")).select_one("#current-grants"))
    assert "given by operator, second · allowed 1 call" in listed
    assert second.pages.post(f"{url}/revoke?list").url == "/permissions"
    assert "Revoked" in words(read(second.pages.get("/permissions")).select_one(".ended-grants"))


def test_the_list_takes_the_same_queries_for_any_number_of_grants(agent, operator):
    counts = []
    for number in range(3):
        grant(operator, "deploy", {"to": exact(number)}, run=agent.run)
        grant(operator, "deploy", {"to": exact(number)}, until=day(1), owner="requester")
        with CaptureQueriesContext(connection) as queries:
            listed = read(operator.pages.get("/permissions")).select("#current-grants li")
        counts.append(len(queries))
    assert (len(listed), len(set(counts))) == (6, 1)
    agent.finish()
    assert len(read(operator.pages.get("/permissions")).select(".ended-grants li")) == 3
