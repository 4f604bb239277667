"""`agentui submit`: speaks to a server over HTTP, so it loads no Django and needs no data folder."""

import argparse
import json
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial

from agentui.cli.terminal import plan_in, printable, show
from agentui.client.connection import Connection, new_key
from agentui.client.errors import AgentuiError, Unreachable
from agentui.config import ConfigError, read_config
from runs.engine.plans.schema import Plan
from runs.engine.values import JsonObject, as_text, counted, shorten

_LIVE = {
    "planning": "Planning.",
    "review": "Version {version} waits for review.",
    "running": "Running version {version}.",
    "waiting": "Waiting for a person.",
}
_STEPS = {"waiting": "needs a confirmation", "unknown": "has an unknown outcome, and needs a person"}
_PREVIEWS = {"running": "is running.", "ready": "is ready.", "failed": "has failed.", "stale": "no longer holds."}
_MOST_FILES = 20
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.2, 2.0


def main(argv: list[str]) -> int:
    try:
        return _submit(_parser().parse_args(argv))
    except AgentuiError as error:
        raise ConfigError(printable(str(error))) from None


def _submit(options: argparse.Namespace) -> int:
    body: JsonObject = {"task": options.task, "execute": options.execute}
    if options.project:
        body["project"] = options.project
    if options.preview:
        body["preview"] = True
    if options.follows is not None:
        body["follows"] = options.follows
    if options.alternatives is not None or options.check:
        body |= {"mode": "alternatives", "alternatives": options.alternatives, "check": options.check}
    if options.plan is not None:
        body["plan"] = plan_in(options.plan).data()
    server = Connection(read_config().public_url, notify=lambda line: show([line], sys.stderr))
    run = _start(server, body, options.key or new_key())
    show([f"Run {run['id']}: {server.url}/runs/{run['id']}"], sys.stderr)
    if not options.json:
        show([str(run["id"])], sys.stdout)
    news = partial(_news_with_ranking, server) if "alternatives" in body else _news
    show(list(news({}, run)), sys.stderr)
    if options.wait:
        run = _follow(server, run, news)
    if options.json:
        print(json.dumps(run))
    return int(options.wait and run["status"] not in ("succeeded", "approved"))


def _start(server: Connection, body: JsonObject, key: str) -> JsonObject:
    try:
        return server.submit(key=key, **body)
    except Unreachable as error:
        if not error.may_have_arrived:
            raise
        raise Unreachable(f"{error} It may have the task. Add `--key {key}` to submit it only once.") from None


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="agentui submit",
        description="Submit a task to the server at AGENTUI_URL, with the token in AGENTUI_TOKEN. "
        "The run's number goes to standard output, and its progress to standard error.",
        epilog="Exit status: 0 submitted or, with --wait, succeeded (also if partly done) or approved; "
        "1 any other end; "
        "2 it could not be submitted or followed.",
    )
    parser.add_argument("task", metavar="TASK", help="what is to be done, in words")
    parser.add_argument("--project", metavar="NAME", help="default: the project `default`, or else your only one")
    parser.add_argument("--plan", metavar="F", help="a JSON or YAML file, or - for standard input; default: plan it")
    parser.add_argument("--follows", type=int, metavar="RUN", help="follow up on a run that has ended")
    parser.add_argument("--wait", action="store_true", help="follow the run to its end")
    how = parser.add_mutually_exclusive_group()
    how.add_argument(
        "--preview", action="store_true", help="let the planner read files, and try the plan on a draft before review"
    )
    how.add_argument(
        "--no-execute", dest="execute", action="store_false", help="only get the plan approved, to run it elsewhere"
    )
    parser.add_argument("--alternatives", type=int, metavar="N", help="preview 2 to 5 plans, and rank them")
    parser.add_argument("--check", metavar="C", help="a command to run on each alternative; by itself it asks for 3")
    parser.add_argument("--json", action="store_true", help="print the whole run, as it last stood, not its number")
    parser.add_argument("--key", type=_key, metavar="K", help="given the same key again, find that run and make none")
    return parser


def _key(text: str) -> str:
    if not (text.strip() and text.isascii() and text.isprintable()):
        raise argparse.ArgumentTypeError("use plain letters, digits and signs")
    return text.strip()


def _follow(server: Connection, run: JsonObject, news: Callable[[JsonObject, JsonObject], Iterator[str]]) -> JsonObject:
    pause = _SHORTEST_PAUSE
    try:
        while run["status"] in _LIVE:
            time.sleep(pause)
            before, run = run, server.run(run["id"])
            show(lines := list(news(before, run)), sys.stderr)
            pause = _SHORTEST_PAUSE if lines else min(pause * 1.2, _LONGEST_PAUSE)
    except KeyboardInterrupt:
        show(["", f"Stopped waiting. Run {run['id']} goes on."], sys.stderr)
        raise
    return run


def _news(before: JsonObject, run: JsonObject) -> Iterator[str]:
    """Lines that say what has changed, in the order in which it must have happened."""
    has_moved = any(before.get(name) != run.get(name) for name in ("status", "version", "question"))
    if _preview_of(before) != _preview_of(run) and run["status"] in ("planning", "review"):
        yield from _preview_lines(run)
    if has_moved and run["status"] == "running":
        yield from _status_lines(run)
    seen = set(_step_lines(before))
    yield from (line for line in _step_lines(run) if line not in seen)
    if has_moved and run["status"] != "running":
        yield from _status_lines(run)


def _news_with_ranking(server: Connection, before: JsonObject, run: JsonObject) -> Iterator[str]:
    if run["version"] and not before.get("version"):
        yield from _ranking_lines(server.request("GET", f"/runs/{run['id']}/alternatives", expect={"items"})["items"])
    yield from _news(before, run)


def _ranking_lines(alternatives: list[JsonObject]) -> Iterator[str]:
    ranked = sorted((each for each in alternatives if each["rank"]), key=lambda each: each["rank"])
    yield "The plans, with the best first:" if ranked[0]["status"] == "passed" else "No plan passed:"
    for each in ranked:
        flag = " It changes the tests." if each["changed_tests"] else ""
        yield f"  Plan {each['number']}: {each['status']}. {each['reason']}{flag}".rstrip()


def _preview_of(run: JsonObject) -> tuple[object, ...]:
    preview = run.get("preview")
    return (run["version"], preview["status"], preview["hash"]) if preview else ()


def _preview_lines(run: JsonObject) -> Iterator[str]:
    if preview := run.get("preview"):
        yield f"The preview of version {run['version']} {_PREVIEWS[preview['status']]}"
        if preview["status"] in ("ready", "failed"):
            yield from _step_lines(preview)
        if preview["status"] == "ready":
            yield from _change_lines("It would change", preview["changes"])


def _change_lines(words: str, changes: list[JsonObject]) -> Iterator[str]:
    if changes:
        yield f"{words} {counted(len(changes), 'file')}:"
    for each in changes[:_MOST_FILES]:
        yield f"  {each['change']} {each['path']}" + (f" (from {each['from']})" if each["from"] else "")
    if len(changes) > _MOST_FILES:
        yield f"  and {len(changes) - _MOST_FILES:,} more"


def _step_lines(run: JsonObject) -> Iterator[str]:
    for step in (*run.get("replaced_steps", ()), *run.get("steps", ())):
        if step["status"] not in ("pending", "cancelled"):
            words = _STEPS.get(step["status"], step["status"])
            error = f" ({shorten(step['error'], 200)})" if step["error"] else ""
            yield f"  Step {step['id']} {words}: {shorten(step['description'] or step['tool'])}{error}"


def _status_lines(run: JsonObject) -> Iterator[str]:
    status = run["status"]
    if question := run.get("question"):
        hidden = "(It is hidden, because it may quote files. An operator can answer it, or show it to you.)"
        yield from f"The planner asks: {question['text'] or hidden}".splitlines()
        yield from (f"  - {choice}" for choice in question["choices"])
        yield "Waiting for an answer, on the run's page."
    elif status == "waiting" and run["version"] is None:
        yield "Waiting for someone who may approve this run to start it."
    elif status == "planning" and _preview_of(run)[1:2] == ("running",):
        return
    elif status in _LIVE:
        yield _LIVE[status].format(version=run["version"])
    elif status == "approved":
        yield f"Approved: version {run['version']}, with hash {run['plan_hash']}."
    elif run.get("outcome") == "partly_done":
        yield "Partly done. This is missing:"
        yield from (f"  {shorten(gap['text'], 2_000)}" for gap in run["missing"])
    else:
        ending = "declined" if run.get("outcome") == "declined" else status
        yield f"{ending.capitalize()}. {shorten(run['error'] or '', 2_000)}".rstrip()
    if status not in _LIVE:
        yield from _change_lines("It changed", run.get("changes", []))
    if status == "review":
        yield from filter(None, [run.get("hidden")])
        yield from (f"  Left out: {shorten(each, 2_000)}" for each in Plan.model_validate(run["plan"] or {}).left_out)
        for finding in run["findings"]:
            place = "The plan" if finding["step"] is None else f"Step {finding['step']}"
            yield f"  {place} ({finding['effect']}): {finding['message']}"
    if status == "succeeded" and run["result"] is not None:
        yield from ("", *as_text(run["result"], indent=2).expandtabs().splitlines())
