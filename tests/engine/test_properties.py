import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runs.engine.checks.plan import check_plan
from runs.engine.plans.diff import diff_plans
from runs.engine.plans.graph import Graph
from runs.engine.plans.reader import read_plan
from runs.engine.plans.references import escape, fill, uses
from runs.engine.plans.unreadable import Unreadable
from runs.engine.toolkit.paths import Access
from runs.engine.tools import BUILT_IN
from tests.engine.helpers import put, scope_of, seeded, step

pytestmark = pytest.mark.slow


def made_of(*pieces, most=12):
    return st.lists(st.sampled_from(pieces), max_size=most).map("".join)


texts = st.text(max_size=8) | made_of("$", "${", "}", "steps.1", "${steps.2}", ".", "[0]", "\n", "```", '"', "- ")
scalars = st.none() | st.booleans() | st.integers(-(2**52), 2**52) | st.floats(-1e9, 1e9) | texts
values = st.recursive(scalars, lambda v: st.lists(v, max_size=3) | st.dictionaries(texts, v, max_size=3), max_leaves=4)
names = st.sampled_from(sorted({name for tool in BUILT_IN for name in tool.input_schema["properties"]}))
steps = st.fixed_dictionaries(
    {
        "id": st.integers(1, 5),
        "description": texts,
        "tool": st.sampled_from([tool.name for tool in BUILT_IN]),
        "args": st.dictionaries(names, values, max_size=3),
        "depends_on": st.lists(st.integers(1, 6), max_size=2),
    }
)
plans = st.lists(steps, min_size=1, max_size=3, unique_by=lambda each: each["id"]).map(lambda s: {"steps": s})
syntax = made_of(
    *("steps:", '"steps"', "- ", "id: 1", "args:", "\n", "\n\n", "  ", "```", "---", "&a ", "*a", "<<: ", "? ", "!"),
    *"{}[],:\"'|#%\\\t\0",
    *("word", "\ud800", "1e999"),
    most=16,
)
paths = made_of("src", "..", ".", "/", "\\", "/", ".env", ".GIT", "out", "loop", "inner", "a.pem", " ", most=8)


@pytest.fixture(scope="module")
def linked(tmp_path_factory):
    root = put(tmp_path_factory.mktemp("linked") / "workspace", {"src/a.txt": "a", ".env": "secret"})
    for name, target in {"out": root.parent, "inner": "src", "loop": "loop"}.items():
        (root / name).symlink_to(target)
    return scope_of(root)


@seeded
@given(plans, st.sampled_from(["{}", "Here:\n{}\nDone.", "```json\n{}\n```", "It is {}."]), st.sampled_from([None, 0]))
def test_plan_survives_a_round_trip(data, wrapping, indent):
    plan = read_plan(data)
    again = read_plan(wrapping.format(json.dumps(plan.data(), indent=indent)))
    assert (again.data(), again.hash) == (plan.data(), plan.hash)
    assert not diff_plans(plan, again)


@seeded
@given(plans)
def test_hash_ignores_order_and_sees_content(data):
    turned = [dict(reversed(each.items())) for each in reversed(data["steps"])]
    assert read_plan(turned).hash == read_plan(data).hash
    turned[0]["description"] += "!"
    assert read_plan(turned).hash != read_plan(data).hash


@seeded
@given(plans, st.booleans(), st.sampled_from(["", "Here:\n", "```json\n"]), st.floats(0, 1, exclude_max=True))
def test_cut_off_json_is_never_completed(data, bare, before, share):
    text = json.dumps(data["steps"] if bare else data)
    with pytest.raises(Unreadable):
        read_plan(before + text[: int(len(text) * share)])


@pytest.mark.parametrize("sources", [syntax, syntax.map("steps:\n- ".__add__), st.binary(max_size=40), values])
def test_anything_is_a_plan_or_unreadable(sources):
    @seeded
    @given(sources)
    def read(source):
        try:
            outcome = read_plan(source).hash
        except Unreadable as error:
            outcome = str(error)
        assert outcome.encode()

    read()


@seeded
@given(plans)
def test_any_plan_gets_at_most_one_finding_for_each_field(linked, data):
    report = check_plan(read_plan(data), linked)
    assert len(report.findings) == len({(each.step, each.field) for each in report.all})
    assert report.blocked == any(each.blocks for each in report.findings)


@seeded
@given(st.lists(st.sets(st.integers(0, 5), max_size=2), min_size=6, max_size=6))
def test_graph_knows_every_ancestor_even_in_cycles(needs):
    graph = Graph(read_plan([step(number, "wait", each) for number, each in enumerate(needs)]))
    for number, reached in enumerate(needs):
        for _ in needs:
            reached = reached.union(*(needs[other] for other in reached))
        assert {other for other in graph.needs if graph.is_before(other, number)} == reached


@seeded
@given(texts)
def test_escaped_text_stays_literal(text):
    assert list(uses(escape(text))) == []
    assert fill(escape(text), {}) == text


@seeded
@given(values, texts)
def test_output_keeps_its_type_and_is_never_expanded(value, text):
    assert fill(["${steps.1}", "<${steps.2}>"], {1: value, 2: text}) == [value, f"<{text}>"]


@seeded
@given(paths, st.sampled_from(Access))
def test_allowed_path_is_inside_and_not_denied(linked, path, access):
    rules = linked.workspace.rules
    verdict = rules.judge(path, access)
    assert verdict.refusal == rules.judge(path.replace("\\", "/"), access).refusal
    if verdict.refusal is None:
        parts = verdict.path.lower().split("/")
        assert parts[0] not in ("", "..", "out", "inner")
        assert not any(p == ".git" or p.startswith(".env") or p.endswith(".pem") for p in parts)
        assert rules.judge(verdict.path, access) == verdict


@seeded
@given(made_of("./", "src/../", "src\\..\\", "inner/../", "absent/../"), st.sampled_from([".env", ".ENV"]))
def test_no_spelling_opens_a_denied_or_outside_file(linked, detour, name):
    assert linked.workspace.rules.judge(detour + name, Access.READ).refusal == "denied"
    assert linked.workspace.rules.judge(detour + "out/a.txt", Access.READ).refusal == "outside"


def test_loop_of_links_hides_no_way_out(linked):
    assert linked.workspace.rules.judge("loop/../out/a.txt", Access.READ).refusal in ("invalid", "outside")
