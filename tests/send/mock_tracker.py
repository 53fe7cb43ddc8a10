"""A tracker on the loopback, which checks requests as Sentry's and OTLP's docs describe them."""

import json
import ssl
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "5ec4e75ec4e7aa11bb22cc33dd44ee55"


@dataclass
class Answer:
    status: int = 200  # 0 closes the connection instead
    body: str = "{}"
    headers: dict = field(default_factory=dict)
    after: threading.Event = None


@dataclass
class Request:
    path: str
    headers: dict
    body: bytes
    time: float

    @property
    def event(self):
        """Of a Sentry envelope."""
        assert self.headers["Content-Type"] == "application/x-sentry-envelope"
        envelope, item, payload = self.body.split(b"\n", 2)
        assert json.loads(item)["type"] == "event"
        event = json.loads(payload[:json.loads(item)["length"]])
        assert event["event_id"] == json.loads(envelope)["event_id"]
        return event

    @property
    def record(self):
        """Of an OTLP export."""
        assert self.headers.get_all("Content-Type") == ["application/json"]
        [record] = json.loads(self.body)["resourceLogs"][0]["scopeLogs"][0]["logRecords"]
        return record


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.path, self.headers, body, time.time())
        answer = self.server.answers.pop(0) if self.server.answers else self.server.usual(request)
        self.server.requests.append(request)
        if answer.after:
            answer.after.wait()
        if not answer.status:
            self.close_connection = True
            return
        content = answer.body.encode(errors="surrogateescape")
        headers = {"Content-Type": "application/json", "Content-Length": len(content),
                   **answer.headers}
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        self.wfile.write(f"HTTP/1.1 {answer.status} Whatever\r\n{lines}\r\n".encode() + content)

    do_GET = do_POST


class MockTracker(ThreadingHTTPServer):
    """It gives the `answers` in turn, and then what `usual` makes of each request."""

    def __init__(self, certificate=None, clients=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.requests, self.answers = [], []
        self.usual = lambda request: Answer()
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            if clients:
                context.verify_mode = ssl.CERT_REQUIRED
                context.load_verify_locations(clients)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if certificate else 'http'}://127.0.0.1:{self.server_port}"
        self.dsn = self.url.replace("//", f"//{KEY}@") + "/42"
        self.sentry, self.otlp = f"--sentry={self.dsn}", f"--otlp={self.url}"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """Senders are killed in the middle of requests."""

    @property
    def event_ids(self):
        return [request.event["event_id"] for request in self.requests]
