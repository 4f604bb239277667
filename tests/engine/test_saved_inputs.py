"""An input is data wherever it stands."""

import json
import subprocess
from datetime import date

import pytest
import regex
from hypothesis import example, given, seed, settings
from hypothesis import strategies as st

from runs.engine.plans import references
from runs.engine.plans.reader import read_plan
from runs.engine.plans.unreadable import Unreadable
from runs.engine.policy.file import parse_policy
from runs.engine.policy.patterns import Patterns
from runs.engine.saved.document import read_document
from runs.engine.saved.filling import check_places, fill_in
from runs.engine.saved.inputs import BadInput, Input, read_values
from runs.engine.saved.lifting import with_inputs
from runs.engine.tools.assemble import assemble_scope
from tests.support.helpers import plan, step

X = "${inputs.x}"
PARTS = ["$", "{", "}", "${", "$${", "steps.1", "${steps.1}", "${item}", "${inputs.x}", "step", "`", "a", " ", "\n"]
AWKWARD = st.lists(st.sampled_from(PARTS), min_size=1, max_size=6).map("".join).filter(str.strip)


@pytest.fixture(scope="module")
def scope(tmp_path_factory):
    return assemble_scope(parse_policy(), tmp_path_factory.mktemp("workspace"), [], None, protected=[], has_model=False)


@pytest.fixture(scope="module")
def filled(scope):
    def fill(value, tool, declared=None, for_each=None, **args):
        """The arguments of a step that uses the input `x`."""
        steps = plan(step(1, tool, **args) | {"for_each": for_each})
        document = read_document({"name": "A plan", "inputs": [{"name": "x", **(declared or {})}], "plan": steps})
        check_places(document, scope)
        values = read_values(document.inputs, {"x": value})
        return read_plan(fill_in(document, values, scope, date(2030, 3, 1)).plan).steps[0].args

    return fill


@seed(1)
@settings(max_examples=150, deadline=None, database=None)
@given(
    AWKWARD,
    st.sampled_from(["", "a", "{", "`", "${steps.1}"]),
    st.sampled_from(["", "{steps.1}", "${steps.1}"]),
    st.booleans(),
)
@example("${steps.1}", "", "", False)
@example("$", "", "{steps.1}", False)
@example("${item}", "", "", True)
def test_a_value_never_becomes_a_reference_and_never_hides_one(filled, value, before, after, in_loop):
    outputs = {1: "OUTPUT"} | ({references.ITEM: "ITEM"} if in_loop else {})
    wanted = before.replace("${steps.1}", "OUTPUT") + value + after.replace("${steps.1}", "OUTPUT")
    written = {"for_each": ["a"] if in_loop else None, "path": "a", "content": before + X + after}
    if value.endswith("$") and after.startswith("$"):  # a plan has no way to write this
        with pytest.raises(BadInput, match="would run into the reference"):
            filled(value, "write_file", **written)
    else:
        assert references.fill(filled(value, "write_file", **written), outputs)["content"] == wanted


@pytest.mark.parametrize(
    "value", ["two  words", "it's", "$(echo ran) `echo ran`; echo ran", '"\necho ran\n#', "*", "\\"]
)
def test_in_a_command_a_value_is_one_word(filled, value, tmp_path):
    args = filled(value, "run_command", command=f'# {X}\nprintf "[%s]" {X} "a{X}b" "$(printf %s {X})"')
    ran = subprocess.run(
        ["sh", "-c", references.unescaped(args)["command"]], cwd=tmp_path, capture_output=True, text=True
    )
    assert ran.stdout == f"[{value}][a{value}b][{value}]"


def test_a_command_keeps_its_own_references(filled):
    command = filled("${steps.2}'", "run_command", command=f"echo {X} ${{steps.1}}")["command"]
    assert references.steps_named(command) == {1}


@pytest.mark.parametrize(
    ("tool", "args", "where"),
    [
        ("run_command", {"command": X}, "name of a program"),
        ("run_command", {"command": f"ls && ./bin/{X} --all"}, "name of a program"),
        ("run_command", {"command": f'"./bin/{X}" --all'}, "name of a program"),
        ("run_command", {"command": f"sed 's/{X}/a/'"}, "in single quotes"),
        ("run_command", {"command": f"echo $(( {X} ))"}, "in arithmetic"),
        ("run_command", {"command": f'sh -c "ls {X}"'}, "in the code"),
        ("run_command", {"command": f"""python3 -c "import os; print('{X}')" """}, "in the code"),
        ("run_command", {"command": f"eval ls {X}"}, "in the code"),
        ("run_command", {"command": f'eval "cd src; ls {X}"'}, "in the code"),
        ("run_command", {"command": f"""python3 -c 'print("'{X}'")'"""}, "in the code"),
        ("run_command", {"command": f'sh -c "ls "{X}'}, "in the code"),
        ("run_command", {"command": f'bash --norc -euo pipefail -c "ls {X}"'}, "in the code"),
        ("run_command", {"command": f"awk -F , -v n=1 {X} a.csv"}, "in the code"),
        ("run_command", {"command": f'sed -i "s/a/{X}/" a.txt'}, "in the code"),
        ("run_command", {"command": f"sed -e 1d -e {X} a.txt"}, "in the code"),
        ("run_command", {"command": f"echo ls {X} | bash -s"}, "in the code"),
        ("run_command", {"command": f"if ! timeout 5 {X}; then ls; fi"}, "name of a program"),
        ("run_command", {"command": f"ls | xargs -0 {X}"}, "name of a program"),
        ("run_command", {"command": f"bash -e scripts/{X}"}, "in the code|name of a program"),
        ("run_command", {"command": f"python -m {X}"}, "name of a program"),
        ("http_get", {"url": X}, "host"),
        ("http_get", {"url": f"https://example.com{X}"}, "host"),
        ("http_get", {"endpoint": X}, "host"),
        ("search", {"query": "a", "source": X}, "selects what the step does"),
        ("search", {"query": f"\\{X}", "regex": True}, "after a backslash"),
        ("search", {"query": "a", "regex": X}, "switch patterns on"),
        ("db.query", {"query": f"SELECT * FROM a WHERE b = '{X}'"}, "in code"),
        ("db.run", {"sql": X}, "in code"),
        (X, {"a": X}, "has an input in `tool`"),
        ("read_file", {"path": "${inputs.y}" + X}, "There is no input `y`"),
        ("read_file", {"path": X * 501}, "the limit is 500"),
        ("read_file", {"path": "a"}, "is not used"),
    ],
)
def test_an_input_that_could_not_be_kept_as_data_is_refused_when_the_plan_is_saved(filled, tool, args, where):
    with pytest.raises(BadInput, match=where):
        filled("a", tool, **args)


@pytest.mark.parametrize(
    ("value", "declared", "tool", "args"),
    [
        ("../a", None, "write_file", {"path": f"reports/{X}"}),
        ("..", None, "write_file", {"path": f"reports/{X}/${{steps.1}}"}),
        ("a/b", None, "move_file", {"path": "a", "to": f"reports/{X}"}),
        ("a/b", None, "list_files", {"glob": f"{X}.md"}),
        ("a/../../b", {"type": "path"}, "read_file", {"path": f"docs/{X}"}),
        ("./a", {"type": "path"}, "read_file", {"path": f"docs/.{X}"}),
        ("/a", {"type": "path"}, "read_file", {"path": X}),
        ("..", None, "http_get", {"url": f"https://example.com/a/{X}"}),
        ("--force", None, "run_command", {"command": f"rm {X}"}),
    ],
)
def test_a_value_that_would_lead_elsewhere_is_refused(filled, value, declared, tool, args):
    with pytest.raises(BadInput, match=r"The input `x` (cannot|must) be"):
        filled(value, tool, declared, **args)


def test_what_is_safe_in_its_place_is_let_through(filled):
    assert "'a'" in filled("a", "run_command", command=f'echo "first; {X}" \\\n  {X}')["command"]
    assert "'-n'" in filled("-n", "run_command", command=f"grep -r -- {X} src")["command"]
    assert filled("a b/c.md", "read_file", {"type": "path"}, path=f"docs/{X}") == {"path": "docs/a b/c.md"}
    hosts = {"type": "choice", "choices": ["a.example.com", "b.example.com"]}
    assert filled("b.example.com", "http_get", hosts, url=f"https://{X}/") == {"url": "https://b.example.com/"}


@pytest.mark.parametrize(
    "start",
    [
        *("""sh -c 'ls "$1"' sh""", "python -m pytest -c", "timeout 5 python report.py", "python -"),
        *("eval ls; echo time", "awk -F , '{print $1}'", "awk -F", "sed -n 1p", "sed -e 's/a/b/'", "ls | sh; echo"),
    ],
)
def test_an_argument_of_a_program_or_of_its_code_is_let_through(filled, start):
    assert "'a'" in filled("a", "run_command", command=f"{start} {X}")["command"]


@pytest.mark.parametrize("typed", ["0.00001", 0.00001, 1 / 3000])
def test_a_small_number_can_be_read_again_once_it_is_stored(typed):
    inputs = [Input(name="x", type="number")]
    assert read_values(inputs, read_values(inputs, {"x": typed})) == {"x": float(typed)}


def test_in_an_address_a_value_is_one_part(filled):
    args = filled("R&D #4/?", "http_request", url=f"https://example.com/{X}?q={X}", method="POST", json={"text": X})
    assert args["url"] == "https://example.com/R%26D%20%234%2F%3F?q=R%26D%20%234%2F%3F"
    assert args["json"] == {"text": "R&D #4/?"}


def test_in_a_pattern_a_value_matches_only_itself(filled):
    value = r"2.*(\1$1"
    args = filled(value, "replace_in_files", old=f"(=){X}$", new=rf"\1{X}{X}", regex=True)
    assert regex.sub(args["old"], args["new"], f"=2ab ={value}") == f"=2ab ={value}{value}"
    glob = Patterns([filled("[a]*", "list_files", glob=f"{X}.md")["glob"]])
    assert [name for name in ("[a]*.md", "a.md", "[a]b.md") if glob.match(name)] == ["[a]*.md"]


def test_a_whole_argument_gets_the_type_that_the_tool_takes(filled):
    assert filled(" 3", "search", {"type": "integer"}, query=X, context=X) == {"query": "3", "context": 3}
    assert filled("No", "edit_file", {"type": "boolean"}, all=X) == {"all": False}
    assert filled("Yesterday", "read_file", {"type": "date"}, path=f"{X}.log") == {"path": "2030-02-28.log"}


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        *(("integer", each) for each in ("1.5", "1,200", True, "9" * 20)),
        *(("number", each) for each in ("1,5", "nan", "1e400")),
        *(("date", each) for each in ("01/02/2030", "2030-02-30")),
        *(("text", each) for each in ("a\0", "\ud800", ["a"], "a" * 20_001, " ", None)),
        ("boolean", "maybe"),
    ],
)
def test_a_value_of_another_type_is_refused_by_name(kind, value):
    with pytest.raises(BadInput, match=r"The input `x` (must be|needs a value)"):
        read_values([Input(name="x", type=kind)], {"x": value})


def test_a_misspelt_input_is_not_passed_over_for_its_default():
    with pytest.raises(BadInput, match=r"no input `wrod` \(did you mean `word`"):
        read_values([Input(name="word", default="a")], {"wrod": "b"})


def test_a_file_reads_the_same_however_it_was_saved():
    data = {
        "name": "Café",
        "inputs": [{"name": "x", "default": "007"}],
        "plan": [{"tool": "read_file", "args": {"path": X}}],
    }
    as_yaml = "name: Café\r\ninputs:\r\n- name: x\r\n  default: 007\r\n"
    as_yaml += f"plan:\r\n- tool: read_file\r\n  args:\r\n    path: {X}\r\n"
    files = [
        json.dumps(data).encode("utf-8-sig"),
        as_yaml.encode("utf-16"),
        f"```yaml\n{as_yaml}```",
        read_document(data).data(),
    ]
    assert {read_document(each).hash for each in files} == {read_document(data).hash}


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ('{"steps": []}', "an object with `name` and `plan`"),
        ('{"name": "A", "plan": [], "input": []}', "`input`: Extra inputs"),
        ('{"name": " ", "plan": []}', "name is empty"),
        ('{"name": "A", "plan": [], "inputs": [{"name": "a"}, {"name": "a"}]}', "Two inputs"),
        ('{"name": "A", "plan": [], "inputs": [{"name": "a", "type": "choice"}]}', "`choices`"),
        ('{"name": "A", "plan": [], "inputs": [{"name": "a", "type": "date", "default": 1}]}', "must be a date"),
        ('{"name": "A", "plan": [', "cut off"),
    ],
)
def test_a_wrong_file_says_what_is_wrong(source, message):
    with pytest.raises(Unreadable, match=message):
        read_document(source)


def test_a_value_of_a_run_becomes_an_input_wherever_it_stands_as_a_word():
    source = plan(
        step(1, "search", query="TODO", context=1),
        step(2, "run_command", command="grep 'TODO' src", stdin="TODOS ${steps.1} ${inputs.own}"),
    )
    inputs = [Input(name="x", default="TODO"), Input(name="n", type="integer", default="1")]
    lifted = with_inputs("Find TODO", read_plan(source), inputs)
    assert lifted["task"] == f"Find {X}"
    assert [each["args"] for each in lifted["plan"]["steps"]] == [
        {"query": X, "context": "${inputs.n}"},
        {"command": f"grep {X} src", "stdin": "TODOS ${steps.1} $${inputs.own}"},
    ]
    with pytest.raises(BadInput, match="No argument of the plan holds `Find`"):
        with_inputs("Find TODO", read_plan(source), [Input(name="x", default="Find")])


def test_a_value_that_a_step_spells_in_other_letter_case_is_not_left_behind_in_silence():
    source = read_plan(plan(step(1, "search", query="todo"), step(2, "synthesize", instruction="List each TODO")))
    upper, lower = Input(name="upper", default="TODO"), Input(name="x", default="todo")
    with pytest.raises(BadInput, match="Give `todo` as the value"):
        with_inputs("Find TODO", source, [upper])
    for inputs in ([lower], [lower, upper]):
        assert with_inputs("Find TODO", source, inputs)["plan"]["steps"][0]["args"] == {"query": X}
