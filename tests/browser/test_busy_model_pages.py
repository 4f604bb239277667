import threading

from playwright.sync_api import expect

from tests.support.browser import button, live
from tests.support.helpers import ALL_TOOLS, plan, step
from tests.support.messages import KEY, Fail, as_model_writes, say


def test_the_page_says_when_the_planner_or_a_step_waits_for_the_model(new_server, messages, visit):
    overloaded, plan_may_end = Fail(529, "overloaded_error", "Overloaded", headers={}), threading.Event()
    messages.otherwise = lambda _: overloaded
    server = new_server(ANTHROPIC_API_KEY=KEY, ANTHROPIC_BASE_URL=messages.url).start()
    server.policy.write_text(ALL_TOOLS)
    api = server.api()
    page = visit(server.admin_link)
    run = api.submit()
    page.goto(f"{server.url}/runs/{run}")
    notice = live(page).get_by_role("status").filter(has_text="Waiting to try again")
    expect(notice).to_contain_text("529: Overloaded")

    messages.will(say(as_model_writes(plan(step(1, "agent", goal="Answer"))), plan_may_end))
    expect(notice).to_have_count(0)
    plan_may_end.set()
    api.until(run, "review")
    api.approve(run, 1)
    expect(page.locator("#step-1")).to_contain_text("529: Overloaded. Waiting to try again")

    button(page, "Cancel run").click()
    button(page.get_by_role("dialog"), "Cancel the run").click()
    api.until(run, "cancelled")
    expect(notice).to_have_count(0)
