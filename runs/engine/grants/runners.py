"""Well-known programs that can be told to run any command. No such list is complete, so it only serves to warn."""

import posixpath
import re
from collections.abc import Sequence
from itertools import dropwhile


def _names(*lines: str) -> frozenset[str]:
    return frozenset(" ".join(lines).split())


# Some option or argument of theirs runs a command, wherever it stands.
_ALWAYS = _names(
    "awk gawk sed find fd make tar rsync ssh scp su watch parallel script tmux screen vi vim less gdb sqlite psql",
    "eval trap alias printf test read let mapfile",
)
# They run the script or the module that comes first, or else whatever they are given.
_INTERPRETERS = _names(
    "sh bash dash zsh ksh fish csh tcsh pwsh powershell cmd source .",
    "python pypy node perl ruby php lua Rscript osascript java",
)
# The rest of their arguments is another command.
_WRAPPERS = _names(
    "env sudo doas exec command builtin nohup nice ionice timeout time xargs setsid stdbuf strace busybox",
    "npx bunx uvx",
)
# They have subcommands, of which some run a command or code that is named to them.
_WITH_SUBCOMMANDS = _names(
    "git npm pnpm yarn bun deno pip pipx uv poetry pipenv conda bundle cargo go docker podman kubectl"
)
_RUNNING_SUBCOMMANDS = _names("run exec x dlx eval config install add tool compose rebase bisect submodule")
_WRAPPING_SUBCOMMANDS = ("uv run", "poetry run", "pipenv run", "bundle exec", "npm run", "pnpm run", "yarn run")
_RUNNING_MODULES = _names("timeit pdb runpy code cProfile trace")


def runs_anything(start: Sequence[str]) -> str | None:
    """The program through which a command that begins with these words could go on to run anything."""
    name, rest = re.sub(r"(?<=[a-z])[\d.]*(\.exe)?$", "", posixpath.basename(start[0])), start[1:]
    if rest and f"{name} {rest[0]}" in _WRAPPING_SUBCOMMANDS:
        return _through(f"{name} {rest[0]}", rest[1:])
    if name in _WRAPPERS:
        return _through(name, list(dropwhile(re.compile(r"\w+=|\d").match, rest)))
    if name in _INTERPRETERS and rest[1:] and rest[0] == "-m" and rest[1] not in _RUNNING_MODULES:
        return runs_anything(rest[1:])
    is_open = not rest or rest[0].startswith(("-", "+"))
    if name in _WITH_SUBCOMMANDS:
        return name if is_open or rest[0] in _RUNNING_SUBCOMMANDS else None
    return name if name in _ALWAYS or (name in _INTERPRETERS and is_open) else None


def _through(wrapper: str, command: Sequence[str]) -> str | None:
    """After an option, nobody can tell which word is the program. `npm run test` names a script, and no program."""
    if not command or command[0].startswith("-"):
        return wrapper
    return None if wrapper.startswith(("npm", "pnpm", "yarn")) else runs_anything(command)
