"""Text that a model is still writing, from the worker to the socket."""

import html
import random
import re

import pytest

from runs.actions import steps
from runs.actions.leases import claim, keep_alive
from runs.live.pages import Page
from runs.live.refresher import Refresher
from runs.live.viewer import Viewer
from runs.models import Progress, ResolvedCall
from tests.support.helpers import plan, step
from tests.support.messages import KEY


class Stream:
    """A running step, and those who watch it."""

    def __init__(self, member):
        self.member, self.run = member, member.start(plan(step(1, "wait", seconds=0)))
        self.lease = claim(self.run, to_plan=False)
        with self.lease.change() as c:
            steps.start(c, c.run.steps.get(), steps.Intent(1, "wait", ResolvedCall(args={}), False, on_draft=False))
        self.refresher, self.viewers = Refresher(), []
        self.join()

    def join(self):
        self.viewers.append(Viewer(Page("plan", self.run), self.member.user, self.member.pages.session.session_key))
        return self.refresher.look(self.viewers)[self.viewers[-1]]

    def write(self, text):
        """`text` is all that has been written so far. Returns what the first viewer is sent."""
        keep_alive([(self.lease, {1: text})])
        return self.refresher.look(self.viewers).get(self.viewers[0], "")

    def on_fresh_page(self):
        return shown_in(self.member.pages.get(f"/runs/{self.run}").text)


def shown_in(markup):
    found = re.search(r'<span id="stream-1">(.*?)</span>', markup, re.DOTALL)
    return html.unescape(found[1]) if found else ""


@pytest.fixture
def stream(operator):
    return Stream(operator)


def test_a_long_reply_is_stored_and_sent_once_and_a_late_joiner_gets_all_of_it(stream):
    lines = [f"Line {number} {'of text ' * 250}.\n" for number in range(30)]
    sent = "".join(stream.write("".join(lines[:count])) for count in range(1, len(lines) + 1))
    whole = "".join(lines)
    assert [sent.count(line) for line in lines] == [1] * len(lines)
    assert 60_000 < len(whole) < len(sent) < 1.15 * len(whole)
    assert list(Progress.objects.order_by("pk").values_list("text", flat=True)) == lines
    assert shown_in(stream.join()) == stream.on_fresh_page() == whole


def test_a_reply_that_starts_again_replaces_the_text(stream):
    stream.write("The first try.")
    assert shown_in(stream.write("Another try.")) == stream.on_fresh_page() == "Another try."
    assert ("Another try." in stream.write(""), stream.on_fresh_page()) == (False, "")


@pytest.mark.parametrize("secret", [KEY, "aui_" + "Qz" * 21 + "a"])
def test_no_piece_of_a_secret_is_ever_stored_or_sent(claude, stream, secret):
    text, sent, end, chance = f"1 {secret}{secret} 2.", "", 0, random.Random(1)
    while end < len(text):
        end += chance.randint(1, 9)
        sent += stream.write(text[:end])
        assert "1 [secret][secret] 2.".startswith(
            "".join(Progress.objects.order_by("pk").values_list("text", flat=True))
        )
    assert (secret[:3] in sent, stream.on_fresh_page()) == (False, "1 [secret][secret] 2.")
