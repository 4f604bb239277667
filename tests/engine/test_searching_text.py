import unicodedata
from itertools import chain, repeat
from types import SimpleNamespace

import pytest
import regex
from hypothesis import given
from hypothesis import strategies as st

from runs.engine.planners.brief import Brief
from runs.engine.planners.offline import plan_offline
from runs.engine.tools import search
from runs.engine.tools.line_search import LineSearch
from tests.engine.helpers import check, found, put, read, run, scope_of, seeded, step

PIECES = [
    *("a", "b", " ", "^", "$", ".", ".*", r"\s", r"\s*", r"\s++", r"\W", r"\S+", r"\b", r"\B", r"\n", "[^a]", "[^a]*"),
    *(r"\A", r"\Z", r"(?!\s)", r"(?<!\s)", "(?=a)", "(?:a|$)", "|", "b?", r"(?>\s*)"),
]
both_ways = pytest.mark.parametrize(("stored", "typed"), [("NFD", "NFC"), ("NFC", "NFD")])
spelt = unicodedata.normalize


def hits(scope, query, **args):
    return [(item["path"], item["line"], item["text"]) for item in run(scope, "search", query=query, **args)["items"]]


@seeded
@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=4), st.lists(st.text("aAb \n", max_size=12), min_size=9))
def test_a_pattern_finds_the_lines_that_it_would_find_one_by_one(pieces, texts):
    pattern = "".join(pieces)
    for text in texts:
        lines = text.removesuffix("\n").split("\n") if text else []
        expected = [index for index, line in enumerate(lines) if regex.search(pattern, line, regex.IGNORECASE)]
        assert list(LineSearch(pattern, is_regex=True).hits(text)) == expected


@pytest.mark.slow
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_text_is_found_however_its_file_was_saved(tmp_path, encoding, line_end):
    lines = ["Menu for the week", "Le café de la gare est fermé à cause de la fête.", ""]
    data = line_end.join(lines).encode(encoding)
    scope = scope_of(put(tmp_path, {"menu.txt": data, ".env": data}))
    assert hits(scope, "CAFÉ") == hits(scope, "La Gare") == [("menu.txt", 2, lines[1])]
    assert hits(scope, "^menu.*week$", regex=True) == [("menu.txt", 1, lines[0])]


def test_a_search_that_runs_out_of_time_gives_what_it_found_and_says_that_it_is_cut(tmp_path, monkeypatch):
    scope = scope_of(put(tmp_path, dict.fromkeys("abc", "needle")))
    moments = chain([0, 1, 2], repeat(1_000))
    monkeypatch.setattr(search, "time", SimpleNamespace(monotonic=lambda: next(moments)))
    output = run(scope, "search", query="needle")
    assert ([item["path"] for item in output["items"]], output["truncated"]) == (["a", "b"], True)


@pytest.mark.parametrize(("name", "value"), [("query", "one\ntwo"), ("glob", "!*.md")])
def test_a_search_that_could_find_nothing_is_refused(scope, name, value):
    report = check(scope, step(1, "search", **{"query": "one", name: value}))
    assert found(report) == [(1, f"args.{name}", "invalid_argument", "deny")]


@both_ways
def test_text_and_names_are_found_however_their_accents_are_encoded(tmp_path, stored, typed):
    name, line = spelt(stored, "résumé/한글.md"), spelt(stored, "Đường dẫn")
    scope = scope_of(put(tmp_path, {name: f"first\n{line}\n"}))
    assert hits(scope, spelt(typed, "đường"), glob=spelt(typed, "résumé/한*")) == [(name, 2, line)]
    assert hits(scope, spelt(typed, "d[ẫa]n$"), regex=True) == [(name, 2, line)]
    assert [item["path"] for item in run(scope, "list_files", path=spelt(typed, "résumé"))["items"]] == [name]


def test_a_long_decomposed_line_is_cut_around_its_match(tmp_path):
    scope = scope_of(put(tmp_path, {"a.txt": spelt("NFD", "ẫ" * 2_000 + "needle" + "ẫ" * 2_000)}))
    assert "needle" in hits(scope, "needle")[0][2]


@both_ways
def test_a_path_leads_to_the_existing_file_however_its_accents_are_encoded(tmp_path, stored, typed):
    name, path = (spelt(form, "reports/été/café.md") for form in (stored, typed))
    scope = scope_of(put(tmp_path, {name: "one\n"}))
    assert found(check(scope, read(1, path))) == []
    run(scope, "edit_file", path=path, old="one", new="two")
    run(scope, "write_file", path=path, content="three\n", mode="append")
    run(scope, "write_file", path=spelt(typed, "reports/été/new.md"), content="")
    assert run(scope, "read_file", path=path) == (tmp_path / name).read_text() == "two\nthree\n"
    assert len(list(tmp_path.rglob("*"))) == 4


def test_where_both_spellings_exist_each_names_its_own_file(tmp_path):
    scope = scope_of(put(tmp_path, {spelt(form, "café.md"): form for form in ("NFC", "NFD")}))
    if len(list(tmp_path.iterdir())) == 1:
        pytest.skip("this file system takes the two spellings for one name")
    assert [run(scope, "read_file", path=spelt(form, "café.md")) for form in ("NFC", "NFD")] == ["NFC", "NFD"]


@both_ways
def test_the_offline_planner_finds_a_named_file_however_its_accents_are_encoded(tmp_path, stored, typed):
    name = spelt(stored, "docs/résumé.md")
    plan = plan_offline(Brief(spelt(typed, "Explain résumé.md")), scope_of(put(tmp_path, {name: "text"})))
    assert plan.steps[0].args == {"path": name}
