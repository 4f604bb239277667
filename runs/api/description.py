"""What the OpenAPI description says beyond the calls' own types."""

from runs.engine.values import JsonObject

INTRODUCTION = """\
Submit tasks and plans, review them, and read the record. Bodies and answers are JSON. A field that a call does not
know is an error, so that a misspelt `execute` cannot mean "run it".

To have people approve a plan that your own agent will run, submit it with `execute: false`. Read the run until its
status is `approved`, then run its `plan`, which reviewers may have edited.
"""
TOKENS = (
    "Send `Authorization: Bearer TOKEN` with every call. `agentui token NAME` makes a token, which has its user's "
    "role: a requester submits and sees their own runs, an operator sees and decides all, an auditor reads all, "
    "and an admin may also override the policy."
)
WEBHOOK = (
    "Sent to `AGENTUI_WEBHOOK_URL` when a run needs a person or ends. It is signed as Standard Webhooks lays down, "
    "in the headers `webhook-id`, `webhook-timestamp` and `webhook-signature`. Until you answer with a 2xx status "
    "it is sent again, with the same `webhook-id`, for up to three days."
)
ERRORS = {
    401: "No valid token.",
    403: "The role may not do this, the policy's `self_approval` or `preview` bars this person, or the plan to edit is "
    "hidden from them.",
    404: "There is no such thing, or you may not see it.",
    409: "The run is in the wrong state, the version, preview or attempt is stale, a file has changed since the "
    "plan was made, or an `Idempotency-Key` was used with another body.",
    413: "Past a limit: 20,000 characters for a task or comment; 1 MB, 1,000 steps and 32 levels for a plan.",
    422: "The body or plan cannot be read, or the plan to approve is blocked.",
    429: "A limit is reached, and nothing was changed. With `too_many_runs`, you have as many unfinished runs as one "
    "person may. With `daily_budget_spent`, the work needs the model and today's budget for all runs is used up; "
    "`Retry-After` gives the seconds until the next day (UTC). With `too_many_offers`, you have offered too many "
    "tools.",
    507: "The database has no room.",
}


def complete(document: JsonObject) -> None:
    """Add the descriptions of the token and of the error statuses, which django-ninja does not know."""
    for scheme in document["components"]["securitySchemes"].values():
        scheme["description"] = TOKENS
    for calls in document["paths"].values():
        for call in calls.values():
            call["responses"] = {
                status: answer | {"description": ERRORS.get(status, answer["description"])}
                for status, answer in sorted(call["responses"].items(), key=lambda item: int(item[0]))
            }
