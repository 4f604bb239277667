"""The table on the Runs page."""

from collections.abc import Mapping

from runs.access import visible_projects
from runs.engine.values import JsonObject
from runs.live.parts import Part
from runs.models import User
from runs.web.forms.criteria import RunForm
from runs.web.presenters import audit_search, lists
from runs.web.presenters.paging import Paged

PARAMETERS = tuple(RunForm.base_fields)


def run_list(query: Mapping[str, str], user: User) -> Part:
    context: JsonObject = {}
    visible = visible_projects(user)
    if criteria := RunForm(query, visible).criteria:
        paged = Paged.of(audit_search.search_runs(user, criteria), criteria)
        is_behind = bool(criteria.all_terms) and audit_search.is_index_behind()
        context = {
            "paged": paged,
            "rows": lists.rows_of(paged.ids),
            "is_behind": is_behind,
            "with_project": len(visible) > 1,
        }
    return Part("runs", "parts/runs.html", context)
