"""An HTTP server on loopback whose answers a test gives."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit


class Request(NamedTuple):
    method: str
    path: str
    query: dict
    headers: object
    body: bytes


@contextmanager
def serving(answer):
    """`answer(request)` gives a status, headers and a body: JSON, bytes or an iterator of bytes."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            url, body = (
                urlsplit(self.path),
                self.rfile.read(int(self.headers["Content-Length"] or 0)),
            )
            request = Request(
                self.command, url.path, dict(parse_qsl(url.query)), self.headers, body
            )
            server.requests.append(request)
            status, headers, body = answer(request)
            body = json.dumps(body).encode() if isinstance(body, dict | list) else body
            with suppress(ConnectionError):
                self.send_response(status)
                for name, value in headers.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.writelines([body] if isinstance(body, bytes) else body)

        do_POST = do_PATCH = do_GET

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.requests = f"http://127.0.0.1:{server.server_port}", []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
