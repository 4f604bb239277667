"""The search index on PostgreSQL, kept by a real server. The browser's journey covers it on SQLite."""

import httpx2

from tests.support.audit import FAILING, READ, rows_in
from tests.support.helpers import wait_for
from tests.support.links import sign_in_by_link


def test_search_sheets_and_removal_on_postgres(postgres, shared_server):
    server = shared_server(workers=1, DATABASE_URL=postgres.url)
    api = server.api()
    run = api.submit(READ, task="Sum up the café's\0invoices")
    api.call("POST", f"/runs/{run}/approve", {"version": 1, "comment": "Checked with finance"})
    api.until(run, "succeeded")
    failing = api.start(FAILING)
    wait_for(lambda: api.run(failing)["replans"], "a replan")
    with httpx2.Client(base_url=server.url, follow_redirects=True, trust_env=False, timeout=60) as pages:
        sign_in_by_link(pages, server.admin_link)

        def column(name, path, **filters):
            return [row[name] for row in rows_in(pages.get(path, params=filters).raise_for_status().content)]

        wait_for(lambda: column("run", "/runs.csv", q="cafe invoice", kind="run.succeeded") == [str(run)], "the index")
        filters = {"file": "src/", "kind": "decisions", "status": "succeeded", "since": "2020-01-01"}
        assert column("remark", "/audit/events.csv", **filters) == ["Checked with finance"]
        assert column("run", "/audit/replans.csv") == [str(failing)]
        assert sum(map(int, column("runs: succeeded", "/audit/overview.csv"))) == 1
        paths = ["/audit?q=a", "/audit?person=%00", "/audit/overview", f"/audit/events/run-{run}/3", "/runs?q=a"]
        assert {pages.get(path).status_code for path in paths} == {200}
        assert pages.get(f"/audit/events/system/{'9' * 30}").status_code == 404
        with postgres.connect() as database:
            database.execute("UPDATE runs_content SET body = 'null' WHERE body LIKE '%finance%'")
        assert column("run", "/runs.csv", q="finance") == column("kind", "/audit/events.csv", q="finance") == []
