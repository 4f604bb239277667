"""The default project of the product in this process."""

from dataclasses import replace

from django.conf import settings

from runs import projects
from runs.actions.projects import follow_settings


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
