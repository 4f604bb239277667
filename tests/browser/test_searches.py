import threading

from playwright.sync_api import expect

from tests.support.browser import button, paste
from tests.support.helpers import plan
from tests.support.messages import KEY
from tests.support.thinker import search_step, thinker


def box(page, text):
    return page.locator("[data-thought]").filter(has=page.get_by_text(text, exact=True))


def test_branches_arrive_live_and_one_is_pruned(new_server, messages, visit):
    judged = threading.Event()

    def slow_judge(request):
        reply = thinker(request)
        reply.parts[:0] = [judged] if "verdict" in reply.parts[0] else []
        return reply

    messages.otherwise = slow_judge
    server = new_server(ANTHROPIC_API_KEY=KEY, ANTHROPIC_BASE_URL=messages.url).start()
    page = visit(server.admin_link)
    page.goto(f"{server.url}/runs/{server.api().submit(plan(search_step()))}")
    button(page, "Edit step").click()
    page.get_by_label("max_depth").fill("4")
    page.get_by_label("generate").select_option("sample")
    expect(page.locator(".estimate")).to_contain_text("At most 42 model calls")
    button(page, "Discard").click()
    button(page, "Hold after each level").click()
    expect(button(page, "Hold after each level")).to_have_attribute("aria-pressed", "true")
    page.locator("#approve").click()

    expect(box(page, "A")).to_contain_text("not judged yet")
    judged.set()
    expect(box(page, "A")).to_contain_text("sure")
    expect(button(page, "Continue the search")).to_be_visible()
    expect(page.locator(".tree .best > button > b").last).to_have_text("A")
    box(page, "A").click()
    expect(page.locator("#selected")).to_contain_text("It ends in A.")
    button(page.locator("#selected"), "Prune").click()
    expect(button(page.locator("#selected"), "Revive")).to_be_visible()
    button(page, "Continue the search").click()
    expect(box(page, "Answer: BA")).to_contain_text("sure")
    expect(box(page, "Answer: AA")).to_have_count(0)
    expect(button(page, "Continue the search")).to_be_visible()
    button(page, "Continue the search").click()
    expect(page.locator("#answer")).to_contain_text("Unverified")
    expect(page.locator(".tree .best > button > b").last).to_have_text("Answer: BA")


def test_a_schedule_takes_pasted_rows_and_ends_as_a_calendar(site, look_at):
    page = look_at("/runs/new")
    button(page, "Fit three meetings").click()
    expect(page.locator(".schedule")).to_contain_text("Monday 09:00\N{EN DASH}10:30")
    button(page, "Edit step").click()
    rows = "Person\tDay\tStart\tEnd\r\nSupport\tMonday\t10:30\t11:00\r\nLegal\tTuesday\t09:00\t10:00\r\n"
    paste(page.get_by_label("Busy: Person").last, rows)
    paste(page.get_by_label("Busy: Person").last, "Alice\nBernard")
    page.get_by_label("Meetings: People").first.fill('Design, Support, "Lee, Jo"')
    page.get_by_label("Meetings: Minutes").first.fill("30")
    button(page, "Save the step").click()
    button(page, "Approve version 2").click()
    expect(page.locator(".calendar")).to_contain_text("Kick-off 11:00 to 11:30")
    run = site.admin.run(int(page.url.rsplit("/", 1)[1]))
    problem = run["steps"][0]["args"]["problem"]
    assert {"Alice", "Bernard"} <= problem["busy"].keys()
    assert problem["meetings"][0]["people"] == ["Design", "Support", "Lee, Jo"]
    assert problem["busy"]["Legal"] == [{"day": "Tuesday", "start": "09:00", "end": "10:00"}]
