"""The step that takes back what a run did to files. Only the run that was made to revert it has this tool."""

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

from pydantic import BaseModel, Field

from runs.engine.toolkit.changes import ChangeSet, Drafted, PathChange, folders_above
from runs.engine.toolkit.display import Display
from runs.engine.toolkit.errors import ToolError
from runs.engine.toolkit.paths import Access
from runs.engine.toolkit.tool import Arguments, BuiltIn, ToolContext, schema_of
from runs.engine.toolkit.workspace import Workspace
from runs.engine.values import Json, counted


class RevertArguments(Arguments):
    leave_out: list[str] = Field([], description="The files that are to stay as they are.")


class Reverted(BaseModel):
    reverted: list[str]
    left_out: list[str]


class Revert(BuiltIn[RevertArguments]):
    name = "revert"
    description = "Put the files that a run changed back as they were."
    arguments = RevertArguments
    output = schema_of(Reverted)
    side_effect = True
    contained = True
    judged_by_paths_alone = True
    nestable = False

    def __init__(self, applied: Sequence[ChangeSet]) -> None:
        """`applied` is what the run changed, in order. No argument names that run, so no plan can reach another."""
        self._applied = applied

    @cached_property
    def changes(self) -> ChangeSet:
        return ChangeSet.combined(self._applied)

    @cached_property
    def _changed_meanwhile(self) -> set[str]:
        """The files that someone else changed between two of the run's own changes to them."""
        latest: dict[str, PathChange] = {}
        found = set()
        for change in (change for each in self._applied for change in each.items):
            if change.path in latest and latest[change.path].after != change.before:
                found.add(change.path)
            latest[change.path] = change
        return found

    def left_to_do(
        self, workspace: Workspace, leave_out: Sequence[str] = ()
    ) -> tuple[list[PathChange], dict[str, str]]:
        """The changes that can be taken back, and for each other path why not. A file that is back is in neither."""
        wanted, faults, unwanted = [], {}, set(leave_out)
        for change in (each for each in self.changes.items if each.path not in unwanted):
            try:
                now = workspace.file_state(change.path)
            except ToolError as error:
                faults[change.path] = str(error)
                continue
            if now == change.before:
                continue
            if workspace.rules.judge_resolved(change.path, Access.WRITE, None).refusal == "denied":
                faults[change.path] = f"The policy has denied `{change.path}` since the run."
            elif now != change.after:
                how = "deleted" if now is None else "changed" if change.after else "made again"
                faults[change.path] = f"`{change.path}` has been {how} since the run. Reverting it would undo that."
            elif change.path in self._changed_meanwhile:
                faults[change.path] = f"`{change.path}` was also changed from outside while the run was under way."
            else:
                wanted.append(change)
        deleted = [change for change in wanted if change.before is None]
        gone, emptied = {change.path for change in deleted}, {change.folder for change in deleted}
        for path in (change.path for change in wanted if change.after is None):
            if other := _in_the_way(workspace, path, gone, emptied):
                faults[path] = f"`{path}` cannot be put back, because {other} is in the way."
        return [change for change in wanted if change.path not in faults], faults

    def conflicts(self, args: Mapping[str, Json], workspace: Workspace) -> Iterator[tuple[str, str]]:
        for path, fault in self.left_to_do(workspace, args.get("leave_out", ()))[1].items():
            yield path, f"{fault} Leave it out to revert the rest."

    def matched_files(self, args: Mapping[str, Json], workspace: Workspace) -> list[str]:
        return [change.path for change in self.left_to_do(workspace, args.get("leave_out", ()))[0] if change.after]

    def display(self, args: Mapping[str, Json], output: Json) -> Display:
        done = Reverted.model_validate(output)
        left_out = {"left as they are": done.left_out} if done.left_out else None
        return Display(left_out, summary=f"Put {counted(len(done.reverted), 'file')} back.")

    async def run(self, args: RevertArguments, context: ToolContext) -> Reverted:
        wanted, faults = await asyncio.to_thread(self.left_to_do, context.workspace, args.leave_out)
        if not wanted:
            raise ToolError("Nothing is left to revert: each file is left out, has changed since, or is already back.")
        changes = ChangeSet(items=tuple(wanted))
        drafted = Drafted(changes, await context.reverted_files(changes.hashes))
        if changes.hashes - drafted.contents.keys():
            raise ToolError("The run cannot be reverted, because its stored files have been removed.")
        await asyncio.to_thread(_put_back, drafted, context.workspace)
        return Reverted(
            reverted=changes.paths, left_out=sorted({*faults, *set(args.leave_out) & {*self.changes.paths}})
        )


def _in_the_way(workspace: Workspace, path: str, gone: set[str], emptied: set[str | None]) -> str | None:
    for folder in folders_above(path):
        if folder in gone:
            return None
        try:
            if workspace.file_state(folder):
                return f"the file `{folder}`"
        except ToolError:
            return f"`{folder}`"
    return "a folder of that name" if workspace.kind(path) == "folder" and path not in emptied else None


def _put_back(drafted: Drafted, workspace: Workspace) -> None:
    moved_to = {change.source: change.path for change in drafted.changes.items if change.source}
    for change in sorted(drafted.changes.items, key=lambda change: change.before is not None):
        # The draft notes the file as it is loaded here, and nothing is applied if it differs from that later.
        now = workspace.load(change.path)
        if (now.state if now else None) != change.after:
            raise ToolError(f"`{change.path}` changed while it was being reverted.")
        if change.before:
            workspace.put(change.path, drafted.file(change.before), source=moved_to.get(change.path))
        else:
            workspace.put(change.path, None, folder=change.folder)
