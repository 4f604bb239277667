"""Planning "rename X to Y" and "replace X with Y" with no model: make the change, then run the project's tests."""

import posixpath
import re
from dataclasses import dataclass

from runs.engine.checks.plan import check_plan
from runs.engine.planners.brief import Brief, Declined, Question, Unclear
from runs.engine.planners.named_paths import as_file, as_folder, known_files
from runs.engine.planners.project_tests import command_for_tests
from runs.engine.plans.reader import read_plan
from runs.engine.plans.references import escape
from runs.engine.plans.schema import Plan
from runs.engine.toolkit.scope import Scope
from runs.engine.values import JsonObject, shorten

# Quoted text, or one word without the punctuation that follows it.
_TERM = r"""`[^`\n]*`|"[^"\n]*"|“[^”\n]*”|'[^'\n]*'|[^\s`"“']\S{0,999}?(?=[.,;!?]?(?:\s|$))"""
_KIND = r"file|folder|directory|function|method|class|variable|constant|setting|field|name|word|text|string"
_CHANGE = re.compile(
    rf"""(?:(?:please|and|then|now|also|(?:can|could)\ you)\s+|[\s.,;]){{0,9}}
    (?P<verb>rename|replace)\s+(?:(?:all|every)\s+(?:(?:uses?|occurrences?)\s+of\s+)?)?(?:the\s+)?
    (?:(?P<kind>{_KIND})\s+)?(?P<old>{_TERM})\s+(?:(?:{_KIND})\s+)?(?:in\s+(?P<place>{_TERM})\s+)?
    (?:to|with|by|as)\s+(?P<new>{_TERM})
    (?=\s*(?:[.,;!?\n]|$)|\s+(?:and|then|but|in|under|everywhere|across|throughout|except|only|without|instead|please)\b)
    """,
    re.I | re.X,
)
_EVERYWHERE = re.compile(
    r"\b(everywhere|(in|across|throughout)\s+((all|every|the|this|whole|entire)\s+){1,3}"
    r"(files?|project|workspace|repo|repository|code|code\s?base))\b",
    re.I,
)
_PLACE = re.compile(rf"[\s,.]*(?:only\s+)?(?:in|under)\s+(?:the\s+)?({_TERM})(?:\s+(?:folder|files?|only)\b)*", re.I)
_NO_TESTS = re.compile(
    r"\b(but\s+)?(do\s+not\s+run|don['\u2019]t\s+run|without|skip|no)(\s+(the|running)){0,2}\s+tests\b", re.I
)
_LIMITS = re.compile(r"\b(not|never|without|except|skip|only|but|unless|leave|keep|in|under)\b|n['\u2019]t\b", re.I)
_TESTS = re.compile(r"\b(run|make sure|ensure|check)(\s+(that|all|the|its)){0,3}\s+tests(\s+still)?(\s+pass)?\b", re.I)
_CALLERS = re.compile(r"\bupdate(\s+(all|every|the|its)){0,2}\s+(callers?|uses?)\b", re.I)
# What the plan does in any case, where it can.
_GOES_WITHOUT_SAYING = re.compile(rf"{_TESTS.pattern}|{_CALLERS.pattern}|\b(and|then|please|instead)\b", re.I)


@dataclass(frozen=True)
class _Change:
    is_rename: bool
    kind: str
    old: str
    new: str
    place: str


def plan_renaming(brief: Brief, scope: Scope) -> Plan | None:
    """None if the task asks for no such change. Raises Declined if it sets a limit that no rule can keep."""
    text = brief.request if _CHANGE.match(brief.request) else f"{brief.task}\n{brief.request}"
    changes, rest = _changes_in(_without_everywhere(text))
    if not changes:
        return None
    rest, refusals = _NO_TESTS.subn("", rest)
    wants_tests, wants_callers = _TESTS.search(rest), _CALLERS.search(rest)
    rest = " ".join(_GOES_WITHOUT_SAYING.sub("", rest).split()).strip(" .,;!?")
    if _LIMITS.search(rest):
        raise _not_understood(rest)
    known = known_files(scope)
    steps = [_step(change, known, brief, scope) for change in changes]
    notes = ["Made by a fixed rule, which matches text and does not understand code."]
    left_out = [no_rule_for(rest)] if rest else []
    if any(step["tool"] == "move_file" for step in steps):
        (left_out if wants_callers else notes).append("What refers to a file by its old name is not changed.")
    if not refusals:
        tests, note = _tests(known, brief, scope)
        steps += tests
        (left_out if wants_tests else notes).extend(note)
    chained = [step | {"id": n, "depends_on": [n - 1] if n > 1 else []} for n, step in enumerate(steps, 1)]
    return read_plan({"steps": chained, "result": len(steps), "explanation": " ".join(notes), "left_out": left_out})


def no_rule_for(words: str) -> str:
    return f"“{shorten(words, 200)}”: the offline planner has no rule for that."


def _without_everywhere(text: str) -> str:
    """The text without "in all files" and the like, unless they are quoted."""
    parts = re.split(r"""(`[^`\n]*`|"[^"\n]*"|“[^”\n]*”|(?<!\w)'[^'\n]*')""", text)
    return "".join(part if index % 2 else _EVERYWHERE.sub("", part) for index, part in enumerate(parts))


def _changes_in(text: str) -> tuple[list[_Change], str]:
    """The changes that the text starts with, and the rest of it."""
    changes, end = [], 0
    while found := _CHANGE.match(text, end):
        place, end = found["place"] or "", found.end()
        if not place and (named := _PLACE.match(text, end)):
            place, end = named[1], named.end()
        old, new = _unquoted(found["old"]), _unquoted(found["new"])
        changes.append(_Change(found["verb"].lower() == "rename", (found["kind"] or "").lower(), old, new, place))
    return changes, text[end:]


def _unquoted(term: str) -> str:
    return term[1:-1] if term[0] in "`\"“'" else term


def _step(change: _Change, known: list[str], brief: Brief, scope: Scope) -> JsonObject:
    old, new = change.old, change.new
    if change.is_rename:
        if change.kind in ("folder", "directory") or (("/" in old) and as_folder(old, scope)):
            raise Declined("The offline planner cannot rename a folder. Rename its files, or set up a model.")
        if change.kind == "file" or (not change.kind and as_file(old, known, scope)):
            return _move(change, known, brief, scope)
        old, new = old.removesuffix("()"), new.removesuffix("()")
    args: JsonObject = {"old": escape(old), "new": escape(new)}
    description = f"Replace “{shorten(old)}” with “{shorten(new)}”"
    if change.is_rename:
        args["whole_words"], description = True, f"Rename {shorten(old)} to {shorten(new)}"
    if change.place:
        args["glob"] = escape(_glob(_unquoted(change.place), known, scope))
    where = f"in {shorten(_unquoted(change.place))}" if change.place else "in every file"
    return {"description": f"{description} {where}", "tool": "replace_in_files", "args": args}


def _move(change: _Change, known: list[str], brief: Brief, scope: Scope) -> JsonObject:
    name = posixpath.join(_unquoted(change.place), change.old) if change.place else change.old
    if name not in known and len(namesakes := [path for path in known if posixpath.basename(path) == name]) > 1:
        name = _chosen(name, namesakes, brief)
    path = as_file(name, known, scope) or name
    to = change.new if "/" in change.new else posixpath.join(posixpath.dirname(path), change.new)
    to += posixpath.basename(path) if to.endswith("/") else ""
    args = {"path": escape(path), "to": escape(to)}
    return {"description": f"Rename {shorten(path)} to {shorten(to)}", "tool": "move_file", "args": args}


def _chosen(name: str, namesakes: list[str], brief: Brief) -> str:
    """The file that a person has named in an answer or in a request for a revision. Until then, they are asked."""
    said = (brief.request, *(answer.text for answer in brief.answers))
    if path := next((each for each in said if each in namesakes), None):
        return path
    if not brief.may_ask:
        raise Declined(f"Several files are called `{name}`. Give the whole path, such as `{namesakes[0]}`.")
    raise Unclear(Question(f"Several files are called {name}. Which one? Give its whole path.", tuple(namesakes[:8])))


def _glob(place: str, known: list[str], scope: Scope) -> str:
    if "*" in place:
        return place
    if (folder := as_folder(place, scope)) == ".":
        return "**"
    if not (path := folder or as_file(place, known, scope)):
        raise Declined(f"There is no file or folder `{shorten(place)}`. Name one, or a pattern such as *.py.")
    literal = re.sub(r"[*?\[\]!#]", r"\\\g<0>", path)
    # A pattern with no slash would match in every folder.
    return f"{literal}/**" if folder else literal if "/" in path else f"/{literal}"


def _tests(known: list[str], brief: Brief, scope: Scope) -> tuple[list[JsonObject], list[str]]:
    """The step that runs the tests, or the sentence that says why there is none."""
    command = command_for_tests(scope.workspace, known, may_read=brief.may_look)
    if command is None:
        return [], ["No tests are run, because no rule tells how to run them here."]
    step = {"id": 1, "description": "Run the tests", "tool": "run_command", "args": {"command": escape(command)}}
    findings = check_plan(read_plan({"steps": [step]}), scope).findings
    if obstacle := next((each for each in findings if each.blocks), None):
        return [], [f"No tests are run. {obstacle.message}"]
    return [step], []


def _not_understood(words: str) -> Declined:
    return Declined(
        f"The offline planner has no rule for “{shorten(words, 200)}”, and might change too much without it. "
        "It can keep to one file, folder or pattern, as in: rename old_name to new_name in src."
    )
