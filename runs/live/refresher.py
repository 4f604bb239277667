"""Working out what each viewer of a run or a list lacks. What viewers share is rendered once."""

import logging
from collections.abc import Hashable
from dataclasses import dataclass

from django.db import Error

from runs import projects
from runs.errors import NotFound
from runs.live.pages import Feed, audiences, feeds
from runs.live.parts import Part, changed, message
from runs.live.viewer import Viewer, still_signed_in

logger = logging.getLogger("agentui")

Deliveries = dict[Viewer, str | None]  # None closes the socket


@dataclass(frozen=True)
class _Rendered:
    """A feed as it was last made."""

    stamp: Hashable | None
    parts: list[Part]
    news: str  # the message that brings a viewer here from the look before


class Refresher:
    """Remembers what it has sent, so its looks must come one at a time and all their deliveries must be made."""

    def __init__(self) -> None:
        self._rendered: dict[Hashable, _Rendered] = {}

    def look(self, viewers: list[Viewer]) -> Deliveries:
        """The message for each viewer who lacks something."""
        signed_in = still_signed_in(viewers)
        audience_of = audiences({viewer.user for viewer in signed_in})
        admitted = {viewer for viewer in signed_in if viewer.roles <= audience_of[viewer.user].roles}
        deliveries: Deliveries = dict.fromkeys(set(viewers) - admitted)
        rendered: dict[Hashable, _Rendered] = {}
        keys_by_audience: dict[Hashable, list[Hashable] | None] = {}
        for viewer in admitted:
            audience = (viewer.page, audience_of[viewer.user])
            if audience not in keys_by_audience:
                keys_by_audience[audience] = self._refresh(viewer, rendered)
            if (keys := keys_by_audience[audience]) is None:
                deliveries[viewer] = None
                continue
            had, viewer.has = viewer.has, set(keys)
            if text := "".join(rendered[key].news if key in had else message(rendered[key].parts) for key in keys):
                deliveries[viewer] = text
        if len(audience_of) > 1 and audiences(audience_of) != audience_of:
            # Someone's roles changed meanwhile, so what was made for them may not be for the others.
            self._rendered = {}
            for viewer in admitted:
                viewer.has.clear()
            return {viewer: None for viewer, text in deliveries.items() if text is None}
        self._rendered = rendered
        return deliveries

    def _refresh(self, viewer: Viewer, rendered: dict[Hashable, _Rendered]) -> list[Hashable] | None:
        """Add the viewer's feeds to `rendered` and return their keys, or None if its page cannot be shown."""
        try:
            found = feeds(viewer.page, viewer.user)
            for feed in found:
                if feed.key not in rendered:
                    rendered[feed.key] = self._render(feed)
        except NotFound:
            return None
        except Error:
            raise
        except Exception:
            logger.exception("%s could not be made; its sockets are closed.", viewer.page)
            return None
        return [feed.key for feed in found]

    def _render(self, feed: Feed) -> _Rendered:
        old = self._rendered.get(feed.key)
        if old and feed.stamp is not None and old.stamp == feed.stamp:
            return _Rendered(old.stamp, old.parts, "")
        projects.every_project()  # another process may have accepted a tool
        parts = feed.parts()
        return _Rendered(feed.stamp, parts, message(changed(old.parts if old else [], parts)))
