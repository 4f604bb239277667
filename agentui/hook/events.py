"""What the hook does at each of Claude Code's events."""

import sys
import time
from contextlib import suppress
from urllib.parse import quote

from agentui.client.connection import Answer, Connection, JsonObject
from agentui.client.errors import AgentuiError, ApiError
from agentui.hook import answers, outputs
from agentui.hook.calls import Call, call_in
from agentui.hook.conversation import Conversation
from agentui.hook.outbox import Outbox
from agentui.hook.server import Server

_LONGEST_TASK = 4_000
_RESTART_SECONDS = 20  # how long a call waits for a server that is not there when it asks
_BRIEF_SECONDS = 3
_ENDED_BY_PERSON = ("cancelled", "rejected")
_ENDED = ("succeeded", "failed", "expired", "gone", *_ENDED_BY_PERSON)


def handle(event: JsonObject, server: Server, wait: int) -> JsonObject:
    hook = _Hook(event, server, wait)
    handlers = {
        "UserPromptSubmit": hook.at_prompt,
        answers.BEFORE_CALL: hook.before_call,
        "PostToolUse": hook.after_call,
        "PostToolUseFailure": hook.after_call,
        "Stop": hook.at_end_of_turn,
        "SessionEnd": hook.at_end,
    }
    return handlers.get(event["hook_event_name"], dict)() or {}


class _Hook:
    def __init__(self, event: JsonObject, server: Server, wait: int) -> None:
        self.event, self.server, self.wait = event, server, wait
        self.conversation, self.outbox = Conversation(server, event), Outbox(server)

    def _connect(self, seconds: float) -> Connection:
        first_patience = _RESTART_SECONDS if self.conversation.run else _BRIEF_SECONDS
        return self.server.connect(first_patience=first_patience, patience=seconds, deadline=time.monotonic() + seconds)

    def _catch_up(self) -> None:
        """One try at what the outbox holds."""
        with suppress(AgentuiError):
            self.outbox.send(self.server.connect(patience=0, deadline=time.monotonic() + _BRIEF_SECONDS))

    def _page(self, run: int) -> str:
        return f"{self.server.url}/runs/{run}"

    def _call_path(self, run: int) -> str:
        return f"/runs/{run}/calls/{quote(self.event['tool_use_id'], safe='')}"

    def at_prompt(self) -> JsonObject:
        """The run's page is named now, because Claude Code shows nothing that a hook says until the hook has ended."""
        prompt, conversation = outputs.cut_text(self.event.get("prompt") or "", _LONGEST_TASK), self.conversation
        conversation.note_prompt(prompt)
        connection = self._connect(_BRIEF_SECONDS)
        self._catch_up()
        if conversation.run and _status_of(connection, conversation.run) in _ENDED:
            conversation.leave(conversation.run)
            conversation.note_prompt(prompt)
        return answers.tell_person(f"Calls that need a person wait at {self._page(conversation.open_run(connection))}")

    def before_call(self) -> JsonObject:
        call, connection = call_in(self.event, self.conversation.folder), self._connect(self.wait)
        for _ in range(2):
            run = self.conversation.open_run(connection)
            answer = self._decide(connection, run, call)
            if answer.is_allowed:
                return self._go_ahead(connection, run, call, answer)
            if answer.decision == "pending":
                return answers.deny(
                    f"Nobody decided on this call within {self.wait} seconds, so it was withdrawn from "
                    f"{self._page(run)}. Tell the user, and ask again when someone is there to review it."
                )
            if (status := _status_of(connection, run)) in _ENDED_BY_PERSON:
                return answers.deny_and_stop(f"A person ended {self._page(run)}. A new prompt starts another run.")
            if status not in _ENDED:
                break
            self.conversation.leave(run)
        return answers.deny(answer.message)

    def _decide(self, connection: Connection, run: int, call: Call) -> Answer:
        """Unless an answer comes, the call is withdrawn, so that nobody reviews what will never be made."""
        key, is_decided = self.event["tool_use_id"], False
        try:
            with self.outbox.held(f"{self._call_path(run)}/withdrawal", {}) as withdrawal:
                old_text = call.old_text(connection, run)
                answer: Answer = connection.ask(run, key, call.tool, call.args, old_text=old_text)
                self._catch_up()
                if answer.decision == "pending":
                    print(f"agentui: {call.tool}: {answer.message}", file=sys.stderr, flush=True)
                    answer = connection.wait(run, key)
                if is_decided := answer.decision != "pending":
                    withdrawal.unlink()
                return answer
        except ApiError as refusal:
            if refusal.code != "not_found":
                raise
            return Answer("deny", call.args, str(refusal))
        finally:
            if not is_decided:
                self._catch_up()

    def _go_ahead(self, connection: Connection, run: int, call: Call, answer: Answer) -> JsonObject:
        try:
            return call.allowed(answer, connection, run)
        except (AgentuiError, OSError) as error:
            self.outbox.add(f"{self._call_path(run)}/result", {"error": f"The call was not made. {error}"})
            self._catch_up()
            raise

    def after_call(self) -> None:
        if run := self.conversation.run:
            self.outbox.add(f"{self._call_path(run)}/result", outputs.result_in(self.event))
            self._catch_up()

    def at_end_of_turn(self) -> None:
        self.conversation.note_last_words(outputs.cut_text(self.event.get("last_assistant_message") or ""))
        self._catch_up()

    def at_end(self) -> None:
        if run := self.conversation.run:
            self.outbox.add(f"/runs/{run}/finish", {"result": self.conversation.last_words or None})
            self.conversation.leave(run)
            self._catch_up()
        self.conversation.forget_old_ones()


def _status_of(connection: Connection, run: int) -> str:
    try:
        return str(connection.run(run)["status"])
    except ApiError as refusal:
        if refusal.code != "not_found":
            raise
        return "gone"  # as after a backup was restored
