"""Steps that use the same file: whether they are in an order, and whether the file is there at each of them."""

import re
from collections.abc import Iterator
from functools import lru_cache

from runs.engine.checks.findings import Code, Finding, finding
from runs.engine.checks.planned import PlannedCall
from runs.engine.deadline import check_time
from runs.engine.plans.graph import Graph
from runs.engine.policy.patterns import Patterns
from runs.engine.toolkit.paths import Access
from runs.engine.toolkit.tool import PathUse
from runs.engine.toolkit.workspace import taken_path

_ADVICE = "Make one wait for the other."


def write_conflicts(calls: list[PlannedCall], graph: Graph) -> Iterator[Finding]:
    users: dict[str, list[tuple[int, bool]]] = {}
    for call in calls:
        step, written, used = call.step.id, set(call.files(Access.WRITE)), set(call.files(Access.READ, Access.WRITE))
        for touch, verdict in call.paths:
            if verdict.path not in used:
                continue
            writes = verdict.path in written
            for other, other_writes in users.setdefault(verdict.path, []):
                if (writes or other_writes) and not _are_ordered(graph, other, step):
                    message = f"Step {other} also uses `{verdict.path}`, and one of the two changes it. {_ADVICE}"
                    yield finding(step, f"args.{touch.argument}", Code.WRITE_CONFLICT, message)
                    break
            users[verdict.path].append((step, writes))
    yield from _conflicts_over_globs(calls, graph)


def _conflicts_over_globs(calls: list[PlannedCall], graph: Graph) -> Iterator[Finding]:
    with_glob: list[PlannedCall] = []
    for place, call in enumerate(calls):
        check_time()
        for other in with_glob if call.file_glob is None else calls[:place]:
            if not _are_ordered(graph, other.step.id, call.step.id) and (name := clash_over_glob(call, other)):
                message = f"Step {other.step.id} may use the same files, and one of the two changes them. {_ADVICE}"
                yield finding(call.step.id, f"args.{name}", Code.WRITE_CONFLICT, message)
                break
        if call.file_glob is not None:
            with_glob.append(call)


def clash_over_glob(call: PlannedCall, other: PlannedCall) -> str | None:
    """The argument by which `call` may use one of the other's files, where either of them picks files by a glob.

    Only names count, because a requester could otherwise learn from the finding what a file says.
    """
    if call.file_glob is not None and other.file_glob is not None:
        return "glob" if _may_overlap(call.file_glob, other.file_glob) else None
    if call.file_glob is not None:
        return "glob" if _argument_within(other, call.file_glob) else None
    return None if other.file_glob is None else _argument_within(call, other.file_glob)


def _argument_within(call: PlannedCall, glob: str) -> str | None:
    covered, files = _patterns(glob), call.files(Access.READ, Access.WRITE)
    return next((use.argument for use, v in call.paths if covered and v.path in files and covered.match(v.path)), None)


def _are_ordered(graph: Graph, one: int, other: int) -> bool:
    return one == other or graph.is_before(one, other) or graph.is_before(other, one)


@lru_cache(maxsize=64)
def _patterns(glob: str) -> Patterns | None:
    try:
        return Patterns([glob])
    except ValueError:
        return None  # it has a finding of its own


def _may_overlap(*globs: str) -> bool:
    """False only for globs that plainly name other folders, or other kinds of file."""
    first, second = sorted(re.split(r"[*?\[\\]", each.lstrip("/"))[0] * ("/" in each[:-1]) for each in globs)
    endings = {found[0] for each in globs if (found := re.search(r"\.\w+$", each))}
    return second.startswith(first) and len(endings) < 2


def missing_files(calls: list[PlannedCall], graph: Graph) -> Iterator[Finding]:
    """Findings for a path that will not be as its step needs it, once the steps before that one have run."""
    places = {step: place for place, step in enumerate(graph.order)}
    effects = [call for call in calls if call.tool.side_effect]
    effects.sort(key=lambda call: (places.get(call.step.id, 0), call.item), reverse=True)
    for call in calls:
        for touch, verdict in call.paths:
            if verdict.refusal in (None, "unlisted"):
                earlier = (each for each in effects if _comes_first(each, call, graph))
                if fault := _fault(call, touch, verdict.path, earlier):
                    yield finding(call.step.id, f"args.{touch.argument}", *fault)


def _comes_first(one: PlannedCall, other: PlannedCall, graph: Graph) -> bool:
    return graph.is_before(one.step.id, other.step.id) or (one.step is other.step and one.item < other.item)


def _fault(call: PlannedCall, touch: PathUse, path: str, earlier: Iterator[PlannedCall]) -> tuple[Code, str] | None:
    """`earlier` has the side effects that come before the call, the latest first."""
    workspace, wanted = call.scope.workspace, "folder" if touch.access is Access.LIST else "file"
    found = workspace.kind(path) if touch.follows_link else workspace.entry_kind(path)
    if found and found != wanted and call.tool.strict_paths:
        return Code.INVALID_ARGUMENT, f"`{path}` is a {found}, not a {wanted}."
    if not (touch.must_exist or touch.must_be_new):
        return None
    for other in earlier:
        if path in other.removed_files:
            message = f"Step {other.step.id} moves or deletes `{path}` before this step."
            return (Code.MISSING_FILE, message) if touch.must_exist else None
        made = set(other.files(Access.WRITE)).difference(other.removed_files)
        if touch.must_be_new and path in made and other.tool.strict_paths:
            return Code.UNUSABLE_FILE, f"Step {other.step.id} writes to this path first. {taken_path(path)}"
        if path in made or any(each.startswith(f"{path}/") for each in made) or other.may_write_anywhere:
            return None
    if touch.must_exist and not found:
        return Code.MISSING_FILE, f"There is no {wanted} `{path}` in the workspace, and no earlier step makes it."
    return (Code.UNUSABLE_FILE, taken_path(path)) if touch.must_be_new and found else None
