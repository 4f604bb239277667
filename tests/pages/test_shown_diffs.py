"""The diffs that an approval was given on."""

import io

import pytest

from runs.actions import review
from runs.actions.forgetting import Removal, forget
from runs.audit import keys
from runs.audit.files import BadFile, Reader, verify_export
from runs.audit.leaks import Leak
from runs.audit.ledger import SYSTEM
from runs.audit.search import index
from runs.audit.verify import verify_chain
from runs.models import Chain, Content
from tests.support import other_verifier
from tests.support.audit import listed, text_of
from tests.support.diffs import diff_lines
from tests.support.helpers import plan, step
from tests.support.record import printed

OLD = "salary of 91000"


@pytest.fixture
def target(home):
    home.policy.write_text("approvals = 2\n[tools]\n")
    (home.workspace / "reports").mkdir(exist_ok=True)
    (file := home.workspace / "reports/pay.md").write_text(f"{OLD}\n")
    return file


@pytest.fixture
def run(target, requester):
    return requester.submit(plan(step(1, "write_file", path="reports/pay.md", content="Hello\n")))


def approve(member, run):
    """As from a page. Returns the address of the approval in Audit."""
    review.approve(member.person, run, 1)
    return f"/audit/events/run-{run}/{member.events(run, 'plan.approved')[-1]['seq']}"


def export_of(member, run):
    texts = {
        b"".join(response.streaming_content).decode()
        for response in (member.request("GET", f"/runs/{run}/export"), member.pages.get(f"/runs/{run}/export"))
    }
    [text] = texts
    return text


def verify(export):
    verify_export(Reader("export", io.StringIO(export), keys.public_key()), {})


def test_an_approval_keeps_its_diff_when_the_file_changes_later(run, target, operator, auditor):
    address = approve(operator, run)
    target.write_text("Something else\n")
    for page in (address, f"{address}?diff=1"):
        assert diff_lines(auditor.pages.get(page).text) == [f"-{OLD}", "+Hello"]
    assert auditor.pages.get(f"{address}?diff=2").status_code == 404


def test_a_diff_is_not_said_to_have_been_seen_if_its_file_changed_before_the_press(run, target, operator, auditor):
    target.write_text("Changed at the last moment\n")
    page = text_of(auditor.pages.get(approve(operator, run)))
    assert "cannot tell which diff operator saw" in page
    assert "last moment" not in page + export_of(auditor, run)


def test_an_approval_by_the_api_is_not_said_to_have_been_shown_its_diff(run, operator, auditor):
    operator.approve(run)
    page = text_of(auditor.pages.get(f"/audit/events/run-{run}/3"))
    assert (OLD in page, "was shown" in page, "which does not show it" in page) == (True, False, True)


def test_a_requester_cannot_read_a_file_through_an_approvals_diff(run, operator, requester, auditor):
    address = approve(operator, run)
    operator.act(run, "reject", version=1)
    index.catch_up()
    pages = [requester.pages.get(path).text for path in (address, f"{address}?diff=1", f"/runs/{run}/record/3")]
    assert OLD not in "".join([*pages, str(requester.events(run)), export_of(requester, run)])
    assert listed(requester, q="salary") == []
    assert OLD in export_of(auditor, run)


def test_exports_verify_with_the_diff_and_without_it(run, operator, requester, auditor):
    approve(operator, run)
    for member in (requester, auditor):
        verify(export := export_of(member, run))
        other_verifier.verify(export, printed("key"))


def test_a_changed_diff_does_not_verify(run, operator, auditor):
    approve(operator, run)
    kept = Content.objects.get(body__contains=OLD)
    Content.objects.filter(pk=kept.pk).update(body=kept.body.replace("91000", "19000"))
    assert verify_chain(Chain.objects.get(run=run)).reason == "its diffs were changed"
    with pytest.raises(BadFile, match="event 3: its diffs were changed"):
        verify(export_of(auditor, run))
    kept.delete()
    assert verify_chain(Chain.objects.get(run=run)).reason == "its diffs were removed"


def test_a_secret_in_a_diff_is_masked(target, requester, operator, auditor):
    target.write_text(f"token = {operator.token}\n")
    run = requester.submit(plan(step(1, "write_file", path="reports/pay.md", content="Hello\n")))
    assert diff_lines(auditor.pages.get(approve(operator, run)).text) == ["-token = [secret]", "+Hello"]


@pytest.mark.parametrize("removal", [lambda: Removal.by_age(0), lambda: Removal.of_value(Leak(OLD))])
def test_retention_removes_a_diffs_text(run, operator, auditor, removal):
    address = approve(operator, run)
    operator.act(run, "cancel")
    forget(SYSTEM, Chain.objects.get(run=run), removal())
    verify(export := export_of(auditor, run))
    page = text_of(auditor.pages.get(address))
    assert (OLD in page + export, "The diff that operator was shown: " in page) == (False, True)
