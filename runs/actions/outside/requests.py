"""What the gate requires of a request, before anything is judged or stored."""

import re

import rfc8785

from runs.access import Right, may_see, no_such_run, require
from runs.audit.ledger import Person
from runs.engine.checks.outside import CheckedCall
from runs.engine.plans.schema import MAX_DEPTH, MAX_PLAN_BYTES
from runs.engine.policy.schema import Effect
from runs.engine.toolkit.paths import Access
from runs.engine.values import Json, JsonObject
from runs.errors import Conflict, Forbidden, Refusal, TooLarge
from runs.masking import mask
from runs.models import Run
from runs.state.outside_calls import check_for_run

# A key stands in a URL's path, and a tool's name stays in the record for ever. So neither is free text.
_KEY = r"[A-Za-z0-9_][A-Za-z0-9_.:@+=-]{0,199}"
_TOOL = r"[\w.:/@-]{1,200}"


def external_run(person: Person, run_id: int) -> Run:
    """The run with its project alone, since an agent waits for this before each of its calls."""
    run = Run.objects.select_related("project").filter(pk=run_id).first()
    if run is None or not may_see(person.user, run):
        raise no_such_run(run_id)
    if not run.is_external:
        raise Conflict("not_external", f"Run {run_id} takes no calls. Submit a run with `external: true` for that.")
    return run


def own_external_run(person: Person, run_id: int) -> Run:
    """The run, if this is its agent. Whoever could ask or report for another's run could use up or fake its steps."""
    run = external_run(person, run_id)
    require(person.user, Right.SUBMIT, run)
    if run.requester_id != person.user.pk:
        raise Forbidden("forbidden", f"Only the agent of {run.requester.username} asks and reports for run {run_id}.")
    return run


def require_usable_key(key: str) -> None:
    if not re.fullmatch(_KEY, key) or mask(key) != key:
        raise Refusal(
            "invalid_request",
            "`key` takes 1 to 200 letters, digits and `_.:@+=-`, but no sign at its start.",
        )


def checked_request(run: Run, tool: str, args: JsonObject) -> CheckedCall:
    """Check a call whose arguments can be stored, compared and given back exactly."""
    require_storable(tool, args)
    return check_for_run(run, tool, args)


def require_storable(tool: str, args: JsonObject) -> None:
    require_shallow(args, "args")
    try:
        size = len(rfc8785.dumps(args))
    except (rfc8785.CanonicalizationError, UnicodeEncodeError) as error:  # the second is for a key
        raise Refusal("invalid_request", f"`args` cannot be kept exactly: {error}. Send that value as text.") from None
    if size > MAX_PLAN_BYTES:
        raise TooLarge("too_large", f"`args` has {size:,} bytes; the limit is {MAX_PLAN_BYTES:,}.")
    if mask(tool) != tool or not re.fullmatch(_TOOL, tool.replace(" ", "_")):
        raise Refusal("invalid_request", "`tool` takes 1 to 200 letters, digits, spaces and `_.:/@-`.")


def as_asked(checked: CheckedCall, old_text: str | None) -> JsonObject:
    """What is stored of a call. The text of a file that may not be read is dropped."""
    asked: JsonObject = {"tool": checked.tool, "args": checked.args}
    if old_text is None or (path := checked.edited_file) is None:
        return asked
    is_denied = bool(
        checked.report.having(Effect.DENY) or checked.scope.workspace.rules.judge(path, Access.READ).refusal
    )
    return asked if is_denied else asked | {"old_text": old_text}


def require_shallow(value: Json, name: str) -> None:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        inside = (each.values() if isinstance(each, dict) else each for each in level if isinstance(each, dict | list))
        level = [item for each in inside for item in each]
    if level:
        raise TooLarge("too_large", f"`{name}` is nested more than {MAX_DEPTH} levels deep.")
