"""The projects of the product in this process."""

import shutil
from dataclasses import replace

from django.conf import settings

from runs import projects
from runs.actions.projects import Places, add_project, follow_settings
from runs.models import Role, User
from tests.support.helpers import ROOT


def add(home, name, **members):
    """A project with its own copy of the sample. `members` are users' names, each with a role."""
    folder = shutil.copytree(ROOT / "agentui/sample", home.data.parent / name)
    roles = {User.objects.get(username=user): Role(role) for user, role in members.items()}
    return add_project(name, Places(folder), roles)


def serve_with(**changes):
    """Do to the project what `serve` does when it starts with this `workspace`, `policy` or `mcp`.

    The test must use the `home` fixture, which puts the settings back.
    """
    settings.AGENTUI = replace(settings.AGENTUI, **changes)
    return follow_settings()


def default_scope():
    return projects.scope(projects.default_project())


def default_servers():
    return projects.server_file(projects.default_project()).servers
