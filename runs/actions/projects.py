"""Adding, changing and archiving projects. Only commands on the server do that, since it chooses folders there."""

import re
from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass
from pathlib import Path

from django.conf import settings
from django.db import transaction

from runs.actions.change import system_change
from runs.actions.cron_schedules import record_pause
from runs.actions.members import set_member
from runs.actions.project_places import require_apart, require_usable
from runs.audit.ledger import SYSTEM, Ledger
from runs.engine.policy.file import DEFAULT_TEXT
from runs.engine.text import repair
from runs.engine.toolkit.disk import write_private
from runs.engine.values import JsonObject, counted
from runs.errors import Conflict, Refusal
from runs.models import EventKind, Project, Role, Run, Schedule, User
from runs.models.projects import stored_path
from runs.models.runs import LIVE
from runs.notifications.addresses import addresses_in
from runs.notifications.sending import faults_in
from runs.projects import default_project, described_by_settings, every_project, in_use

_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,39}")
_MOST_TARGETS = 20


@dataclass(frozen=True)
class Places:
    """Absolute paths for a project. None leaves one as it is."""

    workspace: Path | None = None
    policy: Path | None = None
    mcp: Path | None = None
    without_mcp: bool = False

    def given_to(self, project: Project) -> Project:
        """A copy of the project with these places. It is not saved."""
        changed = copy(project)
        for name, path in {"workspace": self.workspace, "policy": self.policy, "mcp": self.mcp}.items():
            if path:
                setattr(changed, f"stored_{name}", stored_path(path))
        changed.stored_mcp = "" if self.without_mcp else changed.stored_mcp
        return changed


def add_project(name: str, places: Places, members: Mapping[User, Role]) -> Project:
    """Its members come in the same transaction, so it is never open to others."""
    if not _NAME.fullmatch(name):
        form = "1 to 40 small letters, digits, hyphens or underscores, beginning with a letter or a digit"
        raise Refusal("invalid_name", f"A project's name has {form}, as in web-shop.")
    project = places.given_to(Project(name=name, stored_policy=stored_path(settings.AGENTUI.policy_file(name))))
    with transaction.atomic():
        _add(project)
        _set_members(project, members)
    every_project()
    return project


def _add(project: Project) -> None:
    name = project.name
    with system_change(SYSTEM) as ledger:
        if taken := Project.objects.filter(name=name).first():
            undo = f" It is archived: `agentui project archive {name} --undo` brings it back." * taken.is_archived
            raise Conflict("name_taken", f"There is already a project {name}.{undo}")
        require_usable(project)
        require_apart(project)
        # A project that a restore has lost leaves its files behind. Its policy is used again.
        if project.has_policy_in_data_folder and not project.policy.exists():
            _write(project.policy, DEFAULT_TEXT)
        settings.AGENTUI.targets_file(name).unlink(missing_ok=True)
        project.save()
        ledger.record(EventKind.PROJECT_ADDED, {"project": name, "after": _places(project)})


def change_project(project: Project, places: Places, members: Mapping[User, Role]) -> None:
    """Move it to these places, and add these members or change their roles."""
    if project.name == Project.DEFAULT and places != Places():
        raise Refusal("default_project", "The default project's folders are those that `agentui serve` is given.")
    with transaction.atomic():
        with system_change(SYSTEM) as ledger:
            project.refresh_from_db()
            require_usable(wanted := places.given_to(project), before=project)
            _move(ledger, project, wanted)
        _set_members(project, members)
    every_project()


def _set_members(project: Project, members: Mapping[User, Role]) -> None:
    for user, role in members.items():
        set_member(SYSTEM, project, user, role)


def follow_settings() -> Project:
    """Point the default project at the folders that `serve` was given.

    Only `serve` calls this. Other commands do not see its flags, and would point the project somewhere else.
    """
    wanted = described_by_settings()
    with system_change(SYSTEM) as ledger:
        project = default_project()
        _move(ledger, project, wanted)
        project.runs.filter(stored_workspace=Run.UNKNOWN_WORKSPACE).update(
            stored_workspace=stored_path(wanted.real_workspace)
        )
    return default_project()


def _move(ledger: Ledger, project: Project, wanted: Project) -> None:
    if _stored_places(project) == _stored_places(wanted):
        return
    if not project.is_archived:
        require_apart(wanted)
    Project.objects.filter(pk=project.pk).update(**_stored_places(wanted))
    places = {"before": _places(project), "after": _places(wanted)}
    ledger.record(EventKind.PROJECT_CHANGED, {"project": project.name} | places)


def set_archived(project: Project, *, archived: bool) -> None:
    with system_change(SYSTEM) as ledger:
        project.refresh_from_db()
        if project.is_archived == archived:
            return
        if archived:
            _require_can_archive(project)
            for schedule in Schedule.objects.filter(project=project, next_at__isnull=False).order_by("pk"):
                record_pause(ledger, schedule)
        else:
            require_apart(project)
        Project.objects.filter(pk=project.pk).update(is_archived=archived)
        ledger.record(EventKind.PROJECT_ARCHIVED if archived else EventKind.PROJECT_REOPENED, {"project": project.name})
    every_project()


def _require_can_archive(project: Project) -> None:
    if in_use() == [project]:
        raise Conflict("last_project", f"{project.name} is the only project in use. Add another one first.")
    if unfinished := list(project.runs.filter(status__in=LIVE).order_by("pk").values_list("pk", flat=True)):
        numbers = ", ".join(map(str, unfinished[:10])) + ", …" * (len(unfinished) > 10)
        raise Conflict(
            "unfinished_runs",
            f"{project.name} has {counted(len(unfinished), 'unfinished run')} ({numbers}). "
            "It can be archived once they have ended or been cancelled.",
        )


def set_targets(project: Project, text: str) -> None:
    """Replace the project's notification targets with those in the text. Nothing is sent to them."""
    addresses = addresses_in(project.name, text)
    if len(addresses) > _MOST_TARGETS:
        raise Refusal("invalid_targets", f"A project has at most {_MOST_TARGETS} targets. Nothing was changed.")
    if faults := faults_in(addresses):
        raise Refusal("invalid_targets", f"{' '.join(faults)} Nothing was changed.")
    with system_change(SYSTEM) as ledger:
        ledger.record(EventKind.TARGETS_SET, {"project": project.name, "count": len(addresses)})
        # Even with none it stays, so that a restore does not bring back those of the backup.
        _write(settings.AGENTUI.targets_file(project.name), text)


def _write(file: Path, text: str) -> None:
    try:
        file.parent.mkdir(mode=0o700, exist_ok=True)
        write_private(file, text.encode(errors="replace"))
    except OSError as error:
        raise Refusal(
            "not_saved", repair(f"{file} cannot be written: {error.strerror}. Nothing was changed.")
        ) from None


def _stored_places(project: Project) -> dict[str, str]:
    return {name: getattr(project, name) for name in ("stored_workspace", "stored_policy", "stored_mcp")}


def _places(project: Project) -> JsonObject:
    paths = {"workspace": project.workspace, "policy": project.policy, "mcp": project.mcp}
    return {name: path and repair(str(path)) for name, path in paths.items()}
