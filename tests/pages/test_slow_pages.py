"""A page that is slow to make delays no other, and its diffs are worked out once."""

import asyncio
import threading
import time
from types import SimpleNamespace

import pytest
from django.db import connections

from runs.engine.toolkit import fingerprints
from runs.engine.toolkit.workspace import Workspace
from runs.engine.tools import writing
from runs.live import hub
from runs.live.pages import Page
from runs.live.viewer import Viewer
from tests.support.helpers import plan, step

EDITS = plan(*(step(n, "edit_file", *range(1, n), path="reports/big.txt", old=f"old {n}", new="new") for n in (1, 2)))


@pytest.fixture
def big(home):
    home.policy.write_text('[tools]\nallow = ["*"]')
    file = home.workspace / "reports/big.txt"
    file.parent.mkdir()
    file.write_text("old 1\nold 2\nnearby text\n")
    return file


@pytest.mark.django_db(transaction=True)
def test_other_pages_go_on_while_a_diff_is_worked_out(operator, big, monkeypatch):
    slow_run, other_run = operator.submit(EDITS), operator.submit(plan(step(1, "wait", seconds=0)))
    has_begun, may_end, text_diff = threading.Event(), threading.Event(), writing.text_diff

    def slow_diff(*args):
        has_begun.set()
        may_end.wait()
        return text_diff(*args)

    def edit_the_other():
        operator.edit(other_run, plan(step(1, "wait", seconds=1)))
        operator.submit(plan(step(1, "wait", seconds=0)), "A later task")
        connections.close_all()

    async def until_shown(viewer, text):
        while text not in await viewer.outbox.get():
            pass

    async def watch():
        def join(page):
            live.join(viewer := Viewer(page, operator.user, operator.pages.session.session_key))
            return viewer

        try:
            slow = join(Page("plan", slow_run))
            await asyncio.to_thread(has_begun.wait, 60)
            # More pages of the slow run than there are threads.
            for number in range(5):
                join(Page("plan", slow_run, (("page", str(number)),)))
            other, inbox = join(Page("plan", other_run)), join(Page("inbox"))
            await until_shown(other, "Approve version 1")
            await asyncio.to_thread(edit_the_other)
            await until_shown(other, "Approve version 2")
            await until_shown(inbox, "A later task")
            assert slow.outbox.empty()
        finally:
            may_end.set()
        await until_shown(slow, "nearby text")

    monkeypatch.setattr(writing, "text_diff", slow_diff)
    monkeypatch.setattr(hub, "_RENDERING_THREADS", 2)
    live = hub.Hub()
    try:
        asyncio.run(asyncio.wait_for(watch(), 60))
    finally:
        both = threading.Barrier(2)
        for _ in range(2):
            live._rendering.submit(lambda: (both.wait(60), connections.close_all()))
        live._polling.submit(connections.close_all).result()
        live._rendering.shutdown()


@pytest.fixture
def reads(monkeypatch):
    """The files whose text is read. All files count as long untouched, since a fresh one is read each time."""
    paths, read = [], Workspace.read
    monkeypatch.setattr(fingerprints, "time", SimpleNamespace(time=lambda: time.time() + 60))
    monkeypatch.setattr(Workspace, "read", lambda self, path, *a, **k: paths.append(path) or read(self, path, *a, **k))
    return paths


@pytest.mark.parametrize(("text", "shown"), [("old 1\nold 2\nother\n", "other"), ("gone\n", "this would fail")])
def test_a_diff_is_worked_out_once_for_each_state_of_its_file(operator, admin, big, reads, text, shown):
    path = f"/runs/{operator.submit(EDITS)}"
    assert all("nearby text" in member.pages.get(path).text for member in (operator, admin, operator))
    assert len(reads) == 3  # for the encoding, and for the diff of each step
    big.write_text(text)
    pages = [operator.pages.get(path).text for _ in range(2)]
    assert ([(shown in page, "nearby text" in page) for page in pages], len(reads)) == ([(True, False)] * 2, 6)


def test_a_remembered_diff_is_not_shown_once_the_policy_forbids_reading(operator, home, big, reads):
    path = f"/runs/{operator.submit(plan(step(1, 'write_file', path='reports/big.txt', content='new')))}"
    assert "nearby text" in operator.pages.get(path).text
    home.policy.write_text('[tools]\nallow = ["*"]\n[paths]\nread = ["src/**"]')
    page = operator.pages.get(path).text
    assert ("nearby text" in page, "text cannot be shown" in page) == (False, True)
