"""The tools that change many files or whole files, through the executor."""

import pytest

from tests.engine.helpers import put
from tests.support.helpers import plan, step
from tests.support.inline import statuses
from tests.support.pages import said
from tests.support.previews import apply_preview, previewed, state_of, tree

RENAME = step(1, "replace_in_files", old="colour", new="color", glob="app/**", whole_words=True)
TIDY = plan(
    RENAME,
    step(2, "move_file", 1, path="app/colour.py", to="app/lib/color.py"),
    step(3, "copy_file", 2, path="app/lib/color.py", to="app/copy.py"),
    step(4, "delete_file", 1, path="app/link"),
    step(5, "edit_file", 3, path="app/copy.py", old="color", new="hue", all=True),
)


@pytest.fixture
def app(home):
    home.policy.write_text('[tools]\n[paths]\nwrite = ["app/**"]\n')
    put(home.workspace, {"app/colour.py": "colour = colours = colour\r\n", "app/main.py": "import colour\n"})
    (home.workspace / "app/colour.py").chmod(0o755)
    (home.workspace / "app/link").symlink_to("main.py")
    return home.workspace / "app"


@pytest.mark.parametrize("with_preview", [False, True])
def test_a_plan_of_them_gives_the_same_files_with_and_without_a_preview(operator, app, with_preview):
    before = tree(app)
    if with_preview:
        run = previewed(operator, TIDY)
        assert tree(app) == before
        assert apply_preview(operator, run).run.status == "succeeded"
    else:
        assert set(statuses(operator.execute(TIDY))) == {"succeeded"}
    assert tree(app) == {
        "lib": None,
        "lib/color.py": (b"color = colours = color\r\n", 0o100755),
        "copy.py": (b"hue = colours = hue\r\n", 0o100755),
        "main.py": (b"import color\n", before["main.py"][1]),
    }


def test_one_unlisted_file_keeps_all_from_being_replaced(operator, app, home):
    home.policy.write_text('max_replans = 0\n[tools]\n[paths]\nwrite = ["app/colour.py"]\n')
    before, run = tree(app), operator.execute(plan(RENAME))
    assert (statuses(run), tree(app)) == (["failed", "failed"], before)
    assert "`app/main.py` is not among the paths" in run["steps"][0]["error"]
    [finding] = state_of(operator, previewed(operator, plan(RENAME))).report.findings
    assert (finding.field, finding.effect) == ("changes.app/main.py", "override")


def test_a_new_match_makes_the_preview_stale(operator, app):
    run = previewed(operator, plan(RENAME))
    put(app, {"late.py": "colour\n"})
    assert "`app/late.py`" in state_of(operator, run).preview.staleness().files[0].message


def test_the_page_says_what_each_did_and_what_was_left_out(operator, app):
    put(app, {"logo.png": b"\x89PNG\r\n\x1a\n\0\0colour"})
    page = said(operator.pages.get(f"/runs/{previewed(operator, TIDY)}"))
    told = ("colour → color", "Replaced 3 places in 2 files", "Moved app/colour.py to", "Deleted app/link", "logo.png")
    assert [text for text in told if text not in page] == []
