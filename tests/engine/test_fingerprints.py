import hashlib
import os
import time

import pytest

from runs.engine.checks.drift import changed_files
from runs.engine.toolkit.changes import ABSENT

CONFIG = "src/config.py"


@pytest.fixture
def baseline(scope, monkeypatch):
    """Of files that are old enough for their fingerprints to be remembered."""
    later = time.time() + 60
    monkeypatch.setattr(time, "time", lambda: later)
    return scope.workspace.states([CONFIG, "src/llm.py", "docs/guide.md", "docs/new.md", "reports/a.md"])


def test_untouched_files_are_not_read_again(scope, baseline, monkeypatch):
    monkeypatch.setattr(hashlib, "file_digest", lambda *args: 1 / 0)
    assert changed_files(baseline, scope.workspace) == {}


def test_a_remembered_file_that_is_changed_made_or_deleted_is_noticed(scope, root, baseline):
    (root / CONFIG).write_text("new")
    (root / "docs/new.md").write_text("new")
    (root / "docs/guide.md").unlink()
    new = hashlib.sha256(b"new").hexdigest()
    assert changed_files(baseline, scope.workspace) == {CONFIG: new, "docs/new.md": new, "docs/guide.md": ABSENT}


def test_a_remembered_file_whose_folder_has_become_a_link_is_noticed(scope, root, baseline):
    (root / "docs").rename(root / "moved")
    (root / "docs").symlink_to("moved")
    assert changed_files(baseline, scope.workspace)["docs/guide.md"] == "unreadable"


def test_a_remembered_file_that_has_become_a_pipe_is_noticed(scope, root, baseline):
    (root / CONFIG).unlink()
    os.mkfifo(root / CONFIG)
    assert changed_files(baseline, scope.workspace) == {CONFIG: "unreadable"}
