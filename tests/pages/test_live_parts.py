import pytest

from runs.live.pages import Page, feeds
from runs.live.parts import changed
from runs.live.viewer import Viewer
from runs.models import EventKind
from runs.state import sentences
from runs.templatetags.display import markdown, prose
from runs.templatetags.unseen import visible
from tests.support.helpers import plan, step


def parts(member, run):
    return [part for feed in feeds(Page("plan", run), member.user) for part in feed.parts()]


def test_only_the_parts_that_changed_are_sent(operator):
    run = operator.submit(plan(*(step(n, "wait", seconds=n) for n in (1, 2, 3))))
    before = parts(operator, run)
    assert list(changed(before, parts(operator, run))) == []
    operator.pages.post(f"/runs/{run}/steps/2", {"version": 1, "arg.seconds": "9"})
    assert [part.id for part in changed(before, parts(operator, run)) if part.id.startswith("step")] == ["step-2"]


def test_a_socket_that_falls_behind_drops_its_backlog_and_gets_the_whole_state():
    viewer = Viewer(Page("inbox"), None, "session", has={"a feed"})
    for number in range(viewer.outbox.maxsize + 1):
        viewer.deliver(str(number))
    assert (viewer.outbox.empty(), viewer.has) == (True, set())


@pytest.mark.parametrize("character", "\u202e\u200b\u00a0\u2028\0\x1b\r\U000e0041\ufe0f\u3164")
def test_unseen_characters_are_shown(character):
    assert visible(f"a{character}b") == f'a<span class="unseen">U+{ord(character):04X}</span>b'


def test_a_message_gets_code_and_nothing_else():
    assert prose("`<b>` & é\n") == "<code>&lt;b&gt;</code> &amp; é\n"


def test_markdown_keeps_form_and_loses_what_could_run_or_fetch():
    html = markdown("**a** [b](https://example.com) [c](/sign-out) ![d](https://example.com/d.png) <i hx-get='/'>")
    assert "<strong>a</strong>" in html
    assert '<a href="https://example.com" rel="noopener noreferrer">b</a>' in html
    assert not any(text in html for text in ("/sign-out", "<img", "<i "))


def test_every_kind_of_event_has_a_sentence():
    special = {EventKind.PLAN_PROPOSED, EventKind.PLAN_EDITED, EventKind.STEP_SETTLED, EventKind.SCHEDULE_MISSED}
    assert set(EventKind) - special == set(sentences._SENTENCES)
