import pytest

from runs.engine.policy.file import parse_policy

NAMED = '[[rules]]\nname = "r"\nrequire = {}\n'


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("text", "fault"),
    [
        (f"[tools]\n\n[[rules]]\nrequire = {{}}\n\n{NAMED}", "`rules[0].name` is missing (at line 3)"),
        (f"[tools]\n{NAMED}[[rules]]\nrequire = {{}}\n{NAMED}", "`rules[1].name` is missing (at line 5)"),
        (f'[tools]\n[[rules]]\nname = "r"\n{NAMED}', "to ask for the approval of a group (at line 2)"),
        ('[tools]\n[endpoints.a]\n[endpoints.b]\nurl_env = "B"', "`endpoints.a.url_env` is missing (at line 2)"),
        (
            'rules = [\n{name = "a", require = {}},\n{require = {}},\n]\n[tools]',
            "`rules[1].name` is missing (at line 3)",
        ),
        ('[tools]\ndeny = [\n"wait",  # no\n3,\n]', "`tools.deny[1]` should be a valid string (at line 4)"),
        (f'[tools]\n{NAMED}message = """\ntool = 1\n"""\ntool = 1', "should be a valid string (at line 8)"),
    ],
)
def test_a_fault_is_placed_in_the_table_that_has_it(text, fault, line_end):
    assert fault in parse_policy(text.replace("\n", line_end)).error
