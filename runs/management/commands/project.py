import getpass
import os
import sys
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from django.core.management.base import CommandError

from runs import projects
from runs.actions import projects as actions
from runs.engine.text import NotText, decode, repair
from runs.engine.values import counted
from runs.management.base import ProductCommand, user_named
from runs.models import Project, Role, User
from runs.notifications.addresses import addresses_of

_LONGEST_INPUT = 100_000


class Command(ProductCommand):
    help = "Add, list, change and archive projects. A running server follows at once."

    def add_arguments(self, parser: ArgumentParser) -> None:
        commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

        def about_one(name: str, purpose: str) -> ArgumentParser:
            command = commands.add_parser(name, help=purpose, description=f"{purpose[0].upper()}{purpose[1:]}.")
            command.add_argument("name", metavar="NAME")
            return command

        _add_places(about_one("add", "add a project"), is_new=True)
        commands.add_parser("list", help="show each project with its folders, members and targets")
        _add_places(about_one("set", "change a project's folder, files or members"), is_new=False)
        notify = about_one("notify", "replace its notification targets with the URLs on standard input")
        notify.add_argument("--none", action="store_true", help="remove them all")
        archive = about_one("archive", "take no more runs in a project, and keep its record readable")
        archive.add_argument("--undo", action="store_true", help="use it again")

    def handle(self, *args: Any, command: str, **options: Any) -> None:
        if command == "list":
            blocks = ("\n".join(_described(project)) for project in projects.every_project())
            self.print_file([repair("\n\n".join(blocks))])
            return
        name = options["name"]
        if command in ("add", "set"):
            places = actions.Places(
                options["workspace"], options["policy"], options["mcp"], options.get("no_mcp", False)
            )
            members = _members(options["member"])
            if command == "add":
                name = actions.add_project(name, places, members).name
            else:
                actions.change_project(_project_named(name), places, members)
        elif command == "notify":
            actions.set_targets(_project_named(name), "" if options["none"] else _read_targets())
        else:
            actions.set_archived(_project_named(name), archived=not options["undo"])
        self.print_file(map(repair, _described(_project_named(name))))


def _add_places(parser: ArgumentParser, *, is_new: bool) -> None:
    parser.add_argument("--workspace", type=_path, metavar="DIR", required=is_new, help="the folder that it works in")
    usual = "; default: a new one in the data folder" * is_new
    parser.add_argument("--policy", type=_path, metavar="F", help=f"its policy file{usual}")
    servers = parser.add_mutually_exclusive_group()
    servers.add_argument("--mcp", type=_path, metavar="F", help="a file with its mcpServers")
    if not is_new:
        servers.add_argument("--no-mcp", action="store_true", help="use no MCP servers")
    parser.add_argument(
        "--member",
        type=_member,
        action="append",
        default=[],
        metavar="USER:ROLE",
        help="may be repeated. A project with no members is open to everyone, in their own roles",
    )


def _path(text: str) -> Path:
    if not text.strip():  # as from a variable that is not set. It would mean the current folder
        raise ArgumentTypeError("it is empty")
    return Path(os.path.expanduser(text)).absolute()  # noqa: PTH111  (Path's own can raise)


def _member(text: str) -> tuple[str, Role]:
    name, _, role = (part.strip() for part in text.rpartition(":"))
    if not name or role.lower() not in Role.values:
        raise ArgumentTypeError(f"write USER:ROLE, where ROLE is one of {', '.join(Role.values)}, not {text!r}")
    return name, Role(role.lower())


def _members(given: list[tuple[str, Role]]) -> dict[User, Role]:
    members: dict[User, Role] = {}
    for name, role in given:
        if members.setdefault(user_named(name), role) != role:
            raise CommandError(f"{name} is given two roles. A member has one.")
    return members


def _project_named(name: str) -> Project:
    known = {project.name: project for project in projects.every_project()}
    if name not in known:
        raise CommandError(f"There is no project {repair(name)}. There are: {', '.join(known)}.")
    return known[name]


def _read_targets() -> str:
    """They are not arguments, which a shell's history keeps and other users of the machine can see."""
    if sys.stdin.isatty():
        text = getpass.getpass("URLs, with spaces between them (not shown): ")
    elif len(data := sys.stdin.buffer.read(_LONGEST_INPUT + 1)) > _LONGEST_INPUT:
        raise CommandError(f"The input has more than {_LONGEST_INPUT:,} bytes. Give only URLs.")
    else:
        try:
            text = decode(data).text
        except NotText as error:
            raise CommandError(f"The input {error}.") from None
    text = "\n".join(line for line in text.splitlines() if not line.lstrip().startswith("#"))
    if not text.strip():
        raise CommandError("No URL was given, so nothing was changed. To remove the targets, add --none.")
    return text


def _described(project: Project) -> Iterator[str]:
    members = project.members.select_related("user").order_by("user__username")
    people = ", ".join(f"{member.user.username} ({member.role})" for member in members)
    yield project.name + " (archived)" * project.is_archived
    yield f"  Workspace  {project.workspace}"
    yield f"  Policy     {project.policy}"
    if project.mcp:
        yield f"  MCP file   {project.mcp}"
    yield f"  Members    {people or 'none, so it is open to everyone in their own roles'}"
    count = len(addresses_of(project.name))
    yield f"  Notices    {counted(count, 'target') if count else 'none are sent'}"
    yield from (f"  {error}" for error in projects.faults_of(project) if not project.is_archived)
