"""What one command sees: the system's programs, the copy at the workspace's own path, and its dependencies."""

import os
import shutil
import sys
from itertools import count
from pathlib import Path

from runs.engine.policy.schema import Policy
from runs.engine.sandbox.bubblewrap import HOME
from runs.engine.sandbox.hiding import hidden_in
from runs.engine.sandbox.interpreters import links_on_the_way, node_parts, own_node, python_parts
from runs.engine.sandbox.listing import folder_of, folders_to, is_venv
from runs.engine.sandbox.mounts import SYSTEM_PATH, Kind, Mount, View
from runs.engine.sandbox.user import make_folder
from runs.engine.sandbox.working_copy import WorkingCopy
from runs.engine.toolkit.errors import ToolError
from runs.engine.toolkit.paths import Access, PathRules

# Each is a mount, and bubblewrap takes only so many.
_MOST_HIDDEN, _MOST_PACKAGES = 500, 1_200
_NODE_CACHES = (".cache", ".tmp", ".vite", ".vite-temp")


def view_for(copy: WorkingCopy, rules: PathRules, policy: Policy, cwd: str) -> View:
    builder = _Builder(copy, rules, policy, cwd)
    builder.add_own_folders()
    builder.add_named_folders()
    builder.hide_what_is_private()  # first, so that an interpreter in a hidden home folder is shown again
    builder.add_dependencies()
    builder.add_programs_near(cwd)
    builder.add_interpreters()
    builder.hide_what_is_private()
    return builder.view


class _Builder:
    def __init__(self, copy: WorkingCopy, rules: PathRules, policy: Policy, cwd: str) -> None:
        self.view = View.of_system(rules.root / cwd)
        self._copy, self._rules, self._policy, self._root = copy, rules, policy, rules.root
        self._hidden, self._packages, self._numbers = 0, 0, count()
        self._named_programs: list[Path] = []

    def add_own_folders(self) -> None:
        for name, at in (("tmp", "/tmp"), ("var-tmp", "/var/tmp"), ("shm", "/dev/shm")):
            make_folder(self._copy.temporary / name)
            self.view.add(Kind.WRITABLE, Path(at), self._copy.temporary / name)
        make_folder(self._copy.temporary / "tmp" / HOME.name)
        self.view.add(Kind.WRITABLE, self._root, self._copy.files)

    def add_dependencies(self) -> None:
        for name in self._copy.read_only:
            at = self._root / name
            real = Path(os.path.realpath(at))
            self._show_judged(real, at, name)
            if real != at:  # the scripts in a venv name it by the path at which it was made
                self._show_judged(real, real, name)
            if is_venv(real):
                self._show_program(real / "bin/python", python_parts(real / "bin/python"))
            elif at.name == "node_modules" and self.view.mounts.get(at) == Mount(Kind.READ_ONLY, at, real):
                self._make_room_for_caches(at, real)

    def _make_room_for_caches(self, at: Path, real: Path) -> None:
        """Tools write caches into `node_modules`, and Vite does not start if it cannot.

        Nothing can be added to a read-only mount. So where there is no folder to mount a cache on, and Vite may need
        one, `node_modules` is a temporary folder in which each package is mounted by itself, which is slower.
        """
        entries = [each for each in real.iterdir() if at / each.name not in self.view.mounts]
        caches = [each.name for each in entries if each.name in _NODE_CACHES and _is_plain_folder(each)]
        may_need_one = ".vite-temp" not in caches and any(each.name in ("vite", "vitest") for each in entries)
        if not may_need_one or self._packages + len(entries) > _MOST_PACKAGES:
            for name in caches:
                self._add_temporary(at / name)
            return
        self._packages += len(entries)
        self._add_temporary(at)
        for each in (each for each in entries if each.name not in _NODE_CACHES):
            if each.is_symlink():
                self.view.add(Kind.LINK, at / each.name, each.readlink())
            else:
                self.view.add(Kind.READ_ONLY, at / each.name, each)

    def _add_temporary(self, at: Path) -> None:
        """Give the command an empty folder there, whose content is thrown away."""
        make_folder(folder := self._copy.temporary / f"cache-{next(self._numbers)}")
        self.view.add(Kind.WRITABLE, at, folder)

    def add_programs_near(self, cwd: str) -> None:
        """Put dependencies on the PATH: the nearest first, `.venv` before `venv`, and then the policy's folders."""
        above = {"", cwd, *folders_to(cwd)}
        near = (name for name in self._copy.folders if folder_of(name) in above)
        for at in (self._root / name for name in sorted(near, key=lambda name: (-name.count("/"), name))):
            if is_venv(at):
                self._show_program(at / "bin/python", python_parts(at / "bin/python"))
                self.view.programs.append(at / "bin")
                self.view.variables.setdefault("VIRTUAL_ENV", str(at))
            elif at.name == "node_modules":
                self.view.programs.append(at / ".bin")
        self.view.programs += self._named_programs

    def add_named_folders(self) -> None:
        for entry in self._policy.commands.read:
            named = Path(os.path.normpath(self._root / os.path.expanduser(entry)))  # noqa: PTH111
            real = Path(os.path.realpath(named))
            if not os.path.isdir(real):  # noqa: PTH112
                continue
            if not (named.is_relative_to(self._root) or real.is_relative_to(self._root)):
                self._show_judged(real, real, str(real).lstrip("/"))
                self._show_links(named)
            self._named_programs.append(named if named.name == "bin" else named / "bin")

    def add_interpreters(self) -> None:
        uses_node = "package.json" in self._copy.placed or any(each.name == ".bin" for each in self.view.programs)
        if uses_node and (node := own_node()) and (parts := node_parts(node)):
            self._show_program(node, parts)
            self.view.programs.append(parts[0].parent)
        if not shutil.which("python3", path=SYSTEM_PATH):
            python = Path(sys.base_prefix, "bin/python3")
            self._show_program(python, python_parts(python))
            self.view.programs.append(python.parent)

    def hide_what_is_private(self) -> None:
        """Hide agentui's own files and the home folder, wherever a folder that is shown would include them."""
        private = [*self._rules.protected, self._copy.folder, Path(os.path.realpath(os.path.expanduser("~")))]  # noqa: PTH111
        shown = [(each.at, each.source) for each in self.view.in_order() if each.kind is Kind.READ_ONLY and each.source]
        for path in sorted(private, key=lambda path: len(path.parts)):
            for at, source in shown:
                if path != source and path.is_relative_to(source) and os.path.exists(path):  # noqa: PTH110
                    self._hide(at / path.relative_to(source), path)

    def _show_judged(self, real: Path, at: Path, name: str) -> None:
        """Show a folder without the files that the policy denies."""
        if self._is_denied(name) or self._rules.is_protected(real):
            return
        self.view.add(Kind.READ_ONLY, at, real)
        paths = self._policy.paths
        rules_key = hash((self._root, tuple(paths.deny), tuple(paths.allow_secrets), *self._rules.protected))
        for path in hidden_in(real, name, self._is_denied, rules_key):
            self._hide(at / path, real / path)
            self._hidden += 1
            if self._hidden > _MOST_HIDDEN:
                raise ToolError(
                    f"`{at}` holds more than {_MOST_HIDDEN:,} denied files, too many to hide from a command. "
                    "Deny the folders that they are in, or the whole of it."
                )

    def _is_denied(self, path: str) -> bool:
        return self._rules.judge_resolved(path, Access.LIST, None).refusal is not None

    def _hide(self, at: Path, real: Path) -> None:
        # What lies under the workspace's copy, or in a folder that is hidden whole, needs no more hiding.
        if (over := self.view.over(at)) and over.kind is Kind.READ_ONLY:
            self.view.add(Kind.HIDDEN_FOLDER if os.path.isdir(real) else Kind.HIDDEN_FILE, at)  # noqa: PTH112

    def _show_program(self, program: Path, parts: list[Path]) -> None:
        for part in parts:
            real = Path(os.path.realpath(part))
            if real == part and self._is_free(part) and not self._rules.is_protected(part):
                self.view.add(Kind.READ_ONLY, part, part)
        for path in (program, *parts) if parts else ():
            self._show_links(path)

    def _show_links(self, path: Path) -> None:
        for link, target in links_on_the_way(path):
            if self._is_free(link):
                self.view.add(Kind.LINK, link, target)

    def _is_free(self, path: Path) -> bool:
        """Whether nothing is there yet. Nothing is added to the copy, where it would look like a change."""
        over = self.view.over(path)
        if over is None:
            return True
        return over.kind in (Kind.WRITABLE, Kind.HIDDEN_FOLDER) and over.at not in (path, self._root)


def _is_plain_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()
