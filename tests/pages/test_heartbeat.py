import asyncio

from runs.live import viewer
from runs.live.pages import Page
from tests.support.helpers import ROOT


def test_a_quiet_socket_is_sent_the_heartbeat_that_its_page_waits_for(monkeypatch):
    monkeypatch.setattr(viewer, "HEARTBEAT_SECONDS", 0.01)
    watcher = viewer.Viewer(Page("inbox"), None, "session")
    watcher.deliver("news")

    async def two_messages():
        return [await watcher.next_message(), await watcher.next_message()]

    assert asyncio.run(two_messages()) == ["news", viewer.HEARTBEAT]
    assert f'"{viewer.HEARTBEAT}"' in (ROOT / "static/live.js").read_text()
