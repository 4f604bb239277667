"""Events as sentences, for the timeline and for the planner."""

from datetime import datetime

from runs.engine.plans.diff import FieldChange, PlanDiff, StepChange
from runs.engine.policy.groups import named
from runs.engine.values import Json, JsonObject, as_text, counted, shorten
from runs.models import Cause, EventKind, RunOutcome, Version
from runs.state.events import LoadedEvent

CONTENT_IN_SENTENCES = (
    "comment",
    "override",
    "error",
    "diff",
    "cause",
    "asked",
    "text",
    "missing",
    "title",
    "question",
    "answer",
)
_BASES = {"plan": "the plan", "policy": "the policy", "grant": "a grant", "person": "a person", "agent": "the agent"}
_MOST_CHANGES = 6
_LONGEST_QUOTE = 80
_SENTENCES = {
    EventKind.RECORD_OPENED: "The record was opened",
    EventKind.RECORD_RESTORED: "The database was restored from a backup",
    EventKind.CONTENT_REMOVED: "One value was removed from the record, wherever it stood",
    EventKind.POLICY_CHANGED: "The policy file changed",
    EventKind.ALL_PAUSED: "{actor} paused all runs",
    EventKind.ALL_RESUMED: "{actor} resumed all runs",
    EventKind.PROJECT_ADDED: "The project {project} was added",
    EventKind.PROJECT_CHANGED: "The project {project} was given other folders or files",
    EventKind.PROJECT_ARCHIVED: "The project {project} was archived",
    EventKind.PROJECT_REOPENED: "The project {project} was taken into use again",
    EventKind.TARGETS_SET: "The notification targets of {project} were replaced",
    EventKind.MEMBER_ADDED: "{actor} added {user} to {project} with the {role} role",
    EventKind.MEMBER_CHANGED: "{actor} changed the role of {user} in {project} from {before} to {role}",
    EventKind.MEMBER_REMOVED: "{actor} removed {user} from {project}",
    EventKind.USER_CREATED: "{actor} added {user} with the {role} role",
    EventKind.ROLE_CHANGED: "{actor} changed the role of {user} from {before} to {role}",
    EventKind.GROUPS_CHANGED: "{actor} {moved}",
    EventKind.PASSWORD_SET: "{actor} set the password of {user}",
    EventKind.USER_DISABLED: "{actor} disabled {user}",
    EventKind.USER_ENABLED: "{actor} enabled {user}",
    EventKind.LINK_CREATED: "{actor} made a sign-in link for {user}",
    EventKind.USER_CONNECTED: "{actor} connected {user} to single sign-on",
    EventKind.USER_DISCONNECTED: "{actor} disconnected {user} from single sign-on",
    EventKind.OFFER_MADE: "{actor} offered the tool `{tool}`",
    EventKind.OFFER_ACCEPTED: "{actor} accepted the tool `{tool}`",
    EventKind.OFFER_DISMISSED: "{actor} dismissed the offer of `{tool}`",
    EventKind.OFFER_REMOVED: "{actor} removed the tool `{tool}`",
    EventKind.TOKEN_CREATED: "{actor} made token {token} for {user}",
    EventKind.TOKEN_REVOKED: "{actor} revoked token {token} of {user}",
    EventKind.RUN_RESTORED: "The run was restored from a backup of {made_at}",
    EventKind.STEP_COMMENTED: "{actor} commented on step {step}",
    EventKind.RUN_SUBMITTED: "{actor} submitted the task",
    EventKind.RUN_STARTED: "The run started on version {version}",
    EventKind.RUN_WAITING: "The run is waiting for a person",
    EventKind.RUN_PAUSED: "{actor} paused the run",
    EventKind.RUN_RESUMED: "{actor} resumed the run",
    EventKind.RUN_REPLANNING: "The run went back to the planner",
    EventKind.RUN_OVER_BUDGET: "The budget of {limit} does not cover another model call",
    EventKind.DRIFT_NOTICED: "A file that the plan rests on changed, and the run went on",
    EventKind.PLAN_REPLANNED: "Replan {replan} made version {version}, because {because}",
    EventKind.PLAN_DRIFTED: "Version {version} needs a new approval, because {because}",
    EventKind.STEP_RETRYING: "Step {step} met a temporary error, and will be tried again",
    EventKind.STEP_WITHDRAWN: "The confirmation of step {step} was withdrawn",
    EventKind.RUN_RECOVERED: "A worker stopped without finishing, and another took over",
    EventKind.RUN_SUCCEEDED: "The run succeeded",
    EventKind.RUN_FAILED: "The run failed",
    EventKind.RUN_CANCELLED: "{actor} cancelled the run",
    EventKind.RUN_EXPIRED: "The review expired with no decision",
    EventKind.RUN_APPROVED: "Version {version} is approved, to be run elsewhere",
    EventKind.PLANNER_ASKED: "The planner asked a question",
    EventKind.PLANNER_ANSWERED: "{actor} answered the planner's question",
    EventKind.PLANNER_DECLINED: "The planner declined the task",
    EventKind.PLANNER_DISCLOSED: "{actor} let the requester read what the planner wrote in event {event}",
    EventKind.PLAN_APPROVED: "{actor}{overrode} approved version {version}{with_preview}{share}{groups}",
    EventKind.PLAN_REJECTED: "{actor} rejected version {version}",
    EventKind.REVISION_REQUESTED: "{actor} asked for a revision of version {version}",
    EventKind.REVISION_FAILED: "The planner could not revise version {version}",
    EventKind.PLAN_UNCHANGED: "The planner returned the same plan",
    EventKind.SAVED_PLAN_SAVED: "{actor} saved version {version} of the saved plan `{title}`",
    EventKind.SAVED_PLAN_REMOVED: "{actor} removed the saved plan `{title}`",
    EventKind.SCHEDULE_SAVED: "{actor} set schedule {schedule} to `{cron}` in {zone}",
    EventKind.SCHEDULE_PAUSED: "{actor} paused schedule {schedule}",
    EventKind.SCHEDULE_RESUMED: "{actor} resumed schedule {schedule}",
    EventKind.SCHEDULE_REMOVED: "{actor} removed schedule {schedule}",
    EventKind.STANDING_GIVEN: "{actor} gave standing approval {standing_approval} to version {version} of `{title}`, "
    "until {until}",
    EventKind.STANDING_REVOKED: "{actor} revoked standing approval {standing_approval}, of `{title}`",
    EventKind.STANDING_NOT_USED: "No standing approval covered the run, so it went to a person",
    EventKind.PREVIEW_REQUESTED: "{actor} asked for a preview",
    EventKind.PREVIEW_STARTED: "Preview {preview} started, on version {version}",
    EventKind.PREVIEW_READY: "Preview {preview} is ready",
    EventKind.PREVIEW_FAILED: "Preview {preview} failed",
    EventKind.PREVIEW_STALE: "Preview {preview} no longer holds",
    EventKind.ALTERNATIVE_STARTED: "The planner began plan {alternative}",
    EventKind.ALTERNATIVE_WRITTEN: "{planner} wrote plan {alternative}",
    EventKind.ALTERNATIVE_FAILED: "Plan {alternative} was given up",
    EventKind.ALTERNATIVE_CHECKING: "Plan {alternative} went on to the check",
    EventKind.ALTERNATIVE_MEASURED: "Plan {alternative} was measured: {verdict}",
    EventKind.ALTERNATIVE_PRUNED: "{actor} pruned plan {alternative}",
    EventKind.ALTERNATIVE_CHOSEN: "{actor} chose plan {alternative}, as version {version}",
    EventKind.CHANGES_COMMITTED: "The changes to {changed} were recorded, to be applied next",
    EventKind.CHANGES_APPLIED: "The changes to {changed} were applied",
    EventKind.CHANGES_ABANDONED: "The changes to {changed} were not applied",
    EventKind.STEP_WAITING: "Step {step} paused for a person to confirm it",
    EventKind.STEP_CONFIRMED: "{actor} confirmed step {step}{groups}",
    EventKind.STEP_REJECTED: "{actor} rejected step {step}, which ended the run",
    EventKind.STEP_STARTED: "Step {step} started `{tool}`",
    EventKind.STEP_SUCCEEDED: "Step {step} succeeded",
    EventKind.STEP_FAILED: "Step {step} failed",
    EventKind.STEP_INTERRUPTED: "Step {step} was interrupted, and will run again",
    EventKind.STEP_UNKNOWN: "The outcome of step {step} is unknown",
    EventKind.STEP_SKIPPED: "{actor} skipped step {step}",
    EventKind.STEP_CANCELLED: "Step {step} was cancelled",
    EventKind.STEP_LATE: "A replaced worker reported late on step {step}: {outcome}",
    EventKind.PLAN_DEPARTED: "Call {call} needs a decision: {nested}",
    EventKind.DOCUMENT_PROPOSED: "The agent proposed a plan, as call {call}",
    EventKind.DOCUMENT_COMMENTED: "{actor} commented on the plan of call {call}",
    EventKind.OUTSIDE_HELD: "Call {call} was held: {nested}",
    EventKind.OUTSIDE_EDITED: "{actor} edited call {call}, to {nested}",
    EventKind.OUTSIDE_APPROVED: "{actor}{overrode} approved call {call}{share}{groups}",
    EventKind.OUTSIDE_ALLOWED: "Call {call} was allowed by {by}: {nested}",
    EventKind.OUTSIDE_DENIED: "Call {call} was refused by {by}: {nested}",
    EventKind.OUTSIDE_SUCCEEDED: "Call {call} succeeded",
    EventKind.OUTSIDE_FAILED: "Call {call} failed",
    EventKind.OUTSIDE_UNKNOWN: "Call {call} has no reported result, so its outcome is unknown",
    EventKind.GRANT_GIVEN: "{actor} gave grant {grant} for `{tool}`, {reach}{share}",
    EventKind.GRANT_APPROVED: "{actor} approved grant {grant} for `{tool}`{share}",
    EventKind.GRANT_REVOKED: "{actor} revoked grant {grant} for `{tool}`",
    EventKind.TOOL_STARTED: "{caller} called {nested}",
    EventKind.TOOL_SUCCEEDED: "{caller} got the output of {nested}",
    EventKind.TOOL_FAILED: "{caller}'s call of {nested} failed",
    EventKind.TOOL_REFUSED: "{caller} was refused {nested}",
    EventKind.THOUGHTS_RECORDED: "Step {step} made or judged thoughts: {count}",
    EventKind.THOUGHT_STEERED: "{actor} asked step {step} to {steer} thought {thought}",
    EventKind.SEARCH_HELD: "{actor} held the search of step {step}",
    EventKind.SEARCH_RELEASED: "{actor} let the search of step {step} go on",
    EventKind.SEARCH_STEPPING: "{actor} turned {switch} holding after each level for step {step}",
    EventKind.SEARCH_ENDED: "The search of step {step} ended",
    EventKind.SEARCH_STEERED: "Step {step} took up what people had asked for",
    EventKind.JUDGE_REQUESTED: "{actor} asked for a test of step {step}'s judge",
    EventKind.JUDGE_TESTED: "Step {step}'s judge was tested on its examples",
    EventKind.CALL_STARTED: "{caller} called {model}",
    EventKind.CALL_SUCCEEDED: "{model} answered with {output_tokens:,} tokens",
    EventKind.CALL_FAILED: "The call to {model} failed",
    EventKind.CALL_GIVEN_UP: "The search of step {step} went on without a reply",
    EventKind.CALL_LOST: "A call to {model} was lost with its worker, and is charged at its worst case",
}


def sentence(entry: LoadedEvent) -> str:
    try:
        said = _naming_item(_sentence(entry), entry.data)
        is_in_preview = entry.data.get("preview") and "step" in entry.data
        return f"In preview {entry.data['preview']}: {said[0].lower()}{said[1:]}" if is_in_preview else said
    except (LookupError, TypeError, ValueError):
        # An event that was tampered with must not take down the pages that would say so.
        return f"An event of the kind `{entry.kind}`, which cannot be read"


def _naming_item(said: str, data: JsonObject) -> str:
    if not data.get("item"):
        return said
    step, item = data["step"], data["item"]
    said = said.replace(f"step {step}", f"item {item} of step {step}", 1)
    return said.replace(f"Step {step}", f"Item {item} of step {step}", 1)


def _sentence(entry: LoadedEvent) -> str:
    data, actor = entry.data, "The identity provider" if entry.via == "sign_on" else entry.actor
    match entry.kind:
        case EventKind.RUN_SUBMITTED if "copy_of" in data:
            return f"{actor} submitted a copy of run {data['copy_of']}"
        case EventKind.RUN_SUBMITTED if "follows" in data:
            return f"{actor} submitted a follow-up to run {data['follows']}"
        case EventKind.RUN_SUBMITTED if "saved" in data or "schedule" in data:
            who = f"Schedule {data['schedule']} of {actor}" if "schedule" in data else actor
            what = "version {version} of saved plan {plan}".format_map(data["saved"]) if "saved" in data else "its task"
            return f"{who} submitted {what}"
        case EventKind.SCHEDULE_MISSED:
            first, last = (f"{datetime.fromisoformat(data[end]):%d %b %Y, %H:%M}" for end in ("first", "last"))
            times = f"{data['count']:,} times, from {first} to {last}" if data["count"] > 1 else f"its time of {last}"
            return f"Schedule {data['schedule']} missed {times} UTC"
        case EventKind.RUN_EXPIRED if data.get("unanswered"):
            return "The planner's question expired with no answer"
        case EventKind.RUN_EXPIRED if data.get("silent"):
            return "The run expired, because nothing had happened in it for too long"
        case EventKind.OFFER_ACCEPTED if data["read_only"]:
            return f"{actor} accepted the tool `{data['tool']}`, as one that only reads"
        case EventKind.TOKEN_CREATED if data.get("agent"):
            return f"{actor} made agent token {data['token']} for {data['user']}"
        case EventKind.REVISION_FAILED if data.get("has_question"):
            return f"The planner has a question, and has left version {data['version']} as it was"
        case EventKind.PASSWORD_SET if data.get("removed"):
            return f"The restored password of {data['user']} was removed, because it had been changed since the backup"
        case EventKind.POLICY_CHANGED if "run" in data:
            return f"{actor} added to the policy what run {data['run']} needed"
        case EventKind.POLICY_CHANGED if "project" in data:
            return f"The policy file of {data['project']} changed"
        case EventKind.PLAN_PROPOSED:
            planner = "The offline planner" if data["planner"] == Version.OFFLINE else data["planner"]
            return f"{planner or actor} proposed version {data['version']}"
        case EventKind.PREVIEW_STARTED if data.get("alternative"):
            return f"Preview {data['preview']} started, for plan {data['alternative']}"
        case EventKind.ALTERNATIVE_STARTED if data["parent"]:
            return f"The planner began plan {data['alternative']}, to mend plan {data['parent']}"
        case EventKind.ALTERNATIVE_WRITTEN if data["same_as"]:
            return f"Plan {data['alternative']} was merged into plan {data['same_as']}, which is the same"
        case EventKind.ALTERNATIVE_CHOSEN if entry.via == "system":
            return f"Plan {data['alternative']} ranked first, and became version {data['version']}"
        case EventKind.PLAN_EDITED:
            saved = f"{actor} saved version {data['version']}"
            return f"{saved}: {_changes(data)}" if data.get("diff") else saved
        case EventKind.PLAN_APPROVED if data.get("by_policy"):
            return f"The policy approved version {data['version']}, because it only reads"
        case EventKind.PLAN_APPROVED if data.get("standing_approval"):
            covered = f"covered version {data['version']} and its preview{_share(data)}{_for_groups(data)}"
            return f"Standing approval {data['standing_approval']} of {actor} {covered}"
        case EventKind.CONTENT_REMOVED if data["reason"] == "age":
            return f"The run's content was removed, under a retention of {counted(data['days'], 'day')}"
        case EventKind.RUN_SUCCEEDED if data.get("outcome") == RunOutcome.PARTLY_DONE:
            return "The run ended partly done"
        case EventKind.RUN_PAUSED if entry.via == "system":
            return "The run was paused for a person to look at"
        case EventKind.RUN_REPLANNING if data["trigger"] == "preview":
            return f"The plan went back to the planner, because {Cause.model_validate(data).headline}"
        case EventKind.PLAN_REPLANNED if data["trigger"] == "preview":
            mended = f"{data['planner']} mended its plan as version {data['version']}"
            return f"{mended}: {_changes(data)}" if data.get("diff") else mended
        case EventKind.PLAN_REPLANNED | EventKind.PLAN_DRIFTED:
            data = data | {"because": Cause.model_validate(data.get("cause") or data).headline}
        case EventKind.GRANT_GIVEN if data["plan_call"]:
            return f"Grant {data['grant']} for `{data['tool']}` came with the plan in call {data['plan_call']}"
        case EventKind.GRANT_GIVEN | EventKind.GRANT_APPROVED:
            last_day = data.get("expires_at") and f"{datetime.fromisoformat(data['expires_at']):%d %b %Y}"
            reach = f"to the agents of {data['owner']} until {last_day}" if last_day else "for this run"
            data = data | {"reach": reach, "share": _share(data)}
        case EventKind.GRANT_REVOKED if data["because"]:
            cause = "a newer plan was allowed" if data["because"] == "new_plan" else "a backup was restored"
            return f"Grant {data['grant']} for `{data['tool']}` ended, because {cause}"
        case EventKind.OUTSIDE_ALLOWED if data.get("grant"):
            data = data | {"by": f"grant {data['grant']}"}
        case EventKind.OUTSIDE_ALLOWED | EventKind.OUTSIDE_DENIED:
            data = data | {"by": _BASES[data["basis"]]}
        case EventKind.CHANGES_COMMITTED | EventKind.CHANGES_APPLIED | EventKind.CHANGES_ABANDONED:
            data = data | {"changed": counted(data["count"], "file")}
        case EventKind.STEP_STARTED if "items" in data:
            kept = f", of which {data['kept']:,} had finished before" if data["kept"] else ""
            return f"Step {data['step']} started `{data['tool']}` for {counted(data['items'], 'item')}{kept}"
        case EventKind.STEP_WAITING if "items" in data:
            return f"Step {data['step']} paused for a person to confirm {counted(data['items'] - data['kept'], 'item')}"
        case EventKind.STEP_SUCCEEDED if data.get("from_preview"):
            return f"Step {data['step']} took its result from preview {data['from_preview']}"
        case EventKind.THOUGHT_STEERED:
            data = data | {"steer": "add a thought after" if data["action"] == "add" else data["action"]}
        case EventKind.RUN_RESTORED:
            data = data | {"made_at": f"{datetime.fromisoformat(data['made_at']):%d %b %Y, %H:%M} UTC"}
        case EventKind.SEARCH_STEPPING:
            data = data | {"switch": "on" if data["each_level"] else "off"}
        case EventKind.SEARCH_HELD if entry.via == "system":
            return f"The search of step {data['step']} stopped, and waited for a person"
        case EventKind.PLAN_APPROVED | EventKind.OUTSIDE_APPROVED:
            overrode = " overrode the policy and" if data.get("override") else ""
            data = data | {"overrode": overrode, "share": _share(data), "groups": _for_groups(data)}
            data["with_preview"] = " with its preview" if data.get("preview_hash") else ""
        case EventKind.STEP_CONFIRMED:
            data = data | {"groups": _for_groups(data)}
        case EventKind.GROUPS_CHANGED:
            moves = {"added {} to {}": data["added"], "took {} out of {}": data["removed"]}
            said = (words.format(data["user"], named(groups)) for words, groups in moves.items() if groups)
            data = data | {"moved": ", and ".join(said)}
        case EventKind.STEP_SKIPPED if "because" in data:
            return f"Step {data['step']} was skipped, because it depends on step {data['because']}"
        case EventKind.STEP_SETTLED:
            verb = "said that step {} was done" if data["decision"] == "done" else "said to run step {} again"
            return f"{actor} {verb.format(data['step'])}"
    asked = data.get("asked")
    nested = _quoted(f"{asked['tool']} {as_text(asked['args'])}") if asked else "a tool"
    caller = "The planner" if data.get("step") is None else f"Step {data['step']}"
    return _SENTENCES[EventKind(entry.kind)].format_map(data | {"actor": actor, "caller": caller, "nested": nested})


def _share(approval: JsonObject) -> str:
    needed = approval.get("needed", 1)
    return f" ({len(approval['approvers'])} of {needed})" if needed > 1 else ""


def _for_groups(decision: JsonObject) -> str:
    own, awaited = decision.get("for_groups"), decision.get("awaited_groups")
    return (f" for {named(own)}" if own else "") + (f", leaving it to wait for {named(awaited)}" if awaited else "")


def remark(entry: LoadedEvent) -> str:
    """What a person wrote with the event, its error, or what a run has left undone."""
    if entry.kind == EventKind.PREVIEW_FAILED or entry.data.get("trigger") == "preview":
        return ""  # the event of the step that failed has the same error
    if entry.kind == EventKind.RUN_SUCCEEDED:
        return "\n".join(map(str, entry.data.get("missing") or ()))
    names = ("override", "comment", "text", "error", "question", "answer")
    return "\n".join(str(entry.data[name]) for name in names if entry.data.get(name))


def _changes(data: JsonObject) -> str:
    diff = PlanDiff.model_validate(data.get("diff") or {})
    changes = [text for step in diff.steps for text in _step_changes(step)]
    changes += [_field_change("the plan", field) for field in diff.fields]
    more = [f"and {len(changes) - _MOST_CHANGES} more"] if len(changes) > _MOST_CHANGES else []
    return "; ".join(changes[:_MOST_CHANGES] + more) or "changed the explanation"


def _step_changes(step: StepChange) -> list[str]:
    if step.kind == "changed":
        return [_field_change(f"step {step.step}", field) for field in step.fields]
    return [f"{step.kind} step {step.step} ({_quoted(step.description or step.tool)})"]


def _field_change(owner: str, change: FieldChange) -> str:
    field = f"{owner}'s {shorten(change.field.removeprefix('args.').replace('depends_on', 'dependencies'))}"
    if change.field == "left_out":
        return "changed what the plan leaves out"
    if change.kind == "changed":
        # The beginnings of two long values are often the same, so quoting them would say nothing.
        if min(len(as_text(change.before)), len(as_text(change.after))) > _LONGEST_QUOTE:
            return f"changed {field}"
        return f"changed {field} from {_quoted(change.before)} to {_quoted(change.after)}"
    return f"set {field} to {_quoted(change.after)}" if change.kind == "added" else f"removed {field}"


def _quoted(value: Json) -> str:
    return f"`{shorten(as_text(value), _LONGEST_QUOTE).replace('`', chr(39)) or ' '}`"
