"""Whether a step's file can be read or changed in its present state.

Requesters see these findings before anyone has approved, so none of them depends on what a file's text says.
"""

from collections.abc import Iterator

from runs.engine.checks.documents import output_over_document
from runs.engine.checks.findings import Code, Finding, finding
from runs.engine.checks.planned import PlannedCall
from runs.engine.deadline import check_time
from runs.engine.plans.graph import Graph
from runs.engine.policy.schema import Effect
from runs.engine.text import Encoding, codec_name
from runs.engine.toolkit.errors import ToolError
from runs.engine.toolkit.file_cache import remembered
from runs.engine.toolkit.paths import Access
from runs.engine.toolkit.text_files import TextUse, text_over_document
from runs.engine.toolkit.workspace import DocumentFile, MissingFile, UnreadableFile


def check_files(calls: list[PlannedCall], graph: Graph) -> Iterator[Finding]:
    """The findings about the calls' files. A file that an earlier step may replace is checked only at its own step."""
    replacers = [call for call in calls if replaces_files(call)]
    for call in calls:
        check_time()
        found = list(file_findings(call))
        earlier = (other for other in replacers if graph.is_before(other.step.id, call.step.id))
        if found and not any(_may_write_file_of(other, call) for other in earlier):
            yield from found


def replaces_files(call: PlannedCall) -> bool:
    if use := call.tool.text_use(call.known):
        return use.action == "replace"
    return call.tool.side_effect and (not call.tool.strict_paths or bool(call.files(Access.WRITE)))


def _may_write_file_of(writer: PlannedCall, call: PlannedCall) -> bool:
    if written := writer.files(Access.WRITE):
        return not set(written).isdisjoint(call.files(Access.READ, Access.WRITE))
    return writer.tool.strict_paths  # its path comes from an earlier step


def file_findings(call: PlannedCall) -> Iterator[Finding]:
    if all(verdict.refusal in (None, "unlisted") for _, verdict in call.paths):
        for argument, obstacle in call.tool.obstacles(call.known, call.workspace):
            yield finding(call.step.id, f"args.{argument}", Code.UNUSABLE_FILE, obstacle)
    yield from _text_file_findings(call)
    yield from output_over_document(call)


def _text_file_findings(call: PlannedCall) -> Iterator[Finding]:
    use, paths = call.tool.text_use(call.known), call.files(Access.READ, Access.WRITE)
    if use is None or not paths or call.scope.workspace.kind(paths[0]) != "file":
        return
    step, path = call.step.id, paths[0]
    if use.action != "read" and (obstacle := call.workspace.obstacle_to_writing(path)):
        yield finding(step, "args.path", Code.UNUSABLE_FILE, obstacle)
    if "encoding" in call.args and not (use.encoding and codec_name(use.encoding)):
        return  # it comes from an earlier step, or has a finding of its own
    try:
        saved = saved_encoding(call)
    except MissingFile:
        return
    except DocumentFile:
        if use.action != "read" and "path" not in dict(call.tool.faults(call.known, call.scope.policy)):
            yield finding(step, "args.path", Code.UNUSABLE_FILE, text_over_document(path))
        return
    except ToolError as error:
        if isinstance(error, UnreadableFile) and use.action == "replace":
            message = f"{error} No diff can show what would be lost, so the run pauses here for a person to confirm it."
            yield finding(step, "args.path", Code.UNUSABLE_FILE, message, Effect.CONFIRM)
        elif not error.retryable:
            yield finding(step, "args.path", Code.UNUSABLE_FILE, f"{error} Choose another file, or remove this step.")
        return
    if refusal := use.encoding_refusal(path, saved):
        yield finding(step, "args.encoding", Code.NEEDS_ENCODING, refusal)
    elif doubt := _doubt(use, path, saved):
        yield finding(step, "args.encoding", Code.GUESSED_ENCODING, doubt, Effect.WARN)


def saved_encoding(call: PlannedCall) -> Encoding:
    """The encoding of the text file that a call uses. Raises ToolError."""
    access = Access.WRITE if call.tool.side_effect else Access.READ
    workspace, named = call.workspace, call.known.get("encoding")
    path = workspace.resolve(call.known["path"], access)
    return remembered(f"encoding {named}", path, workspace, lambda: workspace.read(path, access, named).encoding)


def _doubt(use: TextUse, path: str, saved: Encoding) -> str | None:
    if saved.is_guess:
        return (
            f"`{path}` is not UTF-8, so it is read as {saved.name}, which is a guess. If that is wrong, set `encoding`."
        )
    if saved.is_damaged and use.action == "read":
        return f"`{path}` has bytes that are not valid {saved.name}. Each is read as `\ufffd`."
    if saved.is_damaged and use.action == "change" and use.encoding:
        return f"`{path}` has bytes that are not valid {saved.name}. Make sure that `encoding` is right."
    return None
