"""Planning with no model: read the files that a task names, search for its key words, sum up, and save.

A task that asks for a rename or a replacement has rules of its own, in `renaming.py`. One that asks for
any other change is declined, because reading and summing up would only look like doing it.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from runs.engine.planners.brief import Brief, Declined
from runs.engine.planners.modes import Mode
from runs.engine.planners.named_paths import FILE_NAME, as_file, as_folder, known_files
from runs.engine.planners.remaining import as_whole_plan
from runs.engine.planners.renaming import no_rule_for, plan_renaming
from runs.engine.planners.searches import asks_for_schedule, scheduling, searching
from runs.engine.plans.reader import read_plan
from runs.engine.plans.references import escape
from runs.engine.plans.schema import Plan
from runs.engine.policy.patterns import composed
from runs.engine.toolkit.scope import Scope
from runs.engine.tools.extraction import key_words, stem
from runs.engine.values import JsonObject, shorten

_MAX_KEY_WORDS, _MAX_PHRASES = 5, 8
_TOKEN = re.compile(r"""`([^`\n]+)`|"([^"\n]+)"|“([^”\n]+)”|([\w./\\~@+:-]+)""")
_CLAUSE_END = re.compile(r"[;!?\n]|[.,]\s|\s(?:but|then)\s")
_NEGATION = re.compile(r"\b(not|never|without|except|skip|remove|drop|instead of)\b|n['\u2019]t\b", re.I)
_SAVE = re.compile(r"\b(save|write|store|put|create|append|export)\b", re.I)
_LEADS_TO_TARGET = re.compile(r"\b(to|as|in|into|at|called|named|save|write|create)(\s+(the|a|new|file))*\s*$", re.I)
_WANTS_FILE = re.compile(r"\bsave\b|\b(write|create|make)\b[^.\n]{0,30}\b(report|file)\b", re.I)
_WANTS_CHANGE = re.compile(r"\b(rename|replace)\b", re.I)
_INSISTS = re.compile(r"\b(make sure|ensure|check that|confirm that)\b", re.I)
_WANTS_LISTING = re.compile(r"\b(layout|structure|overview)\b|\b(list|which|what)\b[^.\n]{0,12}\bfiles\b", re.I)
# Orders that reading, quoting and saving cannot carry out. In a request for a revision, some are about the plan.
_ORDER = re.compile(
    r"""\s*(?:(?:please|now|also|finally|(?:can|could)\ you)\s+)*
    (?:(?P<about_plan>add|remove|change|replace)|rename|fix|edit|update|refactor|implement|delete|move|copy|sort|tidy
    |clean|organi[sz]e|archive|convert|translate|calculate|compute|draw|plot|chart|run|install|deploy|commit|push|merge
    |restart|send|post|e-?mail|mail|notify|upload|publish|download|fetch|book|schedule|tell(?!\s+(?:me|us)\b))\s""",
    re.I | re.X,
)
_ABILITIES = (
    "With no model, agentui can read, search and sum up files, and save a report. To change files, start with: "
    'rename old_name to new_name, or: replace "this text" with "that". Anything else needs a model, or your own plan.'
)
_JOINT = re.compile(rf",?\s(?:and then|and|then)\s|{_CLAUSE_END.pattern}")


@dataclass
class _TaskParts:
    files: list[str] = field(default_factory=list)
    folders: list[str] = field(default_factory=list)
    phrases: list[str] = field(default_factory=list)
    prose: list[str] = field(default_factory=list)
    target: str | None = None
    wants_file: bool = False


def plan_offline(brief: Brief, scope: Scope) -> Plan:
    if brief.mode is Mode.TREE:
        return read_plan(searching(brief.task))
    if asks_for_schedule(brief.task) and not brief.request:
        return read_plan(scheduling())
    if renaming := plan_renaming(brief, scope):
        return as_whole_plan(renaming, brief, scope)[0]
    if _ORDER.match(brief.task) and not brief.request:
        raise Declined(f"The offline planner has no rule for “{shorten(brief.task, 200)}”. {_ABILITIES}")
    text = f"{brief.task}\n{brief.request}".strip()
    parts = _understand(text, scope)
    left_out = [*map(no_rule_for, _orders_in(brief)), *_trim(parts, scope)]
    words = key_words(" ".join(parts.prose))[:_MAX_KEY_WORDS]
    steps: list[JsonObject] = []

    def add(description: str, tool: str, args: JsonObject, needs: list[int] | None = None) -> int:
        step = {"id": len(steps) + 1, "description": description, "tool": tool, "args": args, "depends_on": needs}
        steps.append(step)
        return len(steps)

    for path in parts.files:
        add(f"Read {path}", "read_file", {"path": escape(path)})
    wants_listing = _WANTS_LISTING.search(text)
    if not (steps or words or parts.phrases or parts.folders or wants_listing):
        raise Declined(f"The task names no file, and has no word to search for. {_ABILITIES}")
    for folder in parts.folders or (["."] if wants_listing else []):
        where = "the workspace" if folder == "." else folder
        add(f"List the files in {where}", "list_files", {"path": escape(folder)})
    if parts.phrases:
        add(f"Search for {shorten(', '.join(parts.phrases))}", "search", _search_for(parts.phrases))
        if _INSISTS.search(text):
            steps[-1]["expect"] = {"not_empty": True}
    elif words and not wants_listing:
        add(f"Search for {shorten(', '.join(words))}", "search", _search_for([stem(word) for word in words]))
    summary = add("Sum up what was found", "synthesize", {"instruction": escape(text)}, [s["id"] for s in steps])
    if parts.wants_file:
        path, mode = parts.target or _new_report(words, scope), re.search(r"\bappend\b", text, re.I)
        args = {"path": escape(path), "content": f"${{steps.{summary}}}"} | ({"mode": "append"} if mode else {})
        add("Save the summary", "write_file", args)
    explanation = "Made by fixed rules from the task's file names and key words. It quotes lines; it cannot reason."
    if _WANTS_CHANGE.search(text):
        explanation += ' To change files, start with: rename old_name to new_name, or: replace "this text" with "that".'
    if brief.earlier:
        explanation += " It does not use the run that this one follows."
    plan = read_plan({"steps": steps, "result": summary, "explanation": explanation, "left_out": left_out})
    return as_whole_plan(plan, brief, scope)[0]


def _orders_in(brief: Brief) -> Iterator[str]:
    """The clauses that ask for more than reading, summing up and saving."""
    for text, is_request in ((brief.task, False), (brief.request, True)):
        for clause in _JOINT.split(text):
            if (order := _ORDER.match(clause)) and not (is_request and order["about_plan"]):
                yield clause.strip(" .")


def _trim(parts: _TaskParts, scope: Scope) -> list[str]:
    """Drop the files that would pass the policy's limit on steps, and say what the plan has no room for."""
    most = max(scope.policy.max_steps - 3 - len(parts.folders), 1)
    beyond = {"Not read": parts.files[most:], "Not searched for": parts.phrases[_MAX_PHRASES:]}
    del parts.files[most:]
    return [
        f"{what}, because there are too many: {shorten(', '.join(rest), 300)}" for what, rest in beyond.items() if rest
    ]


def _search_for(terms: list[str]) -> JsonObject:
    if len(terms) == 1:
        return {"query": escape(terms[0][:1_000])}
    # Cut before escaping, which at most doubles the length, so that the pattern stays valid and within its limit.
    return {"query": "|".join(re.escape(term[:60]) for term in terms[:_MAX_PHRASES]), "regex": True}


def _understand(text: str, scope: Scope) -> _TaskParts:
    known = known_files(scope)
    parts = _TaskParts()
    for clause in _CLAUSE_END.split(composed(text)):
        negation = _NEGATION.search(clause)
        if saving := _WANTS_FILE.search(clause):
            parts.wants_file = not (negation and negation.start() < saving.start())
        for token in _TOKEN.finditer(clause):
            name = token[token.lastindex or 0].rstrip(".:")
            before, unwanted = clause[: token.start()], bool(negation and negation.start() < token.start())
            path = as_file(name, known, scope)
            is_target = _SAVE.search(before) and _LEADS_TO_TARGET.search(before) and not unwanted
            if is_target and (path or (FILE_NAME.fullmatch(name) and "://" not in name)):
                parts.target, parts.wants_file = name, True
            elif path:
                parts.files = [each for each in parts.files if each != path] + ([] if unwanted else [path])
            elif unwanted or not name:
                continue
            elif folder := _as_folder(name, before, scope):
                parts.folders += [folder] if folder not in parts.folders else []
            else:
                (parts.prose if token[4] else parts.phrases).append(name)
    return parts


def _as_folder(name: str, before: str, scope: Scope) -> str | None:
    is_named = name.endswith("/") or re.search(r"\b(in|under|inside|folder)\s+$", before)
    return as_folder(name, scope) if is_named else None


def _new_report(words: list[str], scope: Scope) -> str:
    name, number = "-".join(word[:30] for word in words[:3]) or "summary", 1
    path = f"reports/{name}.md"
    while scope.workspace.kind(path):
        number += 1
        path = f"reports/{name}-{number}.md"
    return path
