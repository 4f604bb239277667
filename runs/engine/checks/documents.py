"""The built-in tools never put a document's text in its place. This keeps the tools of MCP servers from doing so."""

from collections.abc import Iterator

from runs.engine.checks.findings import Code, Finding, finding
from runs.engine.checks.planned import FILE_NAME, FILE_TEXT, PlannedCall
from runs.engine.mcp.listed_tools import ListedTool
from runs.engine.plans import references
from runs.engine.toolkit.paths import Access
from runs.engine.toolkit.text_files import has_document_name, text_over_document


def output_over_document(call: PlannedCall) -> Iterator[Finding]:
    """Refuse a call that writes an earlier step's output as a file's text, and names a document of the workspace."""
    if not (isinstance(call.tool, ListedTool) and call.tool.side_effect):
        return
    if not any(references.argument_name(use.where) in FILE_TEXT for use in references.uses(call.step.args)):
        return
    workspace = call.scope.workspace
    for where, text in references.strings(call.args):
        if has_document_name(text) and references.argument_name(where) in FILE_NAME:
            verdict = workspace.rules.judge(text, Access.READ)
            if verdict.refusal in (None, "unlisted") and workspace.kind(verdict.path) == "file":
                yield finding(call.step.id, f"args.{where[0]}", Code.UNUSABLE_FILE, text_over_document(verdict.path))
