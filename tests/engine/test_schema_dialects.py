"""Patterns are ECMA-262, and schemas are usable in the forms that servers really write."""

import re
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from runs.engine.deadline import OutOfTime, time_limit
from runs.engine.matching import matches
from runs.engine.mcp.listed_tools import ListedTool
from runs.engine.policy.file import parse_policy
from runs.engine.schemas import breaches
from tests.engine.helpers import check, found, scope_of, seeded, step

POLICY = parse_policy().policy
SLOW, NAME = "^(a|aa)+$", "a" * 80 + "!"


def rule(pattern):
    return f"[tools]\n[[rules]]\nname = 'r'\nrequire.properties.content.pattern = '{pattern}'"


def allows(field, value, **root):
    tool = ListedTool({"name": "t", "inputSchema": root | {"properties": {"a": field}}}, POLICY)
    return not breaches(tool.input_schema, {"a": value})


ECMA = [
    (r"^\p{L}+$", "Zoë서울", "Zoë1"),
    (r"^(?<year>\d{4})-\k<year>$", "2024-2024", "2024-2025"),
    (r"^\d+$", "12", "١٢"),
    (r"^main$", "main", "main\n"),
    (r"^\u{1F600}.$", "😀😀", "😀"),
    (r"^[a\-c]\_\@\.\\d$", r"-_@.\d", r"b_@.\d"),
]
OTHER_DIALECTS = [
    (r"(?i)^main$", "MAIN", "other"),
    (r"\Aab\Z", "ab", "AabZ"),
    (r"^(?P<n>a)(?P=n)$", "aa", "ab"),
    (r"^[[:alpha:]]+$", "ab", "a]"),
    (r"^a{,2}$", "aa", "a{,2}"),
    (r"^a++$", "aa", "b"),
]


@pytest.mark.parametrize(("pattern", "good", "bad"), [*ECMA, *OTHER_DIALECTS, (r"^[\w-.]+$", "a-b.c", "a b")])
def test_a_servers_pattern_means_what_its_author_meant(pattern, good, bad):
    assert [allows({"pattern": pattern}, each) for each in (good, bad)] == [True, False]


@pytest.mark.parametrize(("pattern", "good", "bad"), ECMA)
def test_a_rules_pattern_is_ecma_262(root, pattern, good, bad):
    scope = scope_of(root, rule(pattern))
    reports = [found(check(scope, step(1, "write_file", path="reports/a.txt", content=each))) for each in (good, bad)]
    assert reports == [[], [(1, "args.content", "rule", "deny")]]


@pytest.mark.parametrize("pattern", [pattern for pattern, _, _ in OTHER_DIALECTS])
def test_a_rule_with_a_pattern_that_only_python_reads_is_an_error_that_says_what_to_write(pattern):
    error = parse_policy(rule(pattern)).error
    assert f"the pattern `{pattern}` is not ECMA-262" in error
    assert "Write it as JavaScript does" in error


def test_a_pattern_deep_in_a_draft_7_schema_is_named_too():
    with pytest.raises(ValueError, match=r"the pattern `\(` cannot be read"):
        allows({"items": [{"pattern": "("}]}, [])


@pytest.mark.parametrize("keyword", ["additionalProperties", "unevaluatedProperties"])
def test_names_of_properties_are_matched_as_ecma_262(keyword):
    schema = {"patternProperties": {r"^(?<first>\p{Lu})": {"type": "integer"}}, keyword: False}
    said = [(breach.path, breach.message) for breach in breaches(schema, {"Ä": 1, "Ö": "", "ü": 1})]
    assert said == [(("Ö",), "must be a whole number"), (("ü",), "is not a known argument")]


def test_other_users_of_the_library_keep_its_own_patterns():
    assert Draft202012Validator({"pattern": r"^\d$"}).is_valid("١")
    assert all(vars(module).get("re", re) is re for name, module in sys.modules.copy().items() if "jsonschema" in name)


def test_half_a_character_can_be_matched():
    assert matches("^a.$", "a\ud800")


def test_slow_patterns_are_stopped_and_other_threads_get_their_own_answers():
    def ask(number):
        if number % 50:
            return matches(f"^{number}$", str(number)) and not matches(f"^{number}$", "other")
        with pytest.raises(OutOfTime), time_limit(0.05):
            matches(SLOW, NAME)
        return True

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(ask, range(100)))


def test_many_patterns_that_are_each_quick_enough_share_one_deadline():
    with pytest.raises(OutOfTime), time_limit(0.2):
        any(matches(SLOW, "a" * 26 + f"!{number}") for number in range(500))


@pytest.mark.parametrize("root", [{}, {"$schema": "http://json-schema.org/draft-04/schema#"}])
def test_draft_4_bounds_hold(root):
    field = {"minimum": 0, "exclusiveMinimum": True, "maximum": 5, "exclusiveMaximum": False}
    assert [allows(field, each, **root) for each in (0, 0.5, 5, 6)] == [False, True, True, False]


def test_a_pair_is_understood_though_no_draft_is_declared():
    pair = {"items": [{"type": "string"}, {"type": "integer"}]}
    assert [allows(pair, each) for each in (["a", 1], [1, 1])] == [True, False]


def test_null_for_a_keyword_is_no_keyword_but_null_as_data_stays():
    field = {"description": None, "const": {"exclusiveMinimum": True, "b": None}}
    assert [allows(field, each, required=None) for each in (field["const"], {})] == [True, False]


def test_a_broken_output_schema_does_not_cost_the_tool():
    assert ListedTool({"name": "t", "outputSchema": {"type": "thing"}}, POLICY).output_schema({}) == {}


LEAVES = st.sampled_from(
    [
        *({"properties": {name: {"type": "integer"}}} for name in "abc"),
        *({"required": [name]} for name in "ab"),
        {"patternProperties": {"^[bc]": {"type": "string"}}},
        {"additionalProperties": {"type": "integer"}},
        {"properties": {"a": True}, "additionalProperties": False},
        {"$ref": "#/$defs/shared"},
    ]
)
SCHEMAS = st.recursive(
    LEAVES,
    lambda inner: (
        st.dictionaries(st.sampled_from(["allOf", "anyOf", "oneOf"]), st.lists(inner, min_size=1, max_size=2))
        | st.dictionaries(st.sampled_from(["if", "then", "else", "not"]), inner)
        | inner.map(lambda part: {"dependentSchemas": {"a": part}})
    ),
    max_leaves=5,
)


@seeded
@given(SCHEMAS, LEAVES, st.dictionaries(st.sampled_from("abcd"), st.sampled_from([1, "x"])))
def test_unevaluated_properties_agree_with_the_library(parts, own, value):
    schema = parts | own | {"$defs": {"shared": {"properties": {"d": True}}}, "unevaluatedProperties": False}
    assert (not breaches(schema, value)) == Draft202012Validator(schema).is_valid(value)
