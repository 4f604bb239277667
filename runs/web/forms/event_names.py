"""The kinds of event in plain words, for the filters."""

from runs.models import EventKind as Kind

_OF_RUNS = {
    "Runs": {
        Kind.RUN_SUBMITTED: "Task submitted",
        Kind.RUN_STARTED: "Run started",
        Kind.RUN_WAITING: "Run waited for a person",
        Kind.RUN_PAUSED: "Run paused",
        Kind.RUN_RESUMED: "Run resumed",
        Kind.RUN_REPLANNING: "Run sent back to the planner",
        Kind.RUN_OVER_BUDGET: "Run reached its budget",
        Kind.DRIFT_NOTICED: "Run went on after a file changed",
        Kind.RUN_RECOVERED: "Run taken over by another worker",
        Kind.RUN_RESTORED: "Run restored from a backup",
        Kind.RUN_SUCCEEDED: "Run succeeded",
        Kind.RUN_FAILED: "Run failed",
        Kind.RUN_CANCELLED: "Run cancelled",
        Kind.RUN_EXPIRED: "Review or question expired",
        Kind.RUN_APPROVED: "Released to run elsewhere",
        Kind.CONTENT_REMOVED: "Content removed",
    },
    "Plans": {
        Kind.PLANNER_ASKED: "Planner asked a question",
        Kind.PLANNER_ANSWERED: "Planner's question answered",
        Kind.PLANNER_DECLINED: "Planner declined the task",
        Kind.PLANNER_DISCLOSED: "Planner's words shown to the requester",
        Kind.PLAN_PROPOSED: "Plan proposed",
        Kind.PLAN_EDITED: "Plan written or edited by a person",
        Kind.PLAN_APPROVED: "Plan approved",
        Kind.PLAN_REJECTED: "Plan rejected",
        Kind.PLAN_REPLANNED: "Replanned after a failure",
        Kind.PLAN_DRIFTED: "Plan gone stale",
        Kind.REVISION_REQUESTED: "Revision asked for",
        Kind.REVISION_FAILED: "Revision failed",
        Kind.PLAN_UNCHANGED: "Revision changed nothing",
    },
    "Previews and files": {
        Kind.PREVIEW_REQUESTED: "Preview asked for",
        Kind.PREVIEW_STARTED: "Preview started",
        Kind.PREVIEW_READY: "Preview ready",
        Kind.PREVIEW_FAILED: "Preview failed",
        Kind.PREVIEW_STALE: "Preview gone stale",
        Kind.CHANGES_COMMITTED: "Changes about to be applied",
        Kind.CHANGES_APPLIED: "Changes applied",
        Kind.CHANGES_ABANDONED: "Changes not applied",
    },
    "Alternatives": {
        Kind.ALTERNATIVE_STARTED: "Alternative begun",
        Kind.ALTERNATIVE_WRITTEN: "Alternative written",
        Kind.ALTERNATIVE_FAILED: "Alternative given up",
        Kind.ALTERNATIVE_CHECKING: "Alternative given its check",
        Kind.ALTERNATIVE_MEASURED: "Alternative measured",
        Kind.ALTERNATIVE_PRUNED: "Alternative pruned",
        Kind.ALTERNATIVE_CHOSEN: "Alternative chosen",
    },
    "Steps": {
        Kind.STEP_COMMENTED: "Step commented on",
        Kind.STEP_WAITING: "Confirmation asked for",
        Kind.STEP_CONFIRMED: "Step confirmed",
        Kind.STEP_WITHDRAWN: "Confirmation withdrawn",
        Kind.STEP_REJECTED: "Step rejected",
        Kind.STEP_SKIPPED: "Step skipped",
        Kind.STEP_STARTED: "Step started",
        Kind.STEP_SUCCEEDED: "Step succeeded",
        Kind.STEP_FAILED: "Step failed",
        Kind.STEP_RETRYING: "Step retried after a temporary error",
        Kind.STEP_INTERRUPTED: "Step interrupted",
        Kind.STEP_CANCELLED: "Step cancelled",
        Kind.STEP_UNKNOWN: "Step may or may not have happened",
        Kind.STEP_SETTLED: "Step settled by a person",
        Kind.STEP_LATE: "Step reported late",
    },
    "Models, and the tools that they call": {
        Kind.CALL_STARTED: "Model asked",
        Kind.CALL_SUCCEEDED: "Model answered",
        Kind.CALL_FAILED: "Model call failed",
        Kind.CALL_GIVEN_UP: "Model call given up",
        Kind.CALL_LOST: "Model call lost with its worker",
        Kind.TOOL_STARTED: "Tool called by a model",
        Kind.TOOL_SUCCEEDED: "Tool answered a model",
        Kind.TOOL_FAILED: "Tool failed for a model",
        Kind.TOOL_REFUSED: "Tool refused to a model",
    },
    "Searches": {
        Kind.THOUGHTS_RECORDED: "Thoughts made or judged",
        Kind.THOUGHT_STEERED: "Thought steered by a person",
        Kind.SEARCH_STEERED: "Steering taken up",
        Kind.SEARCH_HELD: "Search held",
        Kind.SEARCH_RELEASED: "Search continued",
        Kind.SEARCH_ENDED: "Search ended",
        Kind.SEARCH_STEPPING: "Holding after each level switched",
        Kind.JUDGE_REQUESTED: "Test of a judge asked for",
        Kind.JUDGE_TESTED: "Judge tested",
    },
}
_OF_SYSTEM = {
    "People and tokens": {
        Kind.USER_CREATED: "Person added",
        Kind.ROLE_CHANGED: "Role changed",
        Kind.GROUPS_CHANGED: "Groups changed",
        Kind.PASSWORD_SET: "Password set",
        Kind.USER_DISABLED: "Person disabled",
        Kind.USER_ENABLED: "Person enabled",
        Kind.LINK_CREATED: "Sign-in link made",
        Kind.TOKEN_CREATED: "Token made",
        Kind.TOKEN_REVOKED: "Token revoked",
    },
    "The installation": {
        Kind.POLICY_CHANGED: "Policy changed",
        Kind.PROJECT_CHANGED: "Project's folders changed",
        Kind.RECORD_OPENED: "Record opened",
        Kind.RECORD_RESTORED: "Database restored from a backup",
    },
}


def kind_choices(*, of_system: bool) -> list[tuple[str, list[tuple[str, str]]]]:
    """The choices by heading. A list of runs has no use for the events that belong to no run."""
    named = {kind for names in (_OF_RUNS | _OF_SYSTEM).values() for kind in names}
    others = {kind: kind.name.replace("_", " ").capitalize() for kind in Kind if kind not in named}
    headings = _OF_RUNS | ({"Others": others} if others else {}) | (_OF_SYSTEM if of_system else {})
    return [(heading, [(kind.value, name) for kind, name in names.items()]) for heading, names in headings.items()]
