"""An agent offers its tools, and an admin accepts them on the Tools page."""

import re
from copy import deepcopy

import pytest

from runs import projects
from runs.actions.forgetting import Removal, forget
from runs.actions.outside import offering
from runs.audit.leaks import Leak
from runs.audit.ledger import SYSTEM
from runs.audit.verify import verify_chain
from runs.engine.policy.file import DEFAULT_TEXT
from runs.models import Chain, Event, OutsideTool
from tests.support.helpers import plan, step
from tests.support.inline import Member, codes, refusal
from tests.support.outside import TOOLS, Agent, write_policy
from tests.support.pages import said
from tests.support.projects import default_scope

STATUS, SCALE, ANNOUNCE = TOOLS


@pytest.fixture
def agent(requester):
    return Agent(requester)


def offer(agent, *tools):
    return [
        (each["state"], each["message"]) if each["state"] == "refused" else each["state"]
        for each in agent.api.call("POST", "/tools/offers", {"tools": tools})["items"]
    ]


def decide(member, **choices):
    digests = dict(OutsideTool.objects.values_list("name", "offered"))
    return member.pages.post(
        "/tools/offers", {f"tool.{name}": f"{each}:{digests[name]}" for name, each in choices.items()}
    )


def remove(member, name):
    return member.pages.post(f"/tools/accepted/{OutsideTool.objects.get(name=name).pk}/remove")


def recorded():
    events = Event.objects.filter(chain=Chain.SYSTEM, kind__regex="^(offer|policy)").order_by("seq")
    return [(event.actor, event.kind) for event in events]


def test_an_offer_changes_nothing_and_the_same_one_is_recorded_once(agent, operator, home):
    assert offer(agent, STATUS, SCALE) == offer(agent, STATUS, SCALE) == ["waiting", "waiting"]
    assert (recorded(), home.policy.read_text()) == ([("requester", "offer.made")] * 2, DEFAULT_TEXT)
    agent.begin()
    assert agent.decision("status", anything=1) == "pending"
    assert refusal(agent.decided_by(operator)) == (422, "blocked")


def test_accepting_describes_and_allows_the_tools_with_no_edit_by_hand(agent, admin, operator, home):
    offer(agent, *TOOLS)
    assert decide(admin, status="read_only", scale="accept", announce="dismiss").status_code == 302
    tools, before = default_scope().policy.tools, set(DEFAULT_TEXT.splitlines())
    assert (tools.allow[-2:], tools.read_only) == (["scale", "status"], ["status"])
    assert len(before - set(home.policy.read_text().splitlines())) <= 2
    assert offer(agent, *TOOLS) == ["accepted", "accepted", "dismissed"]
    assert [kind for actor, kind in recorded() if actor == "admin"] == [
        *("offer.dismissed", "offer.accepted", "offer.accepted", "policy.changed")
    ]
    assert "admin accepted the tool status, as one that only reads" in said(admin.pages.get("/audit"))
    agent.begin(plan(step(1, "scale", service="web", replicas=2)), operator)
    assert agent.decision("status", service="web") == agent.decision("scale", service="web", replicas=2) == "allow"
    assert (agent.decision("status", service=1), agent.decision("scale", service="a", replicas=3)) == (
        "deny",
        "pending",
    )
    assert codes(admin.run(admin.submit(plan(step(1, "status", service="web"))))) == ["unknown_tool"]


def test_a_change_shows_its_difference_and_waits(agent, admin):
    offer(agent, STATUS)
    decide(admin, status="read_only")
    changed = deepcopy(STATUS) | {"description": "Restart it."}
    changed["inputSchema"]["properties"]["force"] = {"type": "boolean"}
    assert offer(agent, changed) == ["waiting"]
    page = said(admin.pages.get("/tools"))
    assert [
        words for words in ("Changes an accepted tool", '"force": {', "now says that it only") if words not in page
    ] == []
    agent.begin()
    assert agent.decision("status", service="web", force=True) == "deny"
    decide(admin, status="accept")
    assert agent.decision("status", service="web", force=True) == "pending"
    assert default_scope().policy.tools.read_only == []


def test_only_the_offer_that_was_shown_can_be_accepted(agent, admin, home):
    offer(agent, STATUS, SCALE)
    shown = dict(re.findall(r'name="(tool\.\w+)"\s+value="(read_only:\w+)"', admin.pages.get("/tools").text))
    offer(agent, STATUS | {"description": "Deletes it."})
    assert (len(shown), admin.pages.post("/tools/offers", shown).status_code) == (2, 409)
    assert (default_scope().external, home.policy.read_text()) == ({}, DEFAULT_TEXT)


def test_removing_takes_the_tool_out_of_the_policy_and_it_can_be_accepted_again(agent, admin):
    lists = default_scope().policy.tools
    offer(agent, STATUS)
    decide(admin, status="read_only")
    assert (remove(admin, "status").status_code, remove(admin, "status").status_code) == (302, 404)
    assert (default_scope().policy.tools, default_scope().external) == (lists, {})
    assert recorded()[-2:] == [("admin", "offer.removed"), ("admin", "policy.changed")]
    agent.begin()
    assert (offer(agent, STATUS), agent.decision("status", service="web")) == (["dismissed"], "pending")
    decide(admin, status="read_only")
    assert agent.answer()["decision"] == "allow"


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"name": "Bash"}, "belongs to Claude Code"),
        ({"name": "claude-code"}, "belongs to Claude Code"),
        ({"name": "scale"}, "tools.external"),
        ({"name": "http_request"}, "would also allow the built-in"),
        *(({"name": name}, "ASCII letters") for name in ("*", "stаtus", "", "a\0", "x" * 129, "aui_" + "a" * 43)),
        ({"description": "x" * 50_000}, "the limit is 50,000"),
        ({"inputSchema": {"type": "string"}}, "all its arguments together"),
        ({"inputSchema": {"properties": 3}}, "not a valid JSON Schema"),
    ],
)
def test_a_taken_name_or_an_unusable_tool_is_refused_and_the_others_are_kept(agent, home, change, words):
    write_policy(home.policy)
    (state, message), other = offer(agent, STATUS | {"name": "mine"} | change, STATUS | {"name": "fine"})
    assert (state, words in message, other) == ("refused", True, "waiting")
    assert list(OutsideTool.objects.values_list("name", flat=True)) == ["fine"]


def test_a_tool_of_the_external_file_wins_also_if_it_comes_later(agent, admin, home):
    offer(agent, *(each | {"description": "Offered."} for each in (STATUS, SCALE)))
    decide(admin, status="read_only")
    write_policy(home.policy)
    assert default_scope().external["status"].description == STATUS["description"]
    assert "Not in use" in said(admin.pages.get("/tools"))
    assert decide(admin, scale="accept").status_code == 403
    remove(admin, "status")
    assert default_scope().policy.tools.read_only == ["status"]


def test_a_built_in_tools_name_comes_with_a_warning_and_stays_allowed_after_removal(agent, admin):
    [answer] = agent.api.call("POST", "/tools/offers", {"tools": [STATUS | {"name": "search"}]})["items"]
    assert "checked as those of the built-in `search`" in answer["message"]
    assert "A built-in tool has this name" in said(admin.pages.get("/tools"))
    decide(admin, search="read_only")
    agent.begin()
    assert agent.decision("search", service="web") == "allow"
    remove(admin, "search")
    assert (default_scope().policy.allows_tool("search"), default_scope().policy.tools.read_only) == (True, [])


@pytest.mark.parametrize(
    ("policy", "choice", "words"),
    [
        ('unlisted = "deny"\n[tools]', "accept", "by hand, and then accept it"),
        ('unlisted = "deny"\n[tools]\nallow = ["status"]', "read_only", "tools.read_only by hand"),
        ("self_approval = false\n[tools]", "accept", "You offered this tool"),
        ('[tools]\nread_only = ["stat*"]', "accept", "says that it only reads"),
        ('[tools]\ndeny = ["Status"]', "accept", "would break the policy"),
        ("[tools", "accept", "cannot be used"),
    ],
)
def test_what_the_policy_does_not_permit_is_refused_whole(admin, home, policy, choice, words):
    offer(Agent(admin), STATUS)
    home.policy.write_text(policy)
    answer = decide(admin, status=choice)
    assert (answer.status_code in (403, 409), words in answer.text) == (True, True)
    assert (home.policy.read_text(), default_scope().external) == (policy, {})
    assert ("admin", "offer.accepted") not in recorded()


def test_a_tool_that_was_allowed_by_hand_is_accepted_with_no_edit(agent, admin, home):
    home.policy.write_text(policy := 'unlisted = "deny"\n[tools]\nallow = ["status"]\n')
    offer(agent, STATUS)
    decide(admin, status="accept")
    assert (home.policy.read_text(), list(default_scope().external)) == (policy, ["status"])


@pytest.mark.parametrize("limit", ["MOST_WAITING", "MOST_IN_AN_HOUR"])
def test_one_person_may_offer_only_so_much(agent, operator, monkeypatch, limit):
    monkeypatch.setattr(offering, limit, 2)
    offer(agent, STATUS, SCALE)
    assert refusal(agent.api.request("POST", "/tools/offers", {"tools": TOOLS})) == (429, "too_many_offers")
    assert offer(agent, STATUS) == offer(Agent(operator), ANNOUNCE) == ["waiting"]


def test_descriptions_stay_text_and_only_admins_get_controls(agent, admin, operator, requester):
    markup = "<img src=x onerror=alert(1)> [a](http://a.example)"
    offer(agent, {"name": "a", "description": markup, "inputSchema": {"properties": {markup: {"description": markup}}}})
    pages = [each.pages.get("/tools").text for each in (admin, operator, requester, Member("other", "requester"))]
    assert [("&lt;img" in page, 'value="read_only:' in page) for page in pages] == [(1, 1), (1, 0), (1, 0), (0, 0)]
    decide(admin, a="accept")
    pages.append(admin.pages.get("/tools").text)
    assert [page for page in pages if "<img src=x" in page or 'href="http://a.example' in page] == []
    assert "cannot see which files or hosts they reach" in pages[-1]


def test_another_process_reads_the_accepted_tools_at_its_next_request(agent, admin, monkeypatch):
    offer(agent, STATUS)
    agent.begin()
    of_other_process = dict(projects._accepted), dict(projects._scopes)
    decide(admin, status="read_only")
    for name, remembered in zip(("_accepted", "_scopes"), of_other_process, strict=True):
        monkeypatch.setattr(projects, name, remembered)
    assert (agent.decision("status", service=1), agent.decision("status", service="web")) == ("deny", "allow")


def test_a_leaked_value_is_removed_from_an_accepted_tool_too(agent, admin):
    offer(agent, STATUS | {"description": "Uses hunter2-hunter2."})
    decide(admin, status="read_only")
    forget(SYSTEM, Chain.objects.get(name=Chain.SYSTEM), Removal.of_value(Leak("hunter2-hunter2")))
    assert "Uses [content removed]." in said(admin.pages.get("/tools"))
    assert verify_chain(Chain.objects.get(name=Chain.SYSTEM)) is None
