import asyncio
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from itertools import islice

from pydantic import BaseModel, Field

from runs.engine.marks import EDIT_IN_PLACE, holds_mask
from runs.engine.policy.schema import Policy
from runs.engine.text import Encoding, NotText, TextFile, decode, is_document, repair
from runs.engine.toolkit.changes import File
from runs.engine.toolkit.display import Display
from runs.engine.toolkit.errors import ToolError
from runs.engine.toolkit.file_diff import FileDiff
from runs.engine.toolkit.paths import Access
from runs.engine.toolkit.rewriting import MOST_REPLACEMENTS, Splice, replacing, spliced_bytes
from runs.engine.toolkit.tool import MULTILINE, Arguments, BuiltIn, PathUse, ToolContext, schema_of
from runs.engine.toolkit.walk import FileEntry, contents, walk
from runs.engine.toolkit.workspace import MAX_FILE_BYTES, TargetChanged, Workspace
from runs.engine.tools.document_search import readings
from runs.engine.tools.list_files import glob_faults
from runs.engine.tools.replacement import PatternReplacement, TextReplacement, pattern_faults
from runs.engine.tools.writing import explained
from runs.engine.values import MASK, Json, counted

_MOST_SECONDS = 90  # within the step's own limit, whose message could not say what to do
_MOST_NAMED = 5


class ReplaceArguments(Arguments):
    old: str = Field(
        min_length=1,
        max_length=20_000,
        description="The text to find. Letter case counts.",
        json_schema_extra=MULTILINE,
    )
    new: str = Field(description="The text to put in each place.", json_schema_extra=MULTILINE)
    glob: str | None = Field(None, description="Only files that match, such as *.py or src/**.")
    whole_words: bool = Field(False, description="Only where no letter, digit or _ is on either side, as for a name.")
    regex: bool = Field(False, description=r"Find a Python regular expression. In the new text, \1 is a group.")


class ChangedFile(BaseModel):
    path: str
    count: int


class SkippedFile(BaseModel):
    path: str
    reason: str


class Replaced(BaseModel):
    files: list[ChangedFile]
    count: int
    skipped: list[SkippedFile]


class ReplaceInFiles(BuiltIn[ReplaceArguments]):
    name = "replace_in_files"
    description = (
        "Replace every occurrence of some text in the files that git does not ignore, keeping their encodings and "
        "line ends. It fails if there is none."
    )
    arguments = ReplaceArguments
    output = schema_of(Replaced)
    side_effect = True
    contained = True
    timeout = 150

    def faults(self, args: Mapping[str, Json], policy: Policy) -> Iterator[tuple[str, str]]:
        yield from glob_faults(args)
        if args.get("regex") and args.get("whole_words"):
            yield "whole_words", r"`whole_words` does not apply to a regular expression. Put `\b` around it."
        if args.get("regex") and "old" in args:
            yield from pattern_faults(args["old"], args.get("new", ""))
        elif "old" in args and args["old"] == args.get("new"):
            yield "new", "`new` is the same as `old`, so nothing would change."

    def touches(self, args: Mapping[str, Json], policy: Policy) -> list[PathUse]:
        return [PathUse("glob", ".", Access.LIST)]

    def display(self, args: Mapping[str, Json], output: Json) -> Display:
        done = Replaced.model_validate(output)
        table = {"columns": ["path", "places"], "rows": [[each.path, each.count] for each in done.files]}
        return Display(table, summary=f"Replaced {counted(done.count, 'place')} in {counted(len(done.files), 'file')}.")

    def file_glob(self, args: Mapping[str, Json]) -> str:
        return str(args.get("glob") or "**").removeprefix("./")

    def file_diff(self, args: Mapping[str, Json], workspace: Workspace) -> FileDiff:
        # No lines: pages ask for this every few seconds, and it would take a search of the whole workspace.
        which = "every file that matches" if args.get("glob") else "every file"
        note = f"Replaces the text in {which}, if it may be changed. Only a preview shows the lines beforehand."
        return FileDiff(path=self.file_glob(args), note=note)

    def matched_files(self, args: Mapping[str, Json], workspace: Workspace) -> list[str]:
        return sorted(path for path, _, _ in _Search(self.arguments.model_validate(args), workspace).matches())

    async def run(self, args: ReplaceArguments, context: ToolContext) -> Replaced:
        search = _Search(args, context.workspace)
        try:
            files = await asyncio.to_thread(_replace, args, search, context.workspace, context.mask)
        finally:
            search.stopped.set()
        await search.look_in_documents()
        skipped = [SkippedFile(path=path, reason=reason) for path, reason in sorted(search.skipped.items())]
        if not files:
            raise ToolError(_no_match(args, skipped))
        return Replaced(files=files, count=sum(file.count for file in files), skipped=skipped)


class _Search:
    """Finds the places to change, and notes each file that may hold more but cannot be changed."""

    def __init__(self, args: ReplaceArguments, workspace: Workspace) -> None:
        self._args, self._workspace = args, workspace
        self._replacement = (
            PatternReplacement(args.old, args.new)
            if args.regex
            else TextReplacement(args.old, args.new, whole_words=args.whole_words)
        )
        self._deadline = time.monotonic() + _MOST_SECONDS
        self.stopped = threading.Event()
        self.skipped: dict[str, str] = {}
        self._documents: list[FileEntry] = []

    def matches(self) -> Iterator[tuple[str, TextFile, list[Splice]]]:
        entries = list(walk(self._workspace, ".", self._args.glob, self._cannot_name))
        paths = {entry.path for entry in entries}
        # A file is changed under its own name, and never through a link.
        wanted = (entry for entry in entries if entry.resolved == entry.path or entry.resolved not in paths)
        for entry, data in contents(self._workspace, wanted):
            if self.stopped.is_set() or time.monotonic() > self._deadline:
                raise ToolError(f"It takes more than {_MOST_SECONDS} seconds. Narrow `glob`, or simplify `old`.")
            try:
                with explained(entry.path):
                    found = self._find(entry, data)
            except TimeoutError:
                raise ToolError(f"The pattern takes too long on `{entry.path}`. Simplify it.") from None
            if found and entry.resolved != entry.path:
                self.skipped[entry.path] = f"is a link to `{entry.resolved}`, which `glob` or git leaves out"
            elif found:
                yield entry.path, *found

    async def look_in_documents(self) -> None:
        async for path, reading in readings(self._workspace, self._documents):
            if await asyncio.to_thread(self._is_in, path, reading.text):
                self.skipped[path] = "holds the text, but is a PDF or an office document, which cannot be changed"
            elif reading.missing:
                self.skipped[path] = reading.missing

    def _is_in(self, path: str, text: str) -> bool:
        try:
            with explained(path):
                return any(self._replacement.find(TextFile(text.encode(), text, Encoding("utf-8"))))
        except TimeoutError:
            raise ToolError(f"The pattern takes too long on `{path}`. Simplify it.") from None

    def _cannot_name(self, path: str) -> None:
        self.skipped[repair(path)] = "has a name that is not Unicode or holds a backslash, so it was not searched"

    def _find(self, entry: FileEntry, data: bytes | None) -> tuple[TextFile, list[Splice]] | None:
        if data is None:
            why = f"is over {MAX_FILE_BYTES // 1_000_000} MB" if entry.size > MAX_FILE_BYTES else "cannot be opened"
            self.skipped[entry.path] = f"{why}, so it was not searched"
            return None
        if is_document(data):
            self._documents.append(entry)
            return None
        if not self._replacement.may_be_in(data):
            return None
        try:
            text_file = decode(data)
        except NotText as error:
            if any(map(self._replacement.is_in_bytes, _readings(data))):
                self.skipped[entry.path] = str(error)
            return None
        saved, places = text_file.encoding, _bounded(self._replacement.find(text_file))
        if saved.is_guess and saved.is_wide:  # many binary files look like this, and a change would damage them
            if places or self._replacement.is_in_bytes(data):
                self.skipped[entry.path] = f"may be binary, or {saved} with no byte order mark"
        elif places:
            return text_file, places
        elif saved.is_guess and not self._args.old.isascii():
            self.skipped[entry.path] = f"has no match if it is saved as {saved}, but that is a guess"
        return None


def _readings(data: bytes) -> Iterator[bytes]:
    """The bytes of a file that cannot be decoded, and then what they would say if it were damaged UTF-16."""
    yield data
    yield from (data.decode(name, errors="replace").encode() for name in ("utf-16-le", "utf-16-be"))


def _bounded(places: Iterator[Splice]) -> list[Splice]:
    """The places, up to just past the limits at which `replacing` refuses them."""
    found, size = [], 0
    for place in islice(places, MOST_REPLACEMENTS + 1):
        found.append(place)
        if (size := size + len(place.text)) > MAX_FILE_BYTES:
            break
    return found


def _replace(
    args: ReplaceArguments, search: _Search, workspace: Workspace, mask: Callable[[str], str]
) -> list[ChangedFile]:
    files = []
    for path, text_file, places in search.matches():
        if holds_mask(args.new) and mask(text_file.raw) != text_file.raw:
            raise ToolError(f"`{path}` holds a secret, and this would write `{MASK}` into it. {EDIT_IN_PLACE}")
        _rewrite(path, text_file, places, args.new, workspace)
        files.append(ChangedFile(path=path, count=len(places)))
    return sorted(files, key=lambda file: file.path)


def _rewrite(path: str, text_file: TextFile, places: list[Splice], new: str, workspace: Workspace) -> None:
    if obstacle := workspace.obstacle_to_writing(path):
        raise ToolError(obstacle)
    if text_file.encoding.is_guess and not new.isascii():
        raise ToolError(
            f"`{path}` is not saved as Unicode, and the new text has characters outside ASCII. "
            f"Change it first with `edit_file` and its `encoding`: it looks like {text_file.encoding}."
        )
    with explained(path):
        data = spliced_bytes(text_file, replacing(text_file.raw, places))
    file = workspace.load(path)
    if file is None or file.data != text_file.data:
        raise TargetChanged(f"`{path}` changed just before it was to be written.")
    # Not `write`, which would stop at the first unlisted path. The executor judges them all, and names each.
    workspace.put(path, File(data, file.mode))


def _no_match(args: ReplaceArguments, skipped: list[SkippedFile]) -> str:
    among = f" that matches `{args.glob}`" if args.glob else ""
    said = [f"`old` is in no text file{among}. Letter case counts, and ignored or denied files are not searched."]
    said += [f"`{file.path}` {file.reason}." for file in skipped[:_MOST_NAMED]]
    if len(skipped) > _MOST_NAMED:
        said.append(f"It also skipped {counted(len(skipped) - _MOST_NAMED, 'other file')}.")
    return " ".join(said)
