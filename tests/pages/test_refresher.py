"""Viewers who are shown the same page share the work, and each still ends up with their own."""

from django.db import connection
from django.test.utils import CaptureQueriesContext

from runs.live import parts
from runs.live.pages import Page
from runs.live.refresher import Refresher
from runs.live.viewer import Viewer
from tests.support.helpers import plan, step
from tests.support.inline import Member

TWO_APPROVALS = 'approvals = 2\n[tools]\nallow = ["*"]'


class Audience:
    def __init__(self, run, size):
        self.members = [Member(f"viewer{number}", "operator") for number in range(size)]
        self.viewers = [Viewer(Page("plan", run), m.user, m.pages.session.session_key) for m in self.members]
        self.refresher = Refresher()
        self.look()

    def look(self):
        sent = self.refresher.look(self.viewers)
        return [sent.get(viewer, "") for viewer in self.viewers]


def waiting(seconds):
    return plan(step(1, "wait", seconds=seconds))


def test_news_reaches_many_people_with_no_more_queries_than_one(operator):
    run = operator.submit(waiting(0))

    def queries(size, seconds):
        audience = Audience(run, size)
        operator.edit(run, waiting(seconds))
        with CaptureQueriesContext(connection) as captured:
            assert all(f"Approve version {seconds + 1}" in text for text in audience.look())
        return len(captured)

    assert queries(12, 1) <= queries(1, 2) + 2


def test_people_with_equal_rights_share_one_rendering_where_roles_alone_do_not_decide(home, operator, monkeypatch):
    home.policy.write_text(TWO_APPROVALS)
    run = operator.submit(waiting(0))
    audience = Audience(run, 4)
    operator.edit(run, waiting(1))
    rendered, render = [], parts.render_to_string
    monkeypatch.setattr(parts, "render_to_string", lambda name, context: rendered.append(name) or render(name, context))
    assert all("version 2" in text for text in audience.look())
    assert rendered.count("run/bar.html") == 1


def test_someone_whose_rights_have_changed_gets_their_own_page(home, operator):
    home.policy.write_text(TWO_APPROVALS)
    run = operator.submit(waiting(0))
    audience = Audience(run, 4)
    audience.members[2].approve(run)
    assert ["You have approved this version" in text for text in audience.look()] == [False, False, True, False]
    assert audience.look() == [""] * 4
