import gc
import shutil
from dataclasses import replace

import pytest
from django.apps import apps
from django.db.models.signals import post_migrate

from runs.engine.policy.file import DEFAULT_TEXT
from tests.support.helpers import ROOT
from tests.support.messages import KEY, Messages
from tests.support.server import Server


def pytest_collection_finish():
    """What is loaded by now stays to the end, so the garbage collector need not go through it again and again."""
    gc.freeze()


@pytest.fixture(scope="session")
def django_db_setup(django_db_setup, django_db_blocker):
    """The database that `migrate` makes, except that events can be changed: tests tamper with them, and flush them."""
    from runs.audit import migrating, triggers

    post_migrate.disconnect(migrating.after, sender=apps.get_app_config("runs"))  # Each flush sends this signal too.
    with django_db_blocker.unblock():
        triggers.remove()


@pytest.fixture
def home(settings, tmp_path, db):
    """A data folder for this process, with the default policy and the sample project. Returns its Config."""
    from runs.audit import keys
    from runs.projects import described_by_settings, every_project

    data = tmp_path / "data"
    shutil.copytree(ROOT / "agentui/sample", data / "workspace")
    settings.AGENTUI = replace(settings.AGENTUI, data=data, workspace=data / "workspace", policy=data / "policy.toml")
    settings.AGENTUI.policy.write_text(DEFAULT_TEXT)
    settings.AGENTUI.keys.mkdir()
    keys.path().write_bytes(keys.generate())
    described_by_settings().save()
    every_project()
    return settings.AGENTUI


def _member(role):
    @pytest.fixture(name=role)
    def member(home):
        from tests.support.inline import Member

        return Member(role, role)

    return member


requester, operator, auditor, admin = map(_member, ("requester", "operator", "auditor", "admin"))


@pytest.fixture
def messages():
    server = Messages()
    yield server
    server.close()


@pytest.fixture
def claude(home, messages, settings):
    """The scripted server, as this process's model."""
    settings.AGENTUI = replace(home, api_key=KEY, base_url=messages.url)
    return messages


@pytest.fixture
def new_server(tmp_path_factory):
    """Makes servers, not yet started, and stops them afterwards."""
    servers = []

    def make(**options):
        servers.append(Server(tmp_path_factory.mktemp("server"), **options))
        return servers[-1]

    yield make
    for server in servers:
        server.stop()
    for server in servers:
        server.drop_database()
