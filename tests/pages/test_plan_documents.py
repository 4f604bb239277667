"""The review of a plan that an outside agent hands in as a document."""

from dataclasses import replace

import pytest
from django.core.management import call_command

from runs.engine.plans.documents import block_with, blocks_of
from runs.models.notices import Notice
from runs.notifications.text import is_answered
from tests.support.inline import refusal
from tests.support.outside import Agent
from tests.support.pages import said

TEXT = "# Fix the cart\n\nRound **each** price.\n\n1. Change `cart.py`\n1. Run the tests\n"
HTMX = {"HX-Request": "true"}


@pytest.fixture
def agent(home, requester, settings):
    settings.AGENTUI = replace(home, webhook_url="http://127.0.0.1:9/never-sent")
    agent = Agent(requester)
    agent.begin(folder="/home/ann/shop")
    propose(agent, TEXT)
    return agent


def propose(agent, text):
    assert agent.decision("ExitPlanMode", plan=text, paths=["reports/"], commands=["pytest -q"]) == "pending"


def send(member, agent, path, **form):
    return member.pages.post(f"/runs/{agent.run}/calls/{path}", {"revision": 1} | form, headers=HTMX)


def read(member, agent, path=""):
    return said(member.pages.get(f"/runs/{agent.run}{path}", headers=HTMX))


def test_each_item_of_a_list_is_a_block_that_keeps_its_number():
    assert [each.words for each in blocks_of(TEXT)] == [
        "Fix the cart",
        "Round each price.",
        "Change cart.py",
        "Run the tests",
    ]
    assert '<ol start="2">' in blocks_of(TEXT)[3].html
    passages = ("**each** price", "each  price", "cart.py\nRun the", "cart.py\nRun away")
    assert [(found := block_with(TEXT, each)) and found.number for each in passages] == [2, 2, 3, None]


def test_a_first_plan_is_a_review_and_no_replan(agent, operator):
    assert "Review the plan" in said(operator.pages.get("/"))
    notice = Notice.objects.get()
    assert (notice.occasion, is_answered(notice)) == ("run.review", False)
    agent.decided_by(operator, "deny")
    assert is_answered(notice)
    propose(agent, TEXT)
    agent.decided_by(operator)
    assert agent.state["replans"] == 0
    assert "No run has been replanned" in said(operator.pages.get("/audit/replans"))
    propose(agent, f"{TEXT}1. Deploy\n")
    assert agent.state["replans"] == 1
    assert "A new plan, after one was approved" in said(operator.pages.get("/audit/replans"))


def test_sending_back_gives_the_model_each_comment_with_its_passage(agent, operator, requester):
    assert requester.post(agent.run, "calls/k1/comments", comment="Half up?", passage="each price").status_code == 201
    send(operator, agent, "1/comments", comment="And the linter", block=4)
    send(operator, agent, "1/comments", comment="Too short")
    assert "gets the comments if you send the plan back, but not if you approve it" in read(operator, agent)
    send(operator, agent, "1/decision", decision="deny", comment="Nearly")
    assert agent.answer()["message"].split("\n\n") == [
        "operator sent this plan back: Nearly",
        "Comments on the plan:",
        "> each price\nrequester: Half up?",
        "> Run the tests\noperator: And the linter",
        "operator: Too short",
        "Revise the plan, and submit it again.",
    ]
    propose(agent, f"{TEXT}1. Run the linter\n")
    assert "What changed since the plan that operator sent back The plan's text +1 −0" in read(operator, agent)


def test_a_comment_needs_a_waiting_plan_and_a_passage_of_it(agent, operator):
    def comment(key="k1", **body):
        return refusal(operator.post(agent.run, f"calls/{key}/comments", **{"comment": "Why?"} | body))

    assert comment(passage="Not there") == (422, "no_such_passage")
    assert refusal(agent.api.post(agent.run, "calls/k1/comments", comment="Looks safe")) == (403, "forbidden")
    assert comment(comment=" ") == (422, "empty_comment")
    agent.decided_by(operator)
    assert comment() == (409, "wrong_state")
    agent.ask("Bash", command="ls")
    assert comment("k2") == (409, "not_a_plan")


def test_an_edit_reaches_the_agent_and_comments_follow_their_passages(agent, operator):
    send(operator, agent, "1/comments", comment="Which ones?", block=4)
    edited = TEXT.replace("# Fix the cart\n", "# Fix the cart\n\nA new paragraph.\n")
    typed = {
        "arg.plan": edited.replace("\n", "\r\n"),
        "arg.paths": " reports/a.md \r\n\r\nreports/b.md",
        "arg.commands": "",
    }
    assert send(operator, agent, "1/edit", only_save=1, **typed).status_code == 200
    assert agent.answer()["decision"] == "pending"
    assert "Run the tests Comment operator" in read(operator, agent)
    send(operator, agent, "1/decision", decision="allow", revision=2)
    assert agent.answer()["args"] == {"plan": edited, "paths": ["reports/a.md", "reports/b.md"], "commands": []}
    assert "Edited, and approved by operator Fix the cart A new paragraph." in read(operator, agent)


@pytest.mark.parametrize("button", [{}, {"only_save": 1}])
def test_a_pattern_that_cannot_be_granted_is_named_and_not_saved(agent, operator, button):
    typed = {"arg.commands": "make; rm -r x"}
    assert "As typed, it is blocked" in said(send(operator, agent, "1/edit?check", **typed))
    assert send(operator, agent, "1/edit", **typed, **button).status_code == 422
    assert agent.calls[0]["revision"] == 1


def test_a_plan_runs_nothing_and_loads_nothing(agent, operator):
    propose(agent, "<script>alert(1)</script> ![x](http://127.0.0.1:9/x.png) [a](javascript:alert(1)) b\u202ec")
    page = operator.pages.get(f"/runs/{agent.run}").text
    assert [each for each in ("<script>alert", "<img", 'href="javascript', "\u202e") if each in page] == []


@pytest.mark.django_db(transaction=True)
def test_retention_removes_the_plan_and_its_comments(agent, operator):
    send(operator, agent, "1/comments", comment="Half up?", block=2)
    agent.decided_by(operator)
    agent.finish()
    call_command("forget", "--older-than", "0")
    text = " ".join(read(operator, agent, path) for path in ("", "/calls/1", "/record"))
    assert [each for each in ("price", "Half up", "pytest") if each in text] == []
    assert "The record holds no text of this plan." in text
