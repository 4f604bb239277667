from playwright.sync_api import expect

from tests.support.browser import barriers
from tests.support.helpers import ALL_TOOLS, plan, step


def test_the_page_shows_the_credential_files_and_the_names_that_match_nothing(site, look_at):
    site.policy.write_text(ALL_TOOLS + 'deny = ["shell"]\n[paths]\nallow_secrets = ["web/.npmrc"]\n')
    page = look_at("/policy")
    expect(page.locator("#policy-notices")).to_contain_text("tools.deny[0] has shell, which matches no tool")
    expect(page.get_by_text("are always denied")).to_contain_text("except for web/.npmrc")
    page.get_by_text("Which files these are").click()
    expect(page.locator("#credential-files").get_by_text(".aws/credentials", exact=True)).to_be_visible()
    assert barriers(page) == []

    site.policy.write_text(ALL_TOOLS + 'deny = ["Write_File"]\n')
    page.reload()
    expect(page.get_by_role("alert")).to_contain_text("matches no tool (did you mean write_file?) (at line 3)")
    run = site.admin.submit(plan(step(1, "write_file", path="reports/a.md", content="")))
    assert [finding["code"] for finding in site.admin.run(run)["findings"]] == ["policy_error"]
