"""Loopback servers that alerts are sent to."""

import json
import socketserver
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        body = self.rfile.read(int(self.headers["content-length"]))
        server.requests.append((self.path, dict(self.headers), body))
        server.answering.wait(60)
        if (status := server.status) == 200:
            server.accepted.append(json.loads(body))
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.send_header("Content-Length", "2")
        self.end_headers()
        self.wfile.write(b"ok")

    def log_message(self, *_):
        pass


class Receiver(ThreadingHTTPServer):
    """Answers `status`, and hangs while `answering` is clear."""

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/hook"
        self.requests, self.accepted, self.status = [], [], 200
        self.answering = threading.Event()
        self.answering.set()

    def handle_error(self, *_):
        pass  # the notifier gave up, or was killed


class _Smtp(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"220 test\r\n")
        for line in self.rfile:
            if self.server.refusing:
                hello = line.upper().startswith(b"EHLO")
                self.wfile.write(b"250-test\r\n250 AUTH PLAIN\r\n" if hello else b"535 not " + line)
                continue
            if line.upper().startswith(b"DATA"):
                self.wfile.write(b"354 go on\r\n")
                self.server.mails.append(b"".join(iter(self.rfile.readline, b".\r\n")))
            self.wfile.write(b"221 bye\r\n" if line.upper().startswith(b"QUIT") else b"250 ok\r\n")


class MailServer(socketserver.ThreadingTCPServer):
    """One that is `refusing` quotes the sign-in that it refuses."""

    daemon_threads = True

    def __init__(self, refusing=False):
        super().__init__(("127.0.0.1", 0), _Smtp)
        self.mails, self.refusing = [], refusing


@contextmanager
def serving(server):
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    try:
        yield server
    finally:
        server.shutdown()
        server.server_close()
