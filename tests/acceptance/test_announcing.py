import asyncio
from dataclasses import replace

import pytest
from channels.db import database_sync_to_async
from django.db import connections

from runs.actions import announcing
from runs.live import hub
from runs.live.pages import Page
from runs.live.viewer import Viewer
from tests.support.helpers import plan, step

PLAN = plan(step(1, "wait", seconds=0))


def test_without_redis_nothing_waits_for_the_commit(operator, django_capture_on_commit_callbacks):
    with django_capture_on_commit_callbacks() as callbacks:
        announcing.announce(1)
    assert callbacks == []


@pytest.mark.django_db(transaction=True)
def test_a_commit_wakes_a_hub_that_is_not_polling_even_after_redis_has_restarted(
    operator, redis, settings, monkeypatch
):
    settings.AGENTUI = replace(settings.AGENTUI, redis_url=redis.url)
    layer = {"BACKEND": "channels_redis.pubsub.RedisPubSubChannelLayer", "CONFIG": {"hosts": [redis.url]}}
    settings.CHANNEL_LAYERS = {"announcements": layer}
    monkeypatch.setattr(hub, "_POLL_BEHIND_REDIS", 3_600)
    monkeypatch.setattr(hub, "_RENDERING_THREADS", 1)
    live = hub.Hub()

    async def watch():
        viewer = Viewer(Page("runs"), operator.user, operator.pages.session.session_key)
        live.join(viewer)
        await viewer.outbox.get()
        for task in ("The first task", "The second task"):
            await asyncio.to_thread(redis.until_subscribed)
            await database_sync_to_async(operator.submit)(PLAN, task)
            while task not in await viewer.outbox.get():
                pass
            redis.stop()
            redis.start()

    try:
        asyncio.run(asyncio.wait_for(watch(), 60))
    finally:
        for pool in (live._polling, live._rendering):
            pool.submit(connections.close_all).result()
