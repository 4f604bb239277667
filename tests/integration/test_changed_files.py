"""The diffs of a run's change set, read from the store."""

from dataclasses import replace

import pytest

from runs.models import StoredFile
from runs.state.changed_files import changed_files
from tests.support.helpers import ALL_TOOLS, plan, step
from tests.support.previews import previewed, state_of

SECRET = "whsec-0123456789abcdef"
EDIT = step(1, "edit_file", path="notes.txt", old="one", new="two")


@pytest.fixture(autouse=True)
def _notes(home):
    home.policy.write_text(f'{ALL_TOOLS}[paths]\nwrite = ["**"]\n')
    (home.workspace / "notes.txt").write_text(f"one\nkey={SECRET}\n")


def shown(member, run):
    state = state_of(member, run)
    return changed_files(state.run, state.preview.changes, state.scope)


def test_a_moved_and_edited_file_is_one_rename_with_its_diff(operator):
    [file] = shown(operator, previewed(operator, plan(EDIT, step(2, "move_file", 1, path="notes.txt", to="a/b.txt"))))
    assert (file.change, file.source, file.path, file.is_masked) == ("renamed", "notes.txt", "a/b.txt", False)
    assert file.unified == f"--- a/notes.txt\n+++ b/a/b.txt\n@@ -1,2 +1,2 @@\n-one\n+two\n key={SECRET}\n"


def test_a_diff_that_was_shown_before_follows_the_secrets_the_policy_and_the_store(operator, home, settings):
    run = previewed(operator, plan(EDIT))
    assert SECRET in shown(operator, run)[0].unified

    settings.AGENTUI = replace(home, webhook_secret=SECRET)
    [file] = shown(operator, run)
    assert (file.is_masked, file.unified.splitlines()[-1]) == (True, " key=[secret]")

    home.policy.write_text(f'{ALL_TOOLS}[paths]\nwrite = ["**"]\nread = ["src/**"]\n')
    [file] = shown(operator, run)
    assert (file.unified, "does not let plans read" in file.diff.note) == ("", True)

    home.policy.write_text(ALL_TOOLS)
    StoredFile.objects.all().delete()
    [file] = shown(operator, run)
    assert (file.change, file.unified, "has been removed" in file.diff.note) == ("modified", "", True)
