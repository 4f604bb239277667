"""Viewers who are shown the same page share the work, and each still ends up with their own."""

import itertools

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from runs.live import refresher
from runs.live.pages import Page
from runs.live.viewer import Viewer
from tests.support.helpers import plan, step
from tests.support.inline import Member


class Audience:
    def __init__(self, run, size):
        self.members = [Member(f"viewer{number}", "operator") for number in range(size)]
        self.viewers = [Viewer(Page("plan", run), m.user, m.pages.session.session_key) for m in self.members]
        self.refresher = refresher.Refresher()
        self.look()

    def look(self):
        sent = self.refresher.look(self.viewers)
        return [sent.get(viewer, "") for viewer in self.viewers]


@pytest.fixture
def run(operator, monkeypatch):
    # On one connection the database's version never moves, so each look is taken to follow a commit.
    monkeypatch.setattr(refresher, "_data_version", itertools.count().__next__)
    monkeypatch.setattr(refresher, "_COSTLY", 3_600)
    monkeypatch.setattr(refresher, "_TIME_FOR_PEERS", 0)
    return operator.submit(plan(step(1, "wait", seconds=0)))


def test_news_reaches_many_people_with_no_more_queries_than_one(operator, run):
    def queries(size, seconds):
        audience = Audience(run, size)
        operator.edit(run, plan(step(1, "wait", seconds=seconds)))
        with CaptureQueriesContext(connection) as captured:
            assert all(f"Approve version {seconds + 1}" in text for text in audience.look())
        return len(captured)

    assert queries(12, 1) <= queries(1, 2) + 2


def test_someone_whose_rights_have_changed_gets_their_own_page(home, run):
    home.policy.write_text('approvals = 2\n[tools]\nallow = ["*"]')
    audience = Audience(run, 4)
    audience.members[2].approve(run)
    sent = map("".join, zip(*(audience.look() for _ in range(4)), strict=True))
    assert ["You have approved this version" in text for text in sent] == [False, False, True, False]


def test_news_goes_out_before_the_peers_have_their_turns_but_never_twice_in_a_row(operator, run, monkeypatch):
    audience = Audience(run, 4)
    monkeypatch.setattr(refresher, "_TIME_FOR_PEERS", 3_600)

    def turns_after_an_edit(seconds):
        operator.edit(run, plan(step(1, "wait", seconds=seconds)))
        assert all(audience.look())
        return sum(viewer.round == audience.refresher.round for viewer in audience.viewers)

    assert sorted(map(turns_after_an_edit, range(1, 5))) == [1, 1, 4, 4]
