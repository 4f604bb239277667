import errno
import os
import shutil
import sys
from contextlib import closing
from types import SimpleNamespace

import psutil
import pytest
from inotify_simple import INotify

from runs.engine.toolkit.tripwire import FEWEST_FILES, Tripwire
from tests.engine.helpers import put

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="about Linux itself")
PRESENT = [f"notes/2026/{number}.md" for number in range(FEWEST_FILES)]
PATHS = [*PRESENT, "notes/absent.md", "no/such/folder.md", "notes/2026/0.md/inside"]
FILE = PRESENT[1]


def mounted(monkeypatch, kinds):
    mounts = [SimpleNamespace(mountpoint=str(folder), fstype=kind) for folder, kind in kinds.items()]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: mounts)


@pytest.fixture
def root(tmp_path):
    root = put(tmp_path / "above" / "workspace", dict.fromkeys(PRESENT, "old") | {"other.md": "other"})
    os.link(root / FILE, tmp_path / "hard link")
    return root


@pytest.fixture
def wire():
    with closing(Tripwire()) as wire:
        yield wire


CHANGES = {
    "written": lambda root: (root / FILE).write_text("new"),
    "cut": lambda root: os.truncate(root / FILE, 1),
    "written by another name": lambda root: (root.parents[1] / "hard link").write_text("new"),
    "replaced": lambda root: (root / "other.md").replace(root / FILE),
    "deleted": lambda root: (root / FILE).unlink(),
    "moved away": lambda root: (root / FILE).rename(root / "away.md"),
    "shut": lambda root: (root / FILE).chmod(0),
    "made": lambda root: (root / "notes/absent.md").touch(),
    "made as a link": lambda root: (root / "notes/absent.md").symlink_to("../other.md"),
    "its folder made": lambda root: (root / "no").mkdir(),
    "its folder moved": lambda root: (root / "notes").rename(root / "moved"),
    "its folder removed": lambda root: shutil.rmtree(root / "notes/2026"),
    "the workspace's folder moved": lambda root: root.parent.rename(root.parents[1] / "moved"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_trips_it_at_once_and_until_it_is_set_again(root, wire, change):
    wire.set(root, PATHS)
    assert wire.is_quiet()
    CHANGES[change](root)
    assert [wire.is_quiet(), wire.is_quiet()] == [False, False]
    wire.set(root, PATHS)
    assert wire.is_quiet()


def test_a_file_that_came_later_is_covered_once_it_is_set_again(root, wire):
    wire.set(root, PATHS)
    put(root, {"no/such/folder.md": "first"})
    wire.set(root, PATHS)
    (root / "no/such/folder.md").write_text("second")
    assert not wire.is_quiet()


def test_reading_and_other_files_leave_it_quiet(root, wire):
    wire.set(root, PATHS)
    assert (root / FILE).read_text() == "old"
    put(root, {"other.md": "new", "notes/2026/more.md": "new"})
    assert wire.is_quiet()


@pytest.mark.parametrize("remote", ["..", ".", "notes/2026"])
def test_it_is_never_quiet_on_a_file_system_that_others_can_change(root, wire, monkeypatch, remote):
    mounted(monkeypatch, {"/": "ext4", (root / remote).resolve(): "nfs4"})
    wire.set(root, PATHS)
    assert not wire.is_quiet()


def test_past_the_limit_of_watches_it_gives_its_own_back_and_is_never_quiet(root, wire, monkeypatch):
    used = []

    def refuse(kernel, *arguments):
        used.append(kernel)
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(INotify, "add_watch", refuse)
    wire.set(root, PATHS)
    assert (wire.is_quiet(), used[0].closed) == (False, True)
