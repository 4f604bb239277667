"""Each role against each page, API call and socket. A new route fails here until it has its row.

Each row is also tried with two projects: by members whose own roles are other ones, and by an outsider.
"""

import re
from collections import defaultdict

import pytest
from django.contrib.auth.models import AnonymousUser
from django.db import transaction
from django.test import Client
from django.urls import get_resolver, resolve

from runs.actions import alternatives
from runs.actions.asking import ask
from runs.actions.change import change
from runs.actions.members import set_member
from runs.actions.policy_history import record_policy
from runs.actions.users import open_record, set_role
from runs.audit.ledger import SYSTEM
from runs.audit.search import index
from runs.engine.planners.brief import Question
from runs.live.consumer import _admit
from runs.live.pages import TABS
from runs.live.refresher import Refresher
from runs.models import Event, EventKind, Grant, OutsideTool, Role
from runs.projects import default_project
from tests.support.alternatives import planner
from tests.support.grants import ANY, day, grant
from tests.support.helpers import plan, step
from tests.support.inline import Member
from tests.support.projects import add
from tests.support.recurring import TOMORROW
from tests.support.schedules import week

ANYONE = "nobody stranger owner auditor operator admin"
MEMBERS = "stranger owner auditor operator admin"  # `owner` and `stranger` are requesters
SUBMITTERS = "stranger owner operator admin"
READERS = "owner auditor operator admin"
EDITORS = "owner operator admin"
STAFF = "auditor operator admin"
DECIDERS = "operator admin"
ADMIN = "admin"
OWNER = "owner"

V1 = {"version": 1}
SKIP = {"attempt": 1, "decision": "skip"}
NOTE = {"comment": "Why"}
WEEKLY = {"cron": "0 9 * * 1", "zone": "UTC", "task": "A task"}
READ = plan(step(1, "read_file", path="README.md"))
EXAMPLES = [{"text": "13 - 9 = 4", "good": True}, {"text": "13 + 9 = 22", "good": False}]
SEARCH = step(2, "tree_search", problem={"kind": "game24", "numbers": [4, 9, 10, 13]}, examples=EXAMPLES)

# Both as a page's form and as an API call.
ACTIONS = [
    ("/runs/{review}/approve", V1, DECIDERS),
    ("/runs/{unlisted}/approve", V1 | {"override": "Needed"}, ADMIN),
    ("/runs/{review}/reject", V1, DECIDERS),
    ("/runs/{review}/revise", V1 | NOTE, DECIDERS),
    ("/runs/{review}/preview", V1, DECIDERS),
    ("/runs/{changed}/revert", {}, EDITORS),
    ("/runs/{compared}/alternatives/2/choose", V1, DECIDERS),
    ("/runs/{comparing}/alternatives/1/prune", {}, DECIDERS),
    ("/runs/{asking}/answer", {"question": 1, "answer": "These"}, EDITORS),
    ("/runs/{asking}/disclose", {"event": 6}, DECIDERS),
    ("/runs/{review}/cancel", {}, EDITORS),
    *((f"/grants/{{grant}}/{action}", {}, DECIDERS) for action in ("approve", "revoke")),
    ("/schedules/{schedule}/pause", {}, EDITORS),
    ("/schedules/{paused_schedule}/resume", {}, EDITORS),
    ("/standing-approvals/{standing}/revoke", {}, DECIDERS),
    ("/runs/{waiting}/pause", {}, DECIDERS),
    ("/runs/{paused}/resume", {}, DECIDERS),
    ("/runs/{waiting}/steps/2/decision", SKIP, DECIDERS),
    ("/runs/{review}/steps/1/comments", NOTE, EDITORS),
    ("/runs/{review}/steps/2/hold", {"held": True}, DECIDERS),
    ("/runs/{review}/steps/2/judge", V1, DECIDERS),
    ("/runs/{held}/steps/2/thoughts/1", {"action": "pin"}, DECIDERS),
]
PAGES = {
    ANYONE: ["/healthz?only=web", "/sign-in", "/api/v1/docs", "/api/v1/openapi.json"],
    MEMBERS: ["/", "/runs", "/runs.csv", "/policy", "/policy/draft", "/tools", "/account", "/permissions"],
    SUBMITTERS: ["/runs/new"],
    READERS: [
        "/grants/{grant}",
        "/runs/{looping}/steps/1/items/1",
        *("/runs/{external}", "/runs/{external}/calls/2", "/runs/{external}/calls/3/output"),
        *("/runs/{external}/calls/2/arguments", "/runs/{external}/calls/5/diff"),
        *(f"/runs/{{review}}{tab}" for tab in ("", "/changes", "/result", "/raw", "/record", "/record/1", "/export")),
        *("/runs/{waiting}/steps/1/output", "/runs/{held}/steps/2/thoughts/1", "/runs/{review}/missed"),
        *("/runs/{waiting}/steps/2/diff", "/runs/{review}/files", "/runs/{changed}/patch"),
        "/runs/{waiting}/record/{output_event}/output",
        *("/runs/{changed}/steps/1/changes?file={applied_file}", "/runs/{scheduled}/steps/1/schedule.ics"),
        *("/runs/{compared}/alternatives", "/runs/{compared}/alternatives/1"),
    ],
    EDITORS: [f"/runs/{{review}}/{form}" for form in ("json", "left-out", "steps/new", "steps/1", "steps/1/comments")],
    DECIDERS: ["/runs/{missing}/steps/1/files?field=args.path", "/runs/{waiting}/confirm"],
    STAFF: [
        *("/audit", "/audit/events.csv", "/audit/events/system/1", "/audit/replans", "/audit/replans.csv"),
        *("/audit/overview", "/audit/overview.csv", "/policy/history"),
        *("/runs/{review}/preview/since", "/runs/{review}/preview/edited", "/runs/{compared}/alternatives/1/files"),
    ],
    ADMIN: ["/pause", "/team", "/team/{user}", "/team/projects/default"],
}
PAGES[MEMBERS] += ["/saved", "/saved/{saved}", "/saved/{saved}/export", "/schedules", "/schedules/times"]
PAGES[SUBMITTERS] += ["/saved/new", "/schedules/new", "/schedules/new?plan={saved}"]
PAGES[READERS] += ["/schedules/{schedule}"]
PAGES[EDITORS] += ["/runs/{ended}/save", "/saved/{saved}/edit", "/schedules/{schedule}/edit"]
PAGES[DECIDERS] += ["/saved/{saved}/approve", "/saved/{saved}/approve?like={standing}"]
FORMS = [
    *ACTIONS,
    ("/runs/{waiting}/confirm", V1 | {"attempts": "2:1"}, DECIDERS),
    ("/runs/{external}/calls/2/decision", {"revision": 1, "decision": "allow"}, DECIDERS),
    ("/runs/{external}/calls/2/edit", {"revision": 1, "arg.content": "newer"}, DECIDERS),
    ("/runs/{external}/calls/4/comments", NOTE | {"revision": 1}, EDITORS),
    ("/runs/{unlisted}/allow?key={line}", {}, ADMIN),
    ("/runs/{external}/calls/2/grant", {}, DECIDERS),
    ("/runs/new", {"task": "A task"}, SUBMITTERS),
    ("/runs/{previewed}/files/comments", NOTE | {"file": "{previewed_file}", "line": "new 1"}, DECIDERS),
    ("/runs/{ended}/follow-up", {"task": "More"}, EDITORS),
    ("/runs/{ended}/save", {"name": "Another"}, EDITORS),
    ("/saved/new", {"document": "name: Another\nplan: [Read]"}, SUBMITTERS),
    ("/saved/{saved}/start", V1, SUBMITTERS),
    ("/saved/{saved}/edit", V1 | {"document": "name: Another\nplan: [Read]"}, EDITORS),
    ("/saved/{saved}/remove", {}, EDITORS),
    ("/saved/{saved}/approve", V1 | {"until": TOMORROW}, DECIDERS),
    ("/schedules/new", WEEKLY, SUBMITTERS),
    ("/schedules/{schedule}/edit", WEEKLY, EDITORS),
    ("/schedules/{schedule}/remove", {}, EDITORS),
    ("/runs/{ended}/again", {}, EDITORS),
    ("/runs/{revert}/leave-out", V1, EDITORS),
    ("/runs/{review}/json", V1 | {"plan": "[]"}, EDITORS),
    ("/runs/{review}/steps/new", V1 | {"tool": "list_files"}, EDITORS),
    ("/runs/{review}/steps/1", V1 | {"arg.path": "src/llm.py"}, EDITORS),
    ("/runs/{review}/steps/1/remove", V1, EDITORS),
    ("/runs/{shortened}/undo-removal", {"version": 2}, EDITORS),
    ("/runs/{review}/left-out", V1 | {"left_out": "No chart."}, EDITORS),
    ("/runs/{missing}/steps/2/fix?key={fix}", V1, EDITORS),
    ("/runs/{missing}/steps/1/files", V1 | {"arg.path": "README.md"}, DECIDERS),
    ("/policy/draft", {"policy": "[tools]"}, MEMBERS),
    ("/tools", {}, DECIDERS),
    ("/tools/offers", {"tool.scale": "accept:{offer}"}, ADMIN),
    ("/tools/accepted/{accepted_tool}/remove", {}, ADMIN),
    ("/account", dict.fromkeys(("new_password1", "new_password2"), "a long new password"), MEMBERS),
    ("/team", {"name": "new", "role": "admin"}, ADMIN),
    *((path, {}, ADMIN) for path in ("/pause", "/resume")),
    ("/team/projects/default", {"user": "{user}", "role": "operator"}, ADMIN),
    ("/team/projects/default/members/{user}/remove", {"open": "1"}, ADMIN),
    ("/team/{user}/role", {"role": "admin"}, ADMIN),
    ("/team/{user}/groups", {"new": "platform"}, ADMIN),
    *((f"/team/{{user}}/{action}", {}, ADMIN) for action in ("disable", "enable", "link", "disconnect")),
    ("/team/{user}/tokens", {"label": "A script"}, "owner admin"),
    ("/team/{user}/tokens/{token}/revoke", {}, "owner admin"),
    ("/sign-out", {}, ANYONE),
]
CALLS = [
    *(("POST", *action) for action in ACTIONS),
    ("POST", "/runs/{waiting}/confirm", {"steps": [{"step": 2, "attempt": 1}]}, DECIDERS),
    ("POST", "/runs", {"task": "A task"}, SUBMITTERS),
    ("PUT", "/runs/{review}/plan", V1 | {"plan": READ}, EDITORS),
    ("POST", "/saved-plans", {"name": "Another", "plan": READ}, SUBMITTERS),
    *(("GET", path, None, MEMBERS) for path in ("/saved-plans", "/schedules", "/standing-approvals")),
    *(("GET", f"/saved-plans/{{saved}}{part}", None, MEMBERS) for part in ("", "/export")),
    ("PUT", "/saved-plans/{saved}", V1 | {"name": "Another", "plan": READ}, EDITORS),
    ("DELETE", "/saved-plans/{saved}", None, EDITORS),
    ("POST", "/saved-plans/{saved}/runs", {}, SUBMITTERS),
    ("POST", "/saved-plans/{saved}/standing-approvals", V1 | {"until": TOMORROW}, DECIDERS),
    ("POST", "/schedules", WEEKLY, SUBMITTERS),
    ("GET", "/schedules/{schedule}", None, READERS),
    ("PUT", "/schedules/{schedule}", WEEKLY, EDITORS),
    ("DELETE", "/schedules/{schedule}", None, EDITORS),
    ("GET", "/runs", None, MEMBERS),
    ("POST", "/tools/offers", {"tools": [{"name": "new", "inputSchema": {}}]}, SUBMITTERS),
    *(("GET", f"/runs/{{held}}{part}", None, READERS) for part in ("", "/events", "/export", "/steps/2/thoughts")),
    ("GET", "/runs/{changed}/patch", None, READERS),
    *(("GET", f"/runs/{{external}}/{part}", None, READERS) for part in ("calls", "calls/departed")),
    ("POST", "/runs/{external}/calls", {"key": "new", "tool": "list_files"}, OWNER),
    ("POST", "/runs/{external}/calls/allowed/result", {"output": []}, OWNER),
    ("POST", "/runs/{external}/calls/departed/decision", {"decision": "allow"}, DECIDERS),
    ("POST", "/runs/{external}/calls/departed/withdrawal", {}, OWNER),
    ("POST", "/runs/{external}/unreadable", {"paths": [".env"]}, OWNER),
    ("POST", "/runs/{external}/calls/plan/comments", NOTE, EDITORS),
    ("POST", "/runs/{external}/finish", {}, OWNER),
    ("GET", "/grants", None, MEMBERS),
    ("GET", "/grants/{grant}", None, READERS),
    ("POST", "/grants", {"tool": "list_files", "until": day(1), "owner": "owner"}, DECIDERS),
    ("POST", "/grants/trial", {"tool": "list_files"}, DECIDERS),
    ("GET", "/runs/{scheduled}/steps/1/schedule.ics", None, READERS),
    ("GET", "/runs/{compared}/alternatives", None, READERS),
    ("GET", "/system/export", None, STAFF),
]
SOCKETS = dict.fromkeys(("inbox", "runs", "other"), MEMBERS) | dict.fromkeys(TABS, READERS)
# With two projects. These are in neither, so people's own roles count, and the whole chain needs both projects.
OF_THE_INSTALLATION = {"/audit/events/system/1": "auditor admin", "/api/v1/system/export": ADMIN}
SEARCHES = [
    f"{page}?{query}"
    for page in ("/runs", "/runs.csv", "/audit", "/audit/events.csv", "/audit/replans")
    for query in ("q=task", "person=owner", "tool=read_file", "file=reports", "status=review", "kind=decisions")
]
VARYING = re.compile(r'name="csrfmiddlewaretoken" value="\w+"')
# These come with their own proof of who asks, apart from the last, which serves nothing.
NO_ROW = {"sign-in/link", "sign-in/oidc", "sign-in/oidc/callback", "metrics", "api/v1/"}


@pytest.fixture
def cast(home, operator, auditor, admin):
    open_record()
    members = {name: Member(name, "requester") for name in ("stranger", "owner")}
    return {"nobody": None, **members, "auditor": auditor, "operator": operator, "admin": admin}


@pytest.fixture
def names(cast, home, claude):
    """The owner's runs, one in each state that a row needs."""
    owner, operator = cast["owner"], cast["operator"]
    late = plan(*READ["steps"], step(2, "write_file", path="reports/a.md", content="${steps.1}"))
    plans = {
        "review": plan(*READ["steps"], SEARCH),
        "unlisted": plan(step(1, "write_file", path="a.md", content="")),
        "missing": plan(step(1, "read_file", path="READ.md"), step(2, "list_files", 9)),
        "held": plan(SEARCH),
        "waiting": late,
        "paused": late,
        "ended": READ,
        "looping": plan(step(1, "read_file", path="${item}") | {"for_each": ["README.md"]}),
        "scheduled": plan(step(1, "tree_search", problem=week())),
        "shortened": late,
        "previewed": plan(step(1, "write_file", path="reports/b.md", content="new")),
        "changed": plan(*(step(n, "write_file", path=f"reports/{n}.md", content="new") for n in (1, 2))),
    }
    runs = {name: owner.submit(each) for name, each in plans.items()}
    operator.act(runs["held"], "steps/2/hold", each_level=True)
    for name in ("held", "waiting", "paused", "ended", "scheduled", "changed"):
        operator.approve(runs[name])
    operator.act(runs["paused"], "pause")
    owner.pages.post(f"/runs/{runs['shortened']}/steps/2/remove", V1)
    (home.workspace / "reports/1.md").write_text("Changed since.")
    runs["revert"] = owner.call("POST", f"/runs/{runs['changed']}/revert")["id"]
    operator.act(runs["previewed"], "preview")
    for name, run in (("applied_file", runs["changed"]), ("previewed_file", runs["previewed"])):
        runs[name] = operator.pages.get(f"/runs/{run}/files").text.split('data-digest="')[1].split('"')[0]
    runs["output_event"] = owner.events(runs["waiting"], "step.succeeded")[0]["seq"]
    runs["external"] = with_outside_calls(owner)
    runs["grant"] = with_unapproved_grant(operator, runs["external"])
    runs["asking"] = with_hidden_question(owner, operator)
    line = cast["admin"].pages.get(f"/runs/{runs['unlisted']}").text.split("/allow?key=")[1].split('"')[0]
    fix = owner.pages.get(f"/runs/{runs['missing']}").text.split("steps/2/fix?key=")[1].split('"')[0]
    runs |= with_alternatives(owner, operator, claude)
    runs |= with_recurring_work(owner, operator)
    runs |= with_offers(owner, cast["admin"])
    return runs | {"user": owner.user.pk, "token": owner.user.tokens.get().pk, "fix": fix, "line": line}


def with_alternatives(owner, operator, claude):
    """A run whose plans have been ranked, and one whose plans are being written."""
    claude.otherwise = planner(*(plan(step(1, "write_file", path="reports/c.md", content=text)) for text in "ab"))
    asked = {"task": "A task", "mode": "alternatives", "alternatives": 2}
    runs = {name: owner.call("POST", "/runs", asked)["id"] for name in ("compared", "comparing")}
    operator.act(runs["compared"], "preview")
    operator.post(runs["comparing"], "preview")
    with change(runs["comparing"], SYSTEM) as c:
        alternatives.begin(c, 0, 2)
    return runs


def with_offers(owner, admin):
    """An accepted tool, and an offer that waits."""
    owner.call(
        "POST", "/tools/offers", {"tools": [{"name": name, "inputSchema": {}} for name in ("announce", "scale")]}
    )
    accepted, waiting = OutsideTool.objects.order_by("name")
    admin.pages.post("/tools/offers", {"tool.announce": f"accept:{accepted.offered_id}"})
    return {"accepted_tool": accepted.pk, "offer": waiting.offered_id}


def with_outside_calls(owner):
    """An external run, with a call that is allowed, a departure, one with a result, and a plan document."""
    run = owner.call("POST", "/runs", {"task": "A task", "external": True})["id"]
    owner.post(run, "calls", key="allowed", tool="list_files")
    owner.post(run, "calls", key="departed", tool="write_file", args={"path": "reports/a.md", "content": "new"})
    owner.post(run, "calls", key="reported", tool="list_files")
    owner.post(run, "calls/reported/result", output=[])
    owner.post(run, "calls", key="plan", tool="ExitPlanMode", args={"plan": "A plan"})
    owner.post(run, "calls", key="with_diff", tool="Write", args={"file_path": "reports/b.md", "content": "new"})
    return run


def with_unapproved_grant(operator, run):
    """It has no approval, so everyone who may approve it still can."""
    given = grant(operator, "wait", {"seconds": ANY}, run=run)
    Grant.objects.get(pk=given).givers.clear()
    return given


def with_recurring_work(owner, operator):
    saved = owner.call("POST", "/saved-plans", {"name": "A saved plan", "plan": READ})["id"]
    schedules = {name: owner.call("POST", "/schedules", WEEKLY)["id"] for name in ("schedule", "paused_schedule")}
    owner.call("POST", f"/schedules/{schedules['paused_schedule']}/pause")
    standing = operator.call("POST", f"/saved-plans/{saved}/standing-approvals", V1 | {"until": TOMORROW})["id"]
    return schedules | {"saved": saved, "standing": standing}


def with_hidden_question(owner, operator):
    """A run whose planner has asked, in its sixth event, after a look at the files."""
    run = owner.call("POST", "/runs", {"task": "A task", "preview": True})["id"]
    operator.post(run, "preview")
    with change(run, SYSTEM) as c:
        c.record(EventKind.TOOL_STARTED, {"step": None, "key": "look"})
        c.record(EventKind.TOOL_SUCCEEDED, {"step": None, "key": "look"})
    with change(run, SYSTEM) as c:
        ask(c, Question("Which?"))
    return run


def allowed(cast, send):
    """Who gets through. Everyone else must be refused for who they are, with nothing written."""
    through = []
    for name, member in cast.items():
        with transaction.atomic():
            before, response = Event.objects.count(), send(member)
            status = 401 if response.headers.get("Location", "").startswith("/sign-in?") else response.status_code
            if status < 400:
                through.append(name)
            elif status not in ((401,) if member is None else (403, 404)) or Event.objects.count() != before:
                through.append(f"{name}: {status}")
            transaction.set_rollback(True)
    return " ".join(through)


def browser_of(member):
    client = Client()
    if member:
        client.force_login(member.user, backend="django.contrib.auth.backends.ModelBackend")
    return client


@pytest.mark.slow
def test_each_page(cast, names):
    wanted = {path: who for who, paths in PAGES.items() for path in paths}
    assert {p: allowed(cast, lambda m, p=p: browser_of(m).get(p.format(**names))) for p in wanted} == wanted


@pytest.mark.slow
def test_each_form(cast, names):
    def sent(path, form):
        form = {name: str(value).format(**names) for name, value in form.items()}
        return allowed(cast, lambda member: browser_of(member).post(path.format(**names), form))

    assert {path: sent(path, form) for path, form, _ in FORMS} == {path: who for path, _, who in FORMS}


@pytest.mark.slow
def test_each_api_call(cast, names):
    def sent(method, path, body):
        path = path.format(**names)
        return allowed(
            cast, lambda m: m.request(method, path, body) if m else Client().generic(method, f"/api/v1{path}")
        )

    assert {(m, path): sent(m, path, body) for m, path, body, _ in CALLS} == {(m, p): who for m, p, _, who in CALLS}


def socket_of(member, page, run):
    scope = {
        "session": browser_of(member).session,
        "url_route": {"kwargs": {"name": page, "run": run}},
        "headers": [(b"host", b"localhost"), (b"origin", b"http://localhost")],
        "query_string": b"",
    }
    return _admit(scope, member.user if member else AnonymousUser())


def admitted(cast, run):
    return {page: " ".join(n for n, member in cast.items() if socket_of(member, page, run)) for page in SOCKETS}


@pytest.mark.slow
def test_each_socket(cast, names):
    assert admitted(cast, names["review"]) == SOCKETS


def every_row():
    """The rows of all three tables, each as its method, its path, what it sends and who gets through."""
    yield from (("GET", path, None, who) for who, paths in PAGES.items() for path in paths)
    yield from (("POST", *row) for row in FORMS)
    yield from ((method, f"/api/v1{path}", body, who) for method, path, body, who in CALLS)


def send(member, method, path, body, names, project=None):
    """A `project` is named in every way that a route could read: in its path, in its query and in what it sends."""
    path = path.format(**names)
    if project:
        path = f"{path.replace('/default', f'/{project}')}{'&' if '?' in path else '?'}project={project}"
        body = body if body is None else body | {"project": project}
    if path.startswith("/api/v1/"):
        return member.request(method, path.removeprefix("/api/v1"), body)
    form = {name: str(value).format(**names) for name, value in (body or {}).items()}
    return browser_of(member).post(path, form) if method == "POST" else browser_of(member).get(path)


@pytest.mark.slow
def test_the_role_in_the_project_counts_and_not_ones_own(cast, names, home):
    del cast["nobody"]
    add(home, "other", admin="admin")
    for name, own in {
        "stranger": "operator",
        "owner": "auditor",
        "auditor": "operator",
        "operator": "requester",
    }.items():
        set_member(SYSTEM, default_project(), cast[name].user, Role(cast[name].user.role))
        set_role(SYSTEM, cast[name].user, Role(own))
    wanted, found = {}, {}
    for method, path, body, who in every_row():
        wanted[method, path] = OF_THE_INSTALLATION.get(path, who).removeprefix("nobody ")
        found[method, path] = allowed(cast, lambda member, row=(method, path, body): send(member, *row, names))
    assert found == wanted
    assert admitted(cast, names["review"]) == SOCKETS


def answers_to(outsider, names, project):
    """All that they are told, by every row and every socket, with and without naming the project."""
    told = {}
    for method, path, body, _ in (*every_row(), *(("GET", path, None, None) for path in SEARCHES)):
        for named in (None, project):
            with transaction.atomic():
                before = Event.objects.count()
                response = send(outsider, method, path, body, names, named)
                text = b"".join(response).decode(errors="replace")
                written = Event.objects.order_by("pk")[before:]
                touched = [e.kind for e in written if e.chain_id != "system" and e.chain.run.project.name == "default"]
                assert touched + [e.kind for e in written if '"project":"default"' in e.body] == [], (method, path)
                transaction.set_rollback(True)
            # What they make themselves gets another number each time.
            is_made = method != "GET" and response.status_code < 400
            told[method, path, bool(named)] = response.status_code, "" if is_made else text
    for page in SOCKETS:
        viewer = socket_of(outsider, page, names["review"])
        told["socket", page, False] = bool(viewer), Refresher().look([viewer])[viewer] if viewer else ""
    return {key: (status, VARYING.sub("", text.replace("absent", "default"))) for key, (status, text) in told.items()}


@pytest.mark.slow
def test_an_outsider_is_told_the_same_whether_or_not_a_project_holds_anything_or_exists(cast, home, request):
    outsider = Member("outsider", "operator")
    add(home, "other", outsider="admin")
    outsider.call("POST", "/runs", {"task": "A task", "plan": READ, "project": "other"})
    for member in filter(None, cast.values()):
        set_member(SYSTEM, default_project(), member.user, Role(member.user.role))
    with transaction.atomic():
        names = request.getfixturevalue("names")
        record_policy(default_project())
        index.catch_up()
        beside_its_work = answers_to(outsider, names, "default")
        transaction.set_rollback(True)
    index.catch_up()
    without = answers_to(outsider, names, "absent")
    for key, answer in beside_its_work.items():
        assert answer == without[key], key
        assert str(home.workspace) not in answer[1], key
        assert key[2] or not re.search(r"project=default|>\s*default\s*<(?!/code)", answer[1]), key


def test_every_route_has_a_row():
    def routes(patterns, prefix=""):
        for each in patterns:
            route = prefix + str(each.pattern)
            yield from routes(each.url_patterns, route) if hasattr(each, "url_patterns") else [route]

    paths = [
        *(p for paths in PAGES.values() for p in paths),
        *(f[0] for f in FORMS),
        *(f"/api/v1{c[1]}" for c in CALLS),
    ]
    covered = {resolve(path.split("?")[0].format_map(defaultdict(lambda: 1))).route for path in paths}
    assert set(routes(get_resolver().url_patterns)) - covered == NO_ROW
