"""The report in docs/how-to.md, as that page gives it, on a real server."""

import json
import re
from contextlib import closing

from ruamel.yaml import YAML

from tests.support.documents import docx, heading, page, paragraph, pdf, xlsx
from tests.support.helpers import ROOT
from tests.support.messages import KEY, say, use
from tests.support.sandbox import require_sandbox
from tests.support.site import Page, Site

SECTION = (ROOT / "docs/how-to.md").read_text().partition("## Write a report from four documents")[2]
[PLAN] = re.findall(r"```yaml\n(.*?)```", SECTION, re.DOTALL)
ROUNDED = '"$"#,##0'
FILES = {
    "costs.csv": '\ufeffItem,Amount\r\n"Rent, May",800.10\r\nPower,99.20\r\n'.encode(),
    "sales.xlsx": xlsx(About=[["May"]], Orders=[["Item", "Amount"], ["A", (1200.4, ROUNDED)], ["B", (300.4, ROUNDED)]]),
    "minutes.docx": docx(heading("Minutes"), paragraph("We open in Leeds.")),
    "audit.pdf": pdf(page("Audit"), page("No faults were found.")),
}


def test_report_from_a_csv_a_workbook_a_word_file_and_a_pdf_is_posted_after_one_approval(
    new_server, messages, tmp_path
):
    require_sandbox()
    for name, data in FILES.items():
        (tmp_path / name).write_bytes(data)

    def report(request):
        """Only what the model was really given can get into its answer."""
        facts = r"We open in \w+|No faults were found|(?:Sales|Costs): [\d.]+"
        return say("; ".join(re.findall(facts, request["messages"][0]["content"])))

    steps = [{"args": {}, "depends_on": []} | step for step in YAML(typ="safe").load(PLAN)["steps"]]
    messages.will(use(("read_file", {"path": "sales.xlsx"})), {"explanation": "Reports.", "steps": steps, "result": 5})
    messages.otherwise = report
    with closing(Site()) as site:
        site.pages["/hook"] = Page({"ok": True})
        model = {"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": messages.url}
        server = new_server(AGENTUI_WORKSPACE=tmp_path, TEAM_HOOK=f"{site.url}/hook", **model).start(workers=1)
        server.policy.write_text(
            f'[tools]\nallow = ["*"]\n[network]\nhosts = ["{site.host}"]\n[endpoints]\nteam = {{url_env = "TEAM_HOOK"}}'
        )
        api = server.api()
        run = api.call("POST", "/runs", {"task": "Post the report for May", "preview": True})["id"]
        preview = api.until(run, "review")["preview"]
        assert (preview["status"], site.requests) == ("ready", [])
        api.call("POST", f"/runs/{run}/approve", {"version": 1, "preview": preview["hash"]})
        assert api.until(run, "succeeded")["outcome"] == "done"

    planning, after_the_look, _ = messages.requests
    assert "stdin_document" in planning["system"][0]["text"].split("\nTools:\n")[0]
    assert "| 2 | A | $1,200 |" in json.dumps(after_the_look["messages"][-1])
    [posted] = site.requests
    assert json.loads(posted.body) == {"text": "We open in Leeds; No faults were found; Sales: 1500.8; Costs: 899.30"}
