import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


class Provider(ThreadingHTTPServer):
    """An OpenAI-compatible chat API on loopback. A question that names a fault gets that fault."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests = []
        self.may_finish = threading.Event()

    def heard(self):
        """The texts in the latest request."""
        return [message["content"] for message in self.requests[-1]["messages"]]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.server.requests.append({**request, "path": self.path, "headers": headers})
        question = request["messages"][-1]["content"]
        if question.startswith("HTTP "):
            self._begin(int(question[5:]), "application/json")
            error = {"error": {"message": f"Refused {headers['authorization']}"}}
            self.wfile.write(json.dumps(error).encode())
        elif request["model"] == "thinker" and "thinking" in request:
            self._begin(400, "application/json")
            self.wfile.write(b'{"error": {"message": "invalid thinking: only type=enabled"}}')
        elif question != "hang up":
            self._begin(200, "text/event-stream")
            self._answer(question)

    def _answer(self, question):
        self._event({"role": "assistant", "content": "re: "})
        if question.startswith("slowly"):
            self.server.may_finish.wait(60)
        if question == "halves":
            for half in ("\ud83d", "\ude00", "\ud83d"):
                self._event({"content": half})
        if question == "garble":
            self.wfile.write(b"data: {oops\n\n")
        if question not in ("break off", "garble", "slowly, to be stopped"):
            self._event({"content": question})
            self._event({}, "stop")
            self.wfile.write(b"data: [DONE]\n\n")

    def _begin(self, status, content_type):
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.end_headers()

    def _event(self, delta, finish_reason=None):
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        chunk = {"id": "1", "object": "chat.completion.chunk", "choices": [choice]}
        self.wfile.write(f"data: {json.dumps(chunk)}\n\n".encode())

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def provider(monkeypatch):
    """Its address is always a real variable, which no env file can override."""
    for name in list(os.environ):
        is_ours = name.startswith(("MOONSHOT_", "MEMCLI_", "LANGSMITH_", "LANGCHAIN_"))
        if is_ours or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    with Provider() as provider:
        monkeypatch.setenv("MOONSHOT_BASE_URL", provider.url)
        monkeypatch.setenv("MOONSHOT_API_KEY", "sk-test-key")
        threading.Thread(target=provider.serve_forever, args=(0.01,), daemon=True).start()
        yield provider
        provider.may_finish.set()
        provider.shutdown()
