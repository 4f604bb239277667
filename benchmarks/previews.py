"""What a preview adds to a run in a large workspace, and how soon the page of a large change answers."""

import itertools
import subprocess
from datetime import datetime

from benchmarks.support.figures import medians, ms, show, timed
from benchmarks.support.site import serving
from tests.support.helpers import plan, step

FILES, IN_A_FOLDER, EDITS, CHANGED = 50_000, 100, 5, 200
_CALLED = ["fetch" if number % 20 == 0 else "check" for number in range(60)]
_SOURCE = "".join(f"def part_{n}(ticket):\n    return {name}(ticket, {n})\n\n" for n, name in enumerate(_CALLED))


def fill(workspace):
    for number in range(FILES):
        folder = workspace / f"src/{number // IN_A_FOLDER}"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{number}.py").write_text(f"NUMBER = {number}\n")
    (workspace / "reports").mkdir(exist_ok=True)
    subprocess.run(["git", "init", "--quiet", workspace], check=True)


def new_edits(site, name):
    paths = [f"reports/{name}-{number}.py" for number in range(EDITS)]
    for path in paths:
        (site.server.workspace / path).write_text(_SOURCE)
    return plan(*(step(n, "edit_file", path=path, old="part_7(", new="seventh(") for n, path in enumerate(paths, 1)))


def to_review(site, steps, preview):
    run = site.api.call("POST", "/runs", {"task": "Edit", "plan": steps, "preview": preview})["id"]
    site.until_idle()
    return site.api.until(run, "review")


def time_at_work(site, steps, preview):
    """From submission to review, and from approval to the end, by the record's clock."""
    run = to_review(site, steps, preview)
    approval = {"version": 1} | ({"preview": run["preview"]["hash"]} if preview else {})
    _, approving = timed(site.api.call, "POST", f"/runs/{run['id']}/approve", approval)
    site.until_idle()
    site.api.until(run["id"], "succeeded")
    at = {event["kind"]: datetime.fromisoformat(event["at"]).timestamp() for event in site.api.events(run["id"])}
    in_review = at["preview.ready" if preview else "plan.proposed"]
    return in_review - at["run.submitted"] + approving + at["run.succeeded"] - at["run.started"]


def preview_of_edits(site):
    names = itertools.count()
    trials = {way: lambda way=way: time_at_work(site, new_edits(site, next(names)), way) for way in (True, False)}
    previewed, direct = medians(trials, 7).values()
    figure = f"{ms(previewed)} against {ms(direct)} directly, {ms(previewed - direct)} more"
    show(f"{EDITS} edits among {FILES:,} files, previewed", figure, "under 300 ms more", previewed - direct < 0.3)


def page_of_changes(site):
    """Each run has other bytes, so that its first page finds no diff worked out."""
    names = itertools.count()

    def new_run():
        folder = site.server.workspace / f"reports/many-{next(names)}"
        folder.mkdir()
        for number in range(CHANGED):
            (folder / f"{number}.py").write_text(f"# {folder.name} {number}\n{_SOURCE}")
        steps = plan(step(1, "replace_in_files", old="fetch(", new="load(", glob=f"reports/{folder.name}/**"))
        run = site.api.call("POST", "/runs", {"task": "Rename", "plan": steps, "preview": True})["id"]
        site.until_idle()
        return run

    run = new_run()
    trials = {
        "first": lambda: timed(site.page, f"/runs/{new_run()}")[1],
        "again": lambda: timed(site.page, f"/runs/{run}")[1],
    }
    first, again = medians(trials, 5).values()
    assert len(site.api.run(run)["preview"]["changes"]) == CHANGED
    show(f"a page of {CHANGED} changed files", f"{ms(first)} at first, then {ms(again)}", "500 ms", first < 0.5)


def main():
    with serving() as site:
        fill(site.server.workspace)
        site.warm_up()
        preview_of_edits(site)
        page_of_changes(site)
