"""A scripted Messages API on loopback, for the real SDK to talk to."""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "sk-ant-dummy-key-for-tests"


@dataclass
class Say:
    """A streamed reply. Its parts are text, or Events at which the stream waits."""

    parts: list
    stop_reason: str | None = "end_turn"  # None ends the stream early
    usage: dict = field(default_factory=lambda: {"input_tokens": 1000})
    output_tokens: int = 200
    thinking: str | None = None
    tool_uses: list = field(default_factory=list)  # (name, input) pairs; None sends no input at all
    found: list | str | None = None  # a web search's pages, as (url, title, quote or None), or its error code
    error: str | None = None  # the type of an error in mid-stream
    stop_details: dict | None = None


@dataclass
class Fail:
    status: int
    type: str = "api_error"
    message: str = "scripted failure"
    headers: dict = field(default_factory=lambda: {"retry-after": "0"})
    details: dict | None = None


def say(*parts, **options):
    return Say(list(parts), **options)


def use(*tool_uses, **options):
    return Say([], stop_reason="tool_use", tool_uses=list(tool_uses), **options)


def asks(question, *choices):
    """The planner's answer that is a question, to be given to `will` as a plan is."""
    return {"steps": [], "result": 0, "question": question, "choices": list(choices)}


def declines(reason):
    return {"steps": [], "result": 0, "declined": reason}


def as_model_writes(plan):
    steps = [{k: v for k, v in s.items() if k != "args"} | {"args_json": json.dumps(s["args"])} for s in plan["steps"]]
    return json.dumps(plan | {"steps": steps})


class _Listener(ThreadingHTTPServer):
    request_queue_size = 1024  # a level's calls connect at once, and one that is dropped waits a second


class Messages:
    def __init__(self, handler=None):
        self.requests = []
        self.last_sent = None  # the path and headers of the last request
        self._script = []
        self.otherwise = None  # request -> reply, for calls whose order is not fixed
        self.key = KEY  # None takes any
        self.workspace_id = None  # if set, the key works only with this anthropic-workspace-id
        self._server = _Listener(("127.0.0.1", 0), handler or Handler)
        self._server.messages = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self.closing = threading.Event()
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def will(self, *replies):
        """Each is a Say, a Fail, a text, or a plan."""
        for reply in replies:
            reply = as_model_writes(reply) if isinstance(reply, dict) else reply
            self._script.append(say(reply) if isinstance(reply, str) else reply)

    def reset(self):
        self.requests.clear()
        self._script.clear()

    def answer(self, request, headers):
        self.requests.append(request)
        if self.key and headers.get("authorization") != f"Bearer {self.key}":
            return Fail(401, "authentication_error", "invalid key")
        if headers.get("anthropic-workspace-id") != self.workspace_id:
            return Fail(400, "invalid_request_error", "anthropic-workspace-id is required for this key")
        if self.otherwise and not self._script:
            return self.otherwise(request)
        return self._script.pop(0) if self._script else Fail(400, "invalid_request_error", "the script has run out")

    def close(self):
        self.closing.set()
        self._server.shutdown()
        self._server.server_close()


class Handler(BaseHTTPRequestHandler):
    stream_type = "text/event-stream"

    def log_message(self, *args):
        pass

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.messages.last_sent = self.path, self.headers
        reply = self.server.messages.answer(request, self.headers)
        with suppress(ConnectionError):
            if isinstance(reply, Fail):
                self._head(reply.status, {"content-type": "application/json", **reply.headers})
                self.wfile.write(json.dumps(self._error_body(reply)).encode())
            else:
                self._head(200, {"content-type": self.stream_type})
                self._stream(reply, request.get("model", "named in the path"))

    def _error_body(self, reply):
        return {"type": "error", "error": {"type": reply.type, "message": reply.message, "details": reply.details}}

    def do_GET(self):
        is_known = self.headers.get("authorization") == f"Bearer {KEY}"
        self._head(200 if is_known else 401, {"content-type": "application/json"})
        model = {"type": "model", "id": self.path.rpartition("/")[2]}
        self.wfile.write(json.dumps(model if is_known else {"error": {"message": "invalid key"}}).encode())

    def _head(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def _event(self, type, **data):
        self.wfile.write(f"event: {type}\ndata: {json.dumps({'type': type, **data})}\n\n".encode())

    def _search(self, index, found):
        pages = [] if isinstance(found, str) else found
        content = [{"type": "web_search_result", "url": u, "title": t, "encrypted_content": "x"} for u, t, _ in pages]
        error = {"type": "web_search_tool_result_error", "error_code": found}
        cited = [
            {"type": "web_search_result_location", "url": url, "title": title, "cited_text": q, "encrypted_index": "x"}
            for url, title, q in pages
            if q
        ]
        blocks = [
            {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}},
            {
                "type": "web_search_tool_result",
                "tool_use_id": "srvtoolu_1",
                "content": content if pages is found else error,
            },
            {"type": "text", "text": ""},
        ]
        for number, block in enumerate(blocks, index):
            self._event("content_block_start", index=number, content_block=block)
            for citation in cited if block["type"] == "text" else ():
                self._event(
                    "content_block_delta", index=number, delta={"type": "citations_delta", "citation": citation}
                )
            self._event("content_block_stop", index=number)
        return index + len(blocks)

    def _stream(self, reply, model):
        message = {"id": "msg_1", "type": "message", "role": "assistant", "model": model, "content": []}
        self._event(
            "message_start", message=message | {"stop_reason": None, "usage": reply.usage | {"output_tokens": 1}}
        )
        index = 0
        if reply.thinking:
            self._event(
                "content_block_start", index=0, content_block={"type": "thinking", "thinking": "", "signature": ""}
            )
            self._event("content_block_delta", index=0, delta={"type": "thinking_delta", "thinking": reply.thinking})
            self._event("content_block_stop", index=0)
            index = 1
        if reply.found is not None:
            index = self._search(index, reply.found)
        if reply.parts:
            self._event("content_block_start", index=index, content_block={"type": "text", "text": ""})
            for part in reply.parts:
                if isinstance(part, str):
                    self._event("content_block_delta", index=index, delta={"type": "text_delta", "text": part})
                while not isinstance(part, str) and not part.wait(0.05):
                    if self.server.messages.closing.is_set():
                        return
            self._event("content_block_stop", index=index)
        for index, (name, given) in enumerate(reply.tool_uses, bool(reply.thinking) + bool(reply.parts)):
            block = {"type": "tool_use", "id": f"toolu_{index}", "name": name} | (
                {} if given is None else {"input": {}}
            )
            self._event("content_block_start", index=index, content_block=block)
            if given is not None:
                delta = {"type": "input_json_delta", "partial_json": json.dumps(given)}
                self._event("content_block_delta", index=index, delta=delta)
            self._event("content_block_stop", index=index)
        if reply.error:
            self._event("error", error={"type": reply.error, "message": "scripted failure"})
        elif reply.stop_reason:
            delta = {"stop_reason": reply.stop_reason, "stop_sequence": None, "stop_details": reply.stop_details}
            self._event("message_delta", delta=delta, usage={"output_tokens": reply.output_tokens})
            self._event("message_stop")
