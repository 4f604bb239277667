"""Files to loop over, and items that fail."""

import pytest

from tests.support.loops import NAMES
from tests.support.tools import Hold


@pytest.fixture
def folder(home):
    folder = home.workspace / "reports/in"
    folder.mkdir(parents=True)
    for name in NAMES:
        (folder / name).write_text(name)
    return folder


@pytest.fixture
def failing(monkeypatch):
    """The notes at which a test tool fails, once each, before it has counted."""
    notes, real = {}, Hold.run

    async def run(self, args, context):
        if error := notes.pop(args.note, None):
            raise error
        return await real(self, args, context)

    monkeypatch.setattr(Hold, "run", run)
    return notes
