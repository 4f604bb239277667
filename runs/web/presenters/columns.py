"""What each CSV holds."""

from runs.models import Cause
from runs.web.presenters.audit_search import Line
from runs.web.presenters.charts import DEPARTURES, OUTCOMES, REPLANS, STATUSES
from runs.web.presenters.lists import RunRow
from runs.web.presenters.overview import Span
from runs.web.presenters.replans import Replan
from runs.web.presenters.sheets import Columns

RUNS: Columns[RunRow] = {
    "run": lambda row: row.id,
    "task": lambda row: row.task,
    "status": lambda row: row.status.value,
    "requester": lambda row: row.requester,
    "approved by": lambda row: ", ".join(row.approved_by),
    "submitted (UTC)": lambda row: row.created_at,
    "status since (UTC)": lambda row: row.since,
    "replans": lambda row: row.replans,
    "other approvals": lambda row: row.other_approvals,
    "outcome": lambda row: row.outcome,
    "missing": lambda row: "\n".join(gap.text for gap in row.missing),
    "project": lambda row: row.project,
}
EVENTS: Columns[Line] = {
    "time (UTC)": lambda line: line.at,
    "chain": lambda line: line.chain,
    "event": lambda line: line.seq,
    "actor": lambda line: line.actor,
    "via": lambda line: line.via,
    "kind": lambda line: line.kind,
    "what happened": lambda line: line.sentence,
    "remark": lambda line: line.remark,
    "task": lambda line: line.task,
    "hash": lambda line: line.hash,
    "project": lambda line: line.project,
}
REPLANNED: Columns[Replan] = {
    "time (UTC)": lambda replan: replan.at,
    "run": lambda replan: replan.run,
    "version": lambda replan: replan.version,
    "task": lambda replan: replan.task,
    "cause": lambda replan: replan.cause and replan.cause.headline,
    "detail": lambda replan: replan.cause and _detail(replan.cause),
    "changes": lambda replan: (
        replan.departure.in_words if replan.departure else replan.diff.summary if replan.diff else ""
    ),
    "made by": lambda replan: replan.by,
    "approved by": lambda replan: ", ".join(replan.outcome.approved_by),
    "approved version": lambda replan: replan.outcome.approved_as,
    "run status": lambda replan: replan.status.value,
    "other approvals": lambda replan: replan.outcome.without_effect,
    "project": lambda replan: replan.project,
    "call": lambda replan: replan.departure and replan.departure.number,
    "tool": lambda replan: replan.departure and replan.departure.tool,
    "decision": lambda replan: replan.departure and replan.departure.decision,
    "result": lambda replan: replan.departure and replan.departure.result,
}
SPANS: Columns[Span] = {
    "from": lambda span: span.first,
    "to": lambda span: span.last,
    **{f"runs: {series.label.lower()}": series.value for series in STATUSES},
    **{f"replans: {series.label.lower()}": series.value for series in REPLANS},
    "model calls": lambda span: span.calls,
    "calls with no price": lambda span: span.unpriced,
    "cost (USD)": lambda span: round(span.cost_usd, 6),
    **{f"outcome: {series.label.lower()}": series.value for series in OUTCOMES},
    "replans: departures": DEPARTURES.value,
}


def _detail(cause: Cause) -> str:
    return " ".join([cause.detail, *(change.message for change in cause.files)])
