"""The table on the Runs page."""

from collections.abc import Mapping

from runs.live.parts import Part
from runs.models import RunStatus, User
from runs.queries import lists

PARAMETERS = ("q", "person", "tool", "file", "status", "kind", "since", "until", "page")


def run_list(query: Mapping[str, str], user: User) -> Part:
    status, page = query.get("status", ""), query.get("page", "")
    number = int(page) if page.isdecimal() and len(page) < 8 and int(page) else 1
    status = status if status in RunStatus.values else ""
    runs = lists.find_runs(user, status)
    context = {"rows": lists.rows(runs, (number - 1) * lists.PAGE_SIZE), "status": status, "page": number}
    return Part("runs", "parts/runs.html", context | {"has_more": runs.count() > number * lists.PAGE_SIZE})
