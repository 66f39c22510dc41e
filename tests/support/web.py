"""A loopback HTTP server that answers with whatever a test's function returns."""

import contextlib
import json
import threading
import uuid
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


@dataclass
class Request:
    method: str
    path: str
    query: dict
    headers: dict
    body: bytes


def _tool_call(call):
    arguments = call["arguments"]
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    function = {"name": call["tool"], "arguments": text}
    return {"id": uuid.uuid4().hex, "type": "function", "function": function}


def chat_completion(reply, finish_reason=None):
    """Text, JSON, or tool calls: ``{"tool": NAME, "arguments": {...}}`` or a list of those."""
    items = reply if isinstance(reply, list) else [reply]
    if items and all(isinstance(i, dict) and i.keys() == {"tool", "arguments"} for i in items):
        message = {"role": "assistant", "content": None, "tool_calls": [*map(_tool_call, items)]}
        finish_reason = finish_reason or "tool_calls"
    else:
        text = reply if isinstance(reply, str) else json.dumps(reply)
        message = {"role": "assistant", "content": text}
        finish_reason = finish_reason or "stop"
    return {
        "id": "1",
        "object": "chat.completion",
        "created": 1,
        "model": "m",
        "choices": [{"index": 0, "message": message, "finish_reason": finish_reason}],
        "usage": {"prompt_tokens": 7, "completion_tokens": 3, "total_tokens": 10},
    }


@contextlib.contextmanager
def serve(answer):
    """``answer(request)`` returns a body, or (status, body), or (status, body, headers).

    Yields the address and the list of requests so far.
    """
    seen = []

    class Handler(BaseHTTPRequestHandler):
        def respond(self):
            url, sent = (
                urlsplit(self.path),
                self.rfile.read(int(self.headers.get("Content-Length", 0))),
            )
            lowered = {name.lower(): value for name, value in self.headers.items()}
            seen.append(Request(self.command, url.path, dict(parse_qsl(url.query)), lowered, sent))
            reply = answer(seen[-1])
            status, body, *more = reply if isinstance(reply, tuple) else (200, reply)
            kind = "text/html" if isinstance(body, str) else "application/octet-stream"
            if not isinstance(body, str | bytes):
                kind, body = "application/json", json.dumps(body)
            body = body.encode() if isinstance(body, str) else body
            with contextlib.suppress(ConnectionError):
                self.send_response(status)
                for name, value in {
                    "Content-Type": kind,
                    "Content-Length": len(body),
                    **(more[0] if more else {}),
                }.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(b"" if self.command == "HEAD" else body)

        do_GET = do_POST = do_HEAD = respond

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", seen
        finally:
            server.shutdown()
