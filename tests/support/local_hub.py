"""A stand-in for the Hugging Face hub on loopback, which the real client can download from."""

import hashlib
import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

# Put at the start of a script, it ends the process at the first use of the network from Python.
NO_NETWORK = """
import os, sys
sys.addaudithook(lambda event, _: event in ("socket.connect", "socket.getaddrinfo") and os._exit(99))
"""


class Hub(ThreadingHTTPServer):
    """Serves the files of `folder` as those of every repository."""

    def __init__(self, folder: Path) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.folder, self.url = folder, f"http://127.0.0.1:{self.server_port}"
        self.downloads: list[str] = []
        self.offsets: list[int] = []  # from which byte each download of the weights began
        self.corrupt = False  # flip the last byte of the weights
        self.stall = False  # stop half-way through the weights, until `resume` is set
        self.stalled, self.resume = threading.Event(), threading.Event()


class Handler(BaseHTTPRequestHandler):
    server: Hub

    def do_HEAD(self) -> bytes:
        path = self.server.folder / self.path.rsplit("/", 1)[-1]
        if not path.is_file():
            self.send_error(404)
            return b""
        content = path.read_bytes()
        offset = int(self.headers.get("Range", "bytes=0-").removeprefix("bytes=").partition("-")[0])
        self.send_response(206 if offset else 200)
        self.send_header("Content-Length", str(len(content) - offset))
        if offset:
            self.send_header("Content-Range", f"bytes {offset}-{len(content) - 1}/{len(content)}")
        if self.command == "GET" and path.suffix == ".safetensors":
            self.server.offsets.append(offset)
        self.send_header("ETag", f'"{hashlib.sha256(content).hexdigest()}"')
        self.send_header("X-Repo-Commit", "1" * 40)
        self.end_headers()
        return content[offset:]

    def do_GET(self) -> None:
        hub, content = self.server, self.do_HEAD()
        hub.downloads.append(self.path)
        weights = self.path.endswith(".safetensors")
        if weights and hub.stall:
            self.wfile.write(content[: len(content) // 2])
            hub.stalled.set()
            hub.resume.wait()
        else:
            self.wfile.write(content[:-1] + bytes([content[-1] ^ 1]) if weights and hub.corrupt else content)

    def log_message(self, *_: object) -> None:
        pass


@contextmanager
def local_hub(folder: Path) -> Iterator[Hub]:
    with Hub(folder) as hub:
        threading.Thread(target=hub.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield hub
        finally:
            hub.resume.set()
            hub.shutdown()


def start_python(home: Path, url: str, *arguments: str) -> subprocess.Popen[str]:
    """Python with empty caches under `home`, and the hub at `url`."""
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("HF_", "HUGGING")) and not name.lower().endswith("_proxy")
    } | {"XDG_CACHE_HOME": str(home / "cache"), "HF_HOME": str(home / "hf"), "HF_ENDPOINT": url}
    return subprocess.Popen(
        [sys.executable, *arguments],
        cwd=Path(__file__).parents[2],
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def run_python(home: Path, url: str, *arguments: str) -> subprocess.CompletedProcess[str]:
    process = start_python(home, url, *arguments)
    stdout, stderr = process.communicate()
    return subprocess.CompletedProcess(arguments, process.returncode, stdout, stderr)
