"""A transcription server on loopback that keeps what it is sent, and answers as it is told to."""

import email.policy
import json
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Received:
    path: str
    authorization: str | None
    fields: dict[str, bytes]
    port: int  # the client's, which is new with each connection


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        head = f"Content-Type: {self.headers['Content-Type']}\r\n\r\n".encode()
        parts = email.message_from_bytes(head + body, policy=email.policy.HTTP).iter_parts()
        fields = {
            p.get_param("name", header="content-disposition"): p.get_payload(decode=True) for p in parts
        }
        self.server.received.append(
            Received(self.path, self.headers["Authorization"], fields, self.client_address[1])
        )
        with suppress(OSError):  # the client may have given up
            self.server.answer(self)

    def do_GET(self):
        self.do_POST()

    def log_message(self, *_):
        pass


def reply(body, status=200, **headers):
    data = body if isinstance(body, bytes) else json.dumps(body).encode()

    def answer(handler):
        handler.send_response_only(status)
        for name, value in ({"Content-Length": len(data)} | headers).items():
            handler.send_header(name, value)
        handler.end_headers()
        handler.wfile.write(data)

    return answer


def hang(handler):
    handler.server.closing.wait()


def hang_up(handler):
    handler.close_connection = True


def drip(handler):
    reply(b"", **{"Content-Length": 100_000})(handler)
    while not handler.server.closing.wait(0.02):
        handler.wfile.write(b" ")


@contextmanager
def transcription_server(tls=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}/v1"
        server.received, server.answer = [], reply({"text": " From the\nserver. "})
        server.closing = threading.Event()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.closing.set()
            server.shutdown()
