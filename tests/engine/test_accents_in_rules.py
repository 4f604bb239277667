from unicodedata import normalize

import pytest

from tests.engine.helpers import check, found, scope_of, write


@pytest.mark.parametrize("argument", ["path", "content"])
@pytest.mark.parametrize("in_rule", ["NFC", "NFD"])
@pytest.mark.parametrize("in_plan", ["NFC", "NFD"])
def test_a_rule_holds_however_accents_are_composed(root, argument, in_rule, in_plan):
    require = f'properties.{argument}.not.pattern = "{normalize(in_rule, "café")}"'
    scope = scope_of(root, f'[[rules]]\nname = "r"\ntool = "write_file"\neffect = "deny"\nrequire.{require}')
    report = check(scope, write(1, **{argument: normalize(in_plan, "reports/café.md")}))
    assert found(report) == [(1, f"args.{argument}", "rule", "deny")]
