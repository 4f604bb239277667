"""The real Claude Code, with a scripted model."""

import json
import os
import socket
import subprocess
import sys
import threading
from itertools import count

from tests.support.helpers import ROOT
from tests.support.messages import KEY, Handler, Messages, say, use

_numbers = count(1)


class _WithOwnIds(Handler):
    """Claude Code joins messages and calls that have the same id."""

    def _event(self, type, **data):
        for part in (data.get("message"), data.get("content_block")):
            if part and "id" in part:
                part["id"] += f"_{next(_numbers)}"
        super()._event(type, **data)


class ClaudeCode:
    def __init__(self, home, folder):
        assert [name for _, name in socket.if_nameindex()] == ["lo"], "Run this through `make claude-code`."
        self.folder, self.model = folder, Messages(_WithOwnIds)
        self.model.key, self.model.otherwise = None, self._reply
        self.environ = {
            "PATH": "/usr/bin:/bin",
            "HOME": str(home),
            "CLAUDE_CONFIG_DIR": str(home / ".claude"),
            "ANTHROPIC_API_KEY": KEY,
            "ANTHROPIC_BASE_URL": self.model.url,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "ENABLE_TOOL_SEARCH": "false",
        }
        self.program, self.process, self.said, self.script = os.environ["CLAUDE_PROGRAM"], None, [], []

    def install(self, url, token, *flags):
        command = [sys.executable, ROOT / "manage.py", "hook", "--install", "--url", url, *flags]
        subprocess.run(command, env=self.environ | {"AGENTUI_TOKEN": token}, cwd=self.folder, check=True)

    def _reply(self, request):
        """Each turn of the script is a call, a list of calls, a text, or a function that gives one."""
        if not (request.get("tools") and self.script):
            return say("All done.")
        turn = self.script.pop(0)
        turn = turn() if callable(turn) else turn
        return say(turn) if isinstance(turn, str) else use(*turn) if isinstance(turn, list) else use(turn)

    def start(self, prompt, script, *flags):
        """Its own prompts for permission are all answered with yes, so only the hook stands in a call's way."""
        self.script, self.said = list(script), []
        streams = ["--input-format", "stream-json", "--output-format", "stream-json", "--verbose"]
        command = [self.program, "-p", *streams, "--permission-prompt-tool", "stdio", *flags]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self.process = subprocess.Popen(command, env=self.environ, cwd=self.folder, **pipes)
        self.send({"type": "user", "message": {"role": "user", "content": prompt}})
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def send(self, message):
        print(json.dumps(message), file=self.process.stdin, flush=True)

    def _read(self):
        with self.process.stdout, self.process.stdin:
            for message in map(json.loads, self.process.stdout):
                self.said.append(message)
                if message["type"] == "control_request":
                    yes = {"behavior": "allow", "updatedInput": message["request"]["input"]}
                    answer = {"subtype": "success", "request_id": message["request_id"], "response": yes}
                    self.send({"type": "control_response", "response": answer})
                elif message["type"] == "result":
                    self.process.stdin.close()

    def until_done(self):
        self.process.wait(90)
        self._reader.join()

    def run(self, prompt, script, *flags):
        self.start(prompt, script, *flags)
        self.until_done()

    @property
    def session(self):
        return self.said[-1]["session_id"]

    @property
    def seen_by_model(self):
        return json.dumps([request for request in self.model.requests if request.get("tools")][-1]["messages"])

    @property
    def results(self):
        """What each call gave the model, as text."""
        messages = json.loads(self.seen_by_model)
        blocks = [block for each in messages if isinstance(each["content"], list) for block in each["content"]]
        return [str(block["content"]) for block in blocks if block["type"] == "tool_result"]

    def close(self):
        if self.process and self.process.poll() is None:
            self.process.kill()
            self.until_done()
        self.model.close()
