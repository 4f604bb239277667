"""Diffs and findings about files, as pages show them."""

import re

from django.template.loader import render_to_string

from runs.models import ResolvedCall
from tests.pages.test_fixes import click, offered
from tests.support.diffs import diff_lines
from tests.support.helpers import plan, step
from tests.support.inline import codes

PATH = "reports/a.txt"
KOREAN = "이름,도시\r\n가게,x\r\n"


def saved(home, data):
    (home.workspace / "reports").mkdir(exist_ok=True)
    (file := home.workspace / PATH).write_bytes(data)
    return file


def write(content):
    return plan(step(1, "write_file", path=PATH, content=content))


def test_one_click_names_the_guessed_encoding_and_the_edit_is_saved_in_it(home, operator):
    file = saved(home, KOREAN.encode("cp949"))
    run = operator.submit(plan(step(1, "edit_file", path=PATH, old="x", new="서울")))
    assert codes(operator.run(run)) == ["needs_encoding"]
    click(operator, run, "Use the encoding `cp949`")
    assert diff_lines(operator.pages.get(f"/runs/{run}").text) == [" 이름,도시", "-가게,x", "+가게,서울"]
    assert operator.approve(run)["status"] == "succeeded"
    assert file.read_bytes() == KOREAN.replace("x", "서울").encode("cp949")


def test_encoding_that_the_file_plainly_does_not_have_can_be_left_out_with_one_click(home, operator):
    saved(home, KOREAN.encode())
    run = operator.submit(plan(step(1, "read_file", path=PATH, encoding="cp1252")))
    assert list(offered(operator, run)) == ["Leave out `encoding`"]
    click(operator, run, "Leave out `encoding`")
    assert codes(operator.run(run)) == []


def test_step_whose_path_came_from_an_earlier_one_says_that_the_encoding_was_guessed(home, operator):
    saved(home, KOREAN.encode("cp949"))
    run = operator.execute(
        plan(step(1, "list_files", path="reports"), step(2, "read_file", 1, path="${steps.1.items[0].path}"))
    )
    assert run["status"] == "succeeded"
    assert "read as cp949, which is a guess" in operator.pages.get(f"/runs/{run['id']}").text


def test_whole_diff_is_shown_only_to_those_whose_card_has_it(home, requester, operator):
    saved(home, b"private\n")
    run = requester.submit(write("new\n"))
    assert diff_lines(operator.pages.get(f"/runs/{run}/steps/1/diff").text) == ["-private", "+new"]
    answer = requester.pages.get(f"/runs/{run}/steps/1/diff")
    assert (answer.status_code, "private" in answer.text) == (404, False)
    assert operator.pages.get(f"/runs/{run}/steps/2/diff").status_code == 404


def test_secret_in_a_diff_is_masked_before_and_after_the_run(home, operator):
    saved(home, f"token = {operator.token}\nold\n".encode())
    run = operator.submit(plan(step(1, "edit_file", path=PATH, old="old", new="new")))
    for _ in range(2):
        for address in (f"/runs/{run}", f"/runs/{run}/steps/1/diff"):
            assert diff_lines(operator.pages.get(address).text) == [" token = [secret]", "-old", "+new"]
        if operator.run(run)["status"] == "review":
            operator.approve(run)


def test_a_renamed_word_is_marked_in_both_lines_though_it_is_most_of_them(home, operator):
    saved(home, b"def want_bytes(\n")
    run = operator.submit(write("def ensure_bytes(\n"))
    page = operator.pages.get(f"/runs/{run}").text
    assert re.findall(r"<mark>(.*?)</mark>", page) == ["want_bytes", "ensure_bytes"]


def test_changed_words_line_ends_and_a_missing_final_newline_are_shown(home, operator):
    saved(home, b"<b> is 3 now\nlast\n")
    run = operator.submit(write("<b> is 4 now\r\nlast"))
    page = operator.pages.get(f"/runs/{run}").text
    assert re.findall(r'data-new="\d*">\s*<span>(.*?)</span>', page) == [
        "&lt;b&gt; is <mark>3</mark> now<small>LF</small>",
        "last<small>LF</small>",
        "&lt;b&gt; is <mark>4</mark> now<small>CRLF</small>",
        "last<small>no final newline</small>",
    ]


def test_diff_stored_by_the_first_release_still_renders():
    lines = [{"kind": kind, "text": text} for kind, text in [("same", "a"), ("gap", ""), ("added", "b")]]
    stored = {"path": PATH, "note": "Changes the file", "lines": lines, "added": 9, "removed": 0, "hidden": 8}
    shown = ResolvedCall.model_validate({"args": {}, "preview": stored})
    page = render_to_string("parts/file_diff.html", {"file_diff": shown.preview})
    assert diff_lines(page) == [" a", "+b"]
    assert "8 more lines were not recorded" in page
