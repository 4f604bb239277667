import pytest
from playwright.sync_api import expect

from tests.support.browser import barriers, button
from tests.support.helpers import plan, step
from tests.support.schedules import DAYS, week

PHONE = {"viewport": {"width": 390, "height": 800}, "has_touch": True}


def two_meetings(days, hours, *lengths):
    meetings = [{"name": name, "people": [name], "minutes": n} for name, n in zip("AB", lengths, strict=True)]
    return {"problem": {"kind": "schedule", "days": days, "hours": hours, "meetings": meetings}, "strategy": "bfs"}


SEARCHES = {
    "24": {"problem": {"kind": "game24", "numbers": [2, 2, 2, 4]}},
    "433": two_meetings(DAYS[:1], ["06:00", "18:00"], 210, 60),
    "2,000": two_meetings(DAYS[:4], ["09:00", "17:00"], 30, 30),
    "week": {"problem": week()},
}


@pytest.fixture(scope="module")
def solved(site):
    runs = {name: site.admin.start(plan(step(1, "tree_search", **args))) for name, args in SEARCHES.items()}
    return {name: site.admin.until(run, "succeeded") for name, run in runs.items()}


def held(site, size):
    """The page of a search that holds after each level."""
    run = site.admin.submit(plan(step(1, "tree_search", **SEARCHES[size])))
    site.admin.call("POST", f"/runs/{run}/steps/1/hold", {"each_level": True})
    site.admin.approve(run, 1)
    return f"/runs/{run}"


def best(page):
    return page.locator(".tree .best > button")


def can_be_seen(box):
    """Whether all of it is on the screen, in letters that can be read, with nothing on top of it."""
    return box.evaluate(
        """box => {
            const {left, top, right, bottom} = box.getBoundingClientRect();
            const corners = [[left + 4, top + 4], [right - 4, bottom - 4]];
            return box.currentCSSZoom > 0.7 && corners.every(at => box.contains(document.elementFromPoint(...at)));
        }"""
    )


@pytest.mark.parametrize("size", ["24", "433", "2,000"])
def test_a_finished_search_opens_with_its_root_and_best_path_in_view(size, solved, look_at):
    page = look_at(f"/runs/{solved[size]['id']}")
    expect(page.locator(".tree")).to_contain_text(f"{size} thoughts")
    assert best(page).locator("b").all_inner_texts()[1:] == solved[size]["result"]["path"]
    assert all(map(can_be_seen, best(page).all()))
    assert "{" not in page.locator("#step-1 summary").inner_text()
    page.set_viewport_size(PHONE["viewport"])
    expect(page.locator(".tree.outline")).to_be_visible()
    page.locator(".tree").evaluate("tree => tree.scrollIntoView()")
    assert all(map(can_be_seen, best(page).all()))


def test_a_path_too_long_to_fit_across_runs_downwards(solved, look_at):
    page = look_at(f"/runs/{solved['week']['id']}")
    page.locator(".tree").evaluate("tree => tree.scrollIntoView()")
    assert [can_be_seen(box) for box in best(page).all()] == [True] * 11


def test_folded_branches_are_counted_and_any_of_2000_thoughts_can_be_reached(solved, look_at):
    page = look_at(f"/runs/{solved['2,000']['id']}")
    shown = page.locator("[data-thought]:visible")
    expect(shown).to_have_count(3)
    page.locator("#fold-1-0").get_by_text("63 more").click()
    expect(shown).to_have_count(66)
    page.get_by_label("Hide cut branches").uncheck()
    last = page.locator('[data-thought="1999"]')
    last.click()
    expect(page.locator("#selected strong")).to_have_text(last.locator("b").inner_text())
    page.locator("[data-view=follow]").click()
    assert all(map(can_be_seen, best(page).all()))


def test_a_tree_works_by_keyboard(solved, look_at):
    page = look_at(f"/runs/{solved['24']['id']}")
    page.get_by_label("Zoom in").focus()
    for key in ("Tab", "ArrowRight", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#selected strong")).to_have_text(solved["24"]["result"]["path"][1])
    expect(page.locator("#selected")).to_be_focused()
    assert barriers(page) == []
    page.keyboard.press("Escape")
    expect(best(page).nth(2)).to_be_focused()
    for key in ("ArrowDown", "Enter", "ArrowDown", "-"):
        page.keyboard.press(key)
    expect(page.locator(".tree .cut > button:focus")).to_be_visible()
    assert best(page).first.evaluate("box => box.currentCSSZoom") < 0.81
    page.get_by_label("Hide cut branches").uncheck()
    button(page, "Fit").click()
    assert page.locator(".port").evaluate("port => port.scrollHeight <= port.clientHeight + 1")


def test_on_a_phone_a_thoughts_panel_opens_above_the_bar(site, look_at):
    page = look_at(held(site, "24"), **PHONE)
    expect(button(page, "Continue the search")).to_be_visible()
    thought = page.locator('[data-thought="3"]')
    thought.tap()
    expect(button(page.locator("#selected"), "Prune")).to_be_visible()
    expect(thought).to_have_attribute("aria-current", "true")
    assert all(map(can_be_seen, [page.locator("#selected"), thought, button(page, "Continue the search")]))


def test_a_live_tree_follows_the_leading_path_until_the_person_moves(site, look_at):
    page = look_at(held(site, "433"))
    button(page, "Continue the search").click()
    expect(page.locator(".tree")).to_contain_text("433 thoughts")
    expect(page.locator("#heading")).to_contain_text("Search held")
    assert [can_be_seen(box) for box in best(page).all()] == [True] * 3

    page.get_by_label("Hide cut branches").uncheck()
    port = page.locator(".port")
    port.evaluate("port => port.scrollTo(0, 3000)")
    expect(page.locator("[data-view=follow]")).to_have_attribute("aria-pressed", "false")
    button(page, "Continue the search").click()
    expect(page.locator("#answer")).to_contain_text("Verified")
    assert port.evaluate("port => port.scrollTop") == 3000


@pytest.mark.parametrize("options", [{}, PHONE], ids=["desktop", "phone"])
def test_a_week_for_12_people_shows_every_meetings_name_time_and_people(options, solved, look_at):
    page, run = look_at(f"/runs/{solved['week']['id']}/result", **options), solved["week"]
    people = {meeting["name"]: ", ".join(meeting["people"]) for meeting in week()["meetings"]}
    for each in run["result"]["answer"]:
        name, time = each["name"], f"{each['start']} to {each['end']}"
        places = {".bookings li": f"{each['day']}, {time} {name} {people[name]}"}
        for selector, text in (places if options else places | {".calendar p": f"{name} {time}"}).items():
            entry = page.locator(selector, has_text=name)
            entry.evaluate("entry => entry.scrollIntoView({block: 'center'})")
            assert " ".join(entry.inner_text().split()) == text
            assert can_be_seen(entry)
            assert entry.evaluate("e => e.scrollWidth <= e.clientWidth && e.scrollHeight <= e.clientHeight")
    assert barriers(page) == []
