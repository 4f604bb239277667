"""Each input here would take minutes, or all the memory, if nothing stopped it."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft202012Validator
from pathspec import GitIgnoreSpec

from runs.engine import schemas
from runs.engine.deadline import OutOfTime, time_limit
from runs.engine.plans import syntax
from runs.engine.plans.reader import read_plan
from runs.engine.plans.unreadable import Unreadable
from runs.engine.policy.patterns import Patterns
from runs.engine.schemas import breaches, schema_fault
from runs.engine.toolkit.errors import ToolError
from runs.engine.tools import line_search
from runs.engine.values import CUT_MARK, bounded, storable
from tests.engine.helpers import check, found, put, read, run, scope_of, seeded, step
from tests.support.capped import capped

pytestmark = pytest.mark.slow


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(schemas, "CHECK_SECONDS", 0.15)


def filled(unit, head="", tail=""):
    return head + unit * (990_000 // len(unit)) + tail


def refusal_of(function, *arguments, error=Unreadable, **named):
    def refusal():
        with pytest.raises(error) as raised:
            function(*arguments, **named)
        return str(raised.value)

    return capped(refusal)


PLANS = {
    "size": (filled("xx") * 2, "larger than 1 MB"),
    "JSON steps": (filled("{},", '{"steps": [', "{}]}"), "the limit is 1,000"),
    "YAML steps": (filled("- tool: wait\n", "steps:\n"), "more than 1,000 steps"),
    "YAML list": (filled("- Wait\n"), "more than 1,000 steps"),
    "JSON depth": (filled('{"a":'), "32 levels"),
    "YAML depth": (filled("- "), "32 levels"),
    "YAML brackets": (filled("[", "steps: "), "32 levels"),
    "YAML values": (filled("1,", "steps:\n- args: {a: [", "]}"), "50,000 keys and values"),
    "aliases": ("steps:\n- &a0 []\n" + "".join(f"- &a{n + 1} [*a{n}, *a{n}]\n" for n in range(28)), "aliases"),
    "fence": (filled(" ", "```", "!"), "No plan was found"),
}


@pytest.mark.parametrize("name", PLANS)
def test_a_plan_past_a_limit_is_refused(name, monkeypatch):
    monkeypatch.setattr(syntax, "READ_SECONDS", 60)  # so that the limit in question is the one that is met
    text, said = PLANS[name]
    assert said in refusal_of(read_plan, text)


def test_a_text_with_many_slow_blocks_is_refused(monkeypatch):
    monkeypatch.setattr(syntax, "READ_SECONDS", 0.1)
    assert "too long to read" in refusal_of(read_plan, "\n" * 900_000 + "```\nsteps: []\n```\n" * 50)


def test_yaml_at_the_limits_is_read():
    assert len(read_plan("steps:\n" + "- tool: wait\n" * 1000).steps) == 1000
    assert read_plan("steps:\n- args:\n    a: " + "[" * 28 + "1" + "]" * 28).steps


def test_a_huge_output_is_cut():
    value, is_cut = capped(lambda: bounded(storable({"text": "é" * 20_000_000})))
    assert (is_cut, value.endswith(CUT_MARK), len(value.encode()) <= 1_000_000) == (True, True, True)


SLOW, NAME = "^(a|aa)+$", "a" * 80 + "!"
DOUBLING = {f"d{n}": {"anyOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(40)} | {"d40": False}
DRAFT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
SCHEMAS = {
    "pattern": ({"pattern": SLOW}, NAME),
    "under not": ({"not": {"pattern": SLOW}}, NAME),
    "under $schema": ({"allOf": [DRAFT | {"pattern": SLOW}]}, NAME),
    "propertyNames": ({"propertyNames": {"pattern": SLOW}}, {NAME: 1}),
    "patternProperties": ({"patternProperties": {SLOW: {}}}, {NAME: 1}),
    "additionalProperties": ({"additionalProperties": False, "patternProperties": {SLOW: {}}}, {NAME: 1}),
    "unevaluatedProperties": ({"unevaluatedProperties": False, "patternProperties": {SLOW: {}}}, {NAME: 1}),
    "unevaluatedItems": ({"unevaluatedItems": False, "items": True}, [0] * 400_000),
    "repeats": ({"pattern": "(?i)((a{1000}){1000}){1000}"}, "a"),
    "references": ({"$ref": "#/$defs/d0", "$defs": DOUBLING}, 1),
    "anyOf": ({"anyOf": [False] * 50_000}, "x" * 900_000),
    "oneOf": ({"oneOf": [False] * 50_000}, "x" * 900_000),
    "allOf": ({"allOf": [False] * 50_000}, "x" * 900_000),
    "enum": ({"items": {"enum": list(range(20_000))}}, [19_999] * 100_000),
}


@pytest.mark.parametrize("name", SCHEMAS)
def test_a_schema_that_would_run_for_minutes_is_a_breach(name, impatient):
    [breach] = capped(lambda: breaches(*SCHEMAS[name]))
    assert breach.message.startswith("cannot be checked")


def test_many_items_are_found_to_be_unique():
    items = [{"n": n} for n in range(50_000)]
    assert capped(lambda: [len(breaches({"uniqueItems": True}, each)) for each in (items, [*items, {"n": 0}])]) == [
        0,
        1,
    ]


def test_a_schema_that_is_itself_slow_to_check_is_refused(impatient):
    assert capped(lambda: schema_fault({"type": [{"n": n} for n in range(30_000)]}))
    assert "takes too long" in capped(lambda: schema_fault({"allOf": [{}] * 300_000}))


def test_a_slow_rule_blocks_the_plan_at_its_field(root, impatient):
    scope = scope_of(root, f'[tools]\n[[rules]]\nname = "slow"\nrequire.properties.query.pattern = "{SLOW}"')
    report = capped(lambda: check(scope, step(1, "search", query=NAME)))
    assert found(report) == [(1, "args.query", "rule", "deny")]
    assert "takes too long" in report.findings[0].message


@pytest.mark.parametrize(("tool", "args"), [("read_file", {"path": 1}), ("tree_search", {"problem": 1, "beam": "x"})])
def test_arguments_that_cannot_be_checked_are_not_used(scope, impatient, tool, args):
    unknown = {f"name{n}": 0 for n in range(30_000)}
    assert capped(lambda: check(scope, step(1, tool, **args, **unknown)).blocked)


def test_a_limit_on_many_checks_stops_them_all():
    with pytest.raises(OutOfTime), time_limit(0.05):
        breaches({"pattern": SLOW}, NAME)


def test_a_plan_with_many_slow_steps_is_blocked_once(root, impatient, monkeypatch):
    monkeypatch.setattr("runs.engine.checks.plan.PLAN_SECONDS", 0.3)
    scope = scope_of(root, f'[tools]\n[[rules]]\nname = "slow"\nrequire.properties.query.pattern = "{SLOW}"')
    report = capped(lambda: check(scope, *(step(n, "search", query=NAME) for n in range(1000))))
    assert found(report) == [(None, "steps", "invalid_plan", "deny")]


def test_a_slow_search_is_stopped(root, monkeypatch):
    monkeypatch.setattr(line_search, "_LINE_SECONDS", 0.1)
    scope = scope_of(put(root, {"a.txt": NAME}))
    assert "takes too long" in refusal_of(run, scope, "search", query=SLOW, regex=True, error=ToolError)


@pytest.mark.parametrize(
    ("pattern", "path"), [("*a" * 12 + "*b", "a" * 250), ("**/a/" * 12 + "b", "a/" * 200 + "c")], ids=["*", "**"]
)
def test_a_path_pattern_with_many_wildcards_is_quick(root, pattern, path):
    scope = scope_of(root, f'[tools]\n[paths]\ndeny = ["{pattern}"]')
    codes = capped(lambda: [check(scope, read(1, each)).findings[0].code for each in (path, path[:-1] + "b")])
    assert codes == ["missing_file", "path_denied"]


def test_an_endless_glob_is_refused(scope):
    report = capped(lambda: check(scope, step(1, "list_files", glob="*a" * 400_000)))
    assert found(report) == [(1, "args.glob", "invalid_argument", "deny")]


def paths_of(*pieces):
    name = st.lists(st.sampled_from(pieces), min_size=1, max_size=5).map("".join)
    return st.lists(name | st.sampled_from(pieces), min_size=1, max_size=6).map("/".join)


@seeded
@given(
    st.lists(st.tuples(st.sampled_from(["", "!", "/"]), paths_of("a", "b", "*", "**", "?", "[ab]")), max_size=3),
    st.lists(paths_of("a", "b"), min_size=5),
)
def test_path_patterns_match_what_the_library_matches(patterns, paths):
    lines = ["".join(pattern) for pattern in patterns]
    ours, theirs = Patterns(lines), GitIgnoreSpec.from_lines(lines, backend="simple")
    assert [bool(ours.match(path)) for path in paths] == [theirs.match_file(path) for path in paths]


@pytest.mark.parametrize("keyword", ["anyOf", "oneOf"])
@pytest.mark.parametrize("value", [None, 1, [1, True], [1, 1.0], [{"a": [0]}, {"a": [0]}], [[], {}], "text"])
def test_the_keywords_that_are_our_own_agree_with_the_library(keyword, value):
    schema = {keyword: [{"type": "array", "uniqueItems": True}, {"type": ["string", "null"]}, {"const": None}]}
    assert (not breaches(schema, value)) == Draft202012Validator(schema).is_valid(value)
