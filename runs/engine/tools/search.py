import asyncio
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import aclosing
from itertools import islice

import regex
from pydantic import BaseModel, Field

from runs.engine.marks import gap_mark
from runs.engine.policy.schema import Policy
from runs.engine.text import Binary, NotText, decode, is_document
from runs.engine.toolkit.display import Display, Format
from runs.engine.toolkit.errors import ToolError
from runs.engine.toolkit.paths import Access
from runs.engine.toolkit.targets import Destination
from runs.engine.toolkit.tool import Arguments, BuiltIn, PathUse, ToolContext, schema_of
from runs.engine.toolkit.walk import FileEntry, contents
from runs.engine.tools.document_search import readings
from runs.engine.tools.line_search import LineSearch, repeats_too_much
from runs.engine.tools.list_files import glob_faults, scan
from runs.engine.tools.web import search_web
from runs.engine.values import Json, counted

WEB = "web"
MAX_MATCHES = 200
_MOST_NAMED = 5
_LINE_CHARACTERS = 300
_SEARCH_SECONDS = 90  # well within the step's own limit, at which all that was found would be lost


class SearchArguments(Arguments):
    query: str = Field(min_length=1, max_length=1_000, description="The text to find. Letter case is ignored.")
    regex: bool = Field(False, description="Read the query as a regular expression.")
    glob: str | None = Field(
        None, description="Only files that match, such as *.py. It may start with an ignored folder."
    )
    context: int = Field(0, ge=0, le=10, description="Lines to include before and after each match.")
    source: str = Field("workspace", description="workspace, a folder that the policy names, or web.")


class Match(BaseModel):
    path: str
    line: int
    text: str


class UnreadFile(BaseModel):
    path: str
    reason: str


class Matches(BaseModel):
    items: list[Match]
    truncated: bool
    unread: list[UnreadFile] = Field(
        default_factory=list,
        description="Only if there are any: documents that may hold more matches.",
        exclude_if=lambda files: not files,
    )


class SearchFiles(BuiltIn[SearchArguments]):
    name = "search"
    verb = "Search for"
    description = (
        "Find the lines that hold some text, in the files and documents that git does not ignore. "
        "With `source` web, find pages."
    )
    arguments = SearchArguments
    contained = True
    output = schema_of(Matches)
    timeout = 150

    def faults(self, args: Mapping[str, Json], policy: Policy) -> Iterator[tuple[str, str]]:
        yield from glob_faults(args)
        if args.get("source") == WEB:
            for name in filter(args.get, ("regex", "glob")):
                yield name, f"`{name}` does not apply to a web search. Leave it out."
        elif "source" in args and args["source"] not in _folders(policy):
            known = ", ".join(f"`{name}`" for name in _folders(policy))
            yield "source", f"There is no source `{args['source']}`. The policy's [sources] allow {known}."
        if args.get("source") != WEB and not args.get("regex") and "\n" in args.get("query", ""):
            yield "query", "`query` has a line break, so no line can hold it. Search for one of its lines."
        if args.get("regex") and "query" in args:
            try:
                if repeats_too_much(args["query"]):
                    yield "query", "`query` repeats too much. Use smaller counts in `{...}`."
                else:
                    LineSearch(args["query"], is_regex=True)
            except (regex.error, ValueError, RecursionError) as error:
                yield "query", f"`query` is not a valid regular expression: {error}."

    def touches(self, args: Mapping[str, Json], policy: Policy) -> list[PathUse]:
        folder = _folders(policy).get(args.get("source", ""))
        return [] if folder is None else [PathUse("source", folder, Access.LIST, must_exist=True)]

    def destinations(self, args: Mapping[str, Json], policy: Policy) -> list[Destination]:
        if args.get("source") != WEB:
            return []
        if policy.network.web_search:
            return [Destination("source", "web search")]
        return [Destination("source", "web search", "denied", "The policy allows no web search (network.web_search).")]

    def uses_network(self, args: Mapping[str, Json], policy: Policy) -> bool:
        return policy.network.web_search and args.get("source", WEB) == WEB

    def needs_model(self, args: Mapping[str, Json]) -> str | None:
        return "source" if args.get("source") == WEB else None

    def model_calls(self, args: Mapping[str, Json]) -> int:
        return int(args.get("source") == WEB)

    def display(self, args: Mapping[str, Json], output: Json) -> Display:
        found = Matches.model_validate(output)
        places = len({match.path for match in found.items})
        if args.get("source") == WEB:
            summary = f"{counted(places, 'page')}."
        else:
            summary = f"{counted(len(found.items), 'hit')} in {counted(places, 'file')}."
        more = " The search was not complete, so there may be more." * found.truncated
        more += "".join(f" `{each.path}` {each.reason}." for each in found.unread[:_MOST_NAMED])
        if len(found.unread) > _MOST_NAMED:
            more += f" {len(found.unread):,} files could not be read in all."
        return Display(output if places else None, Format.HITS, (summary if places else "Nothing was found.") + more)

    async def run(self, args: SearchArguments, context: ToolContext) -> Matches:
        if args.source == WEB:
            pages = await search_web(args.query, context.ask)
            items = [Match(path=page.url, line=0, text="\n".join([page.title, *page.quotes])) for page in pages]
            return Matches(items=items, truncated=False)

        return await _Search(args, context).run(_folders(context.policy)[args.source])


def _folders(policy: Policy) -> dict[str, str]:
    return {"workspace": "."} | policy.sources


class _Search:
    def __init__(self, args: SearchArguments, context: ToolContext) -> None:
        self._args, self._context = args, context
        self._lines = LineSearch(args.query, is_regex=args.regex)
        self._deadline = time.monotonic() + _SEARCH_SECONDS
        self._documents: list[FileEntry] = []
        self._found = Matches(items=[], truncated=False)

    @property
    def _is_full(self) -> bool:
        return len(self._found.items) > MAX_MATCHES

    async def run(self, folder: str) -> Matches:
        workspace, found = self._context.workspace, self._found
        _, has_missed = await scan(workspace, folder, self._args.glob, self._in_text_files)
        async with aclosing(readings(workspace, [] if self._is_full else self._documents)) as documents:
            async for path, reading in documents:
                await asyncio.to_thread(self._in_text, path, reading.text)
                if reading.missing:
                    found.unread.append(UnreadFile(path=path, reason=reading.missing))
                if self._is_full:
                    break
        is_incomplete = found.truncated or has_missed or self._is_full or bool(found.unread)
        return Matches(items=found.items[:MAX_MATCHES], truncated=is_incomplete, unread=found.unread[:MAX_MATCHES])

    def _in_text_files(self, files: Iterator[FileEntry]) -> None:
        """Documents are kept for later, since each takes as long as a thousand text files."""
        for entry, data in contents(self._context.workspace, files):
            if self._is_full or time.monotonic() > self._deadline:
                self._found.truncated = True
                return
            if data is None:
                self._found.truncated = True
            elif is_document(data):
                self._documents.append(entry)
            elif self._lines.may_be_in(data):
                try:
                    self._in_text(entry.path, decode(data).text)
                except NotText as error:
                    self._found.truncated |= not isinstance(error, Binary)

    def _in_text(self, path: str, text: str) -> None:
        search, context, items = self._lines, self._args.context, self._found.items
        try:
            hits = list(islice(search.hits(text), MAX_MATCHES + 1 - len(items)))
            lines = text.removesuffix("\n").split("\n") if hits else []
            for index in hits:
                near = range(max(index - context, 0), min(index + context + 1, len(lines)))
                excerpts = (
                    _excerpt(lines[n], search.column(lines[n]) if n == index else 0, self._context.mask) for n in near
                )
                items.append(Match(path=path, line=index + 1, text="\n".join(excerpts)))
        except TimeoutError:
            raise ToolError(f"The pattern takes too long on `{path}`. Simplify it.") from None


def _excerpt(line: str, position: int, mask: Callable[[str], str]) -> str:
    if len(line) <= _LINE_CHARACTERS:
        return line
    line, position = mask(line), len(mask(line[:position]))
    start = max(position - _LINE_CHARACTERS // 3, 0)
    end = start + _LINE_CHARACTERS
    before = f"{gap_mark(start)}…" if start else ""
    after = f"…{gap_mark(len(line) - end)}" if end < len(line) else ""
    return before + line[start:end] + after
