from html import escape

from tests.engine.test_markdown_plans import pasted


def submit(member, name):
    return member.pages.post("/runs/new", {"task": "Tidy up", "plan": pasted(name).decode()}, follow=True)


def test_the_reviewer_sees_what_was_left_out_of_a_pasted_plan(operator):
    page = submit(operator, "chat").text
    assert "is not run. Each step was given it as its notes" in page
    assert "Notes:\n- Do not touch .env.local\n- Risk: the file may be missing" in page


def test_an_ambiguous_plan_stays_in_the_box_with_its_cause(operator):
    answer = submit(operator, "sections")
    assert answer.status_code == 422
    assert "It is not clear which list holds the steps" in answer.text
    assert escape(pasted("sections").decode()) in answer.text
