"""Object stores and services of credentials, all on loopback."""

import json
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

# A status, headers and a body.
Answer = tuple[int, Mapping[str, str], bytes | str]


@contextmanager
def started(*command: str, env: Mapping[str, str] | None = None) -> Iterator[str]:
    """Runs a server whose command has PORT in it, and gives its URL."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    words = [word.replace("PORT", str(port)) for word in command]
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, env=env) as process:
        try:
            while True:
                assert process.poll() is None, f"{words} ended"
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.05)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()


@contextmanager
def mock(judge: Callable[[BaseHTTPRequestHandler], Answer | None], upstream: str = "") -> Iterator[str]:
    """A server that gives the answer of `judge`, or else that of `upstream` to the request without its credentials."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, headers, body = judge(self) or self.passed_on()
            body = body.encode() if isinstance(body, str) else body
            self.send_response(status)
            for name, value in {**headers, "Content-Length": str(len(body))}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        do_PUT = do_POST = do_GET

        def passed_on(self) -> Answer:
            connection = HTTPConnection(upstream.removeprefix("http://"))
            connection.request(
                "GET", self.path, headers={"Range": self.headers["Range"]} if "Range" in self.headers else {}
            )
            answer = connection.getresponse()
            kept = {
                name: value for name in ("ETag", "Content-Range", "Last-Modified") if (value := answer.getheader(name))
            }
            return answer.status, kept, answer.read()

        def log_message(self, *_: object) -> None:
            pass

    ThreadingHTTPServer.request_queue_size = 128
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def issued(key: str, secret: str, seconds: float = 3600) -> str:
    """Credentials as a metadata service, a container's agent or a program gives them."""
    end = (datetime.now(UTC) + timedelta(seconds=seconds)).isoformat()
    return json.dumps({"AccessKeyId": key, "SecretAccessKey": secret, "Token": "dummy-token", "Expiration": end})
