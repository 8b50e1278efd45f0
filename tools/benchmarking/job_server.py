"""Runs a script of `browser_jobs/` in a new headless Chromium, and gives what it returns.

The page talks to a server on loopback, so that a machine that only times the GPU needs no Playwright.
"""

import json
import os
import queue
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from mimetypes import guess_type
from pathlib import Path
from typing import Any

import chromium
from benchmarking.machine import SHADER_CACHE_VARIABLES

SCRIPTS = Path(__file__).with_name("browser_jobs")
QUIET_FLAGS = [
    "--headless",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-dev-shm-usage",
]
# Without a display, Chromium on Linux uses the GPU only when told to. None of these adds a feature to WebGPU.
GPU_FLAGS = [
    "--enable-gpu",
    "--ignore-gpu-blocklist",
    "--enable-features=Vulkan",
    "--use-angle=vulkan",
    "--disable-vulkan-surface",
]


class JobError(Exception):
    """The script threw an error, or did not end."""


@dataclass
class Job:
    """`script` exports `main`, which is called with `arguments`. It can fetch `files`, and post `uploads`."""

    script: str
    arguments: dict[str, Any]
    files: dict[str, Path | bytes]
    flags: list[str] = field(default_factory=list)
    uploads: dict[str, bytes] = field(default_factory=dict)

    def run(self, timeout_seconds: float = 300) -> dict[str, Any]:
        call = json.dumps({"script": self.script, "arguments": self.arguments}).encode()
        files = files_in(SCRIPTS, "") | self.files | {"call.json": call}
        with JobServer(files, self.uploads) as server:
            threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
            try:
                outcome = self._wait_for_outcome(server, timeout_seconds)
            finally:
                server.shutdown()
        if "error" in outcome:
            raise JobError(outcome["error"])
        return dict(outcome["result"])

    def _wait_for_outcome(self, server: "JobServer", timeout_seconds: float) -> dict[str, Any]:
        with started_chromium(f"http://127.0.0.1:{server.server_port}/job.html", self.flags) as browser:

            def report_exit() -> None:
                server.outcomes.put({"error": f"Chromium exited with status {browser.wait()}"})

            threading.Thread(target=report_exit, daemon=True).start()
            try:
                return server.outcomes.get(timeout=timeout_seconds)
            except queue.Empty:
                return {"error": f"{self.script} did not end within {timeout_seconds} s"}


def files_in(folder: Path, prefix: str) -> dict[str, Path | bytes]:
    return {
        prefix + file.relative_to(folder).as_posix(): file for file in folder.rglob("*") if file.is_file()
    }


@contextmanager
def started_chromium(url: str, flags: list[str]) -> Iterator[subprocess.Popen[bytes]]:
    """The browser's and the driver's caches start empty."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        command = [chromium.find_program(), *QUIET_FLAGS, *flags, f"--user-data-dir={scratch}"]
        if sys.platform == "linux":
            command += GPU_FLAGS
        if os.geteuid() == 0:
            command.append("--no-sandbox")
        environment = os.environ | dict.fromkeys(SHADER_CACHE_VARIABLES, scratch)
        browser = subprocess.Popen(
            [*command, url], env=environment, stderr=subprocess.DEVNULL, start_new_session=True
        )
        try:
            yield browser
        finally:
            with suppress(ProcessLookupError):
                os.killpg(browser.pid, signal.SIGKILL)


class JobServer(ThreadingHTTPServer):
    # A page asks for all of its modules at once.
    request_queue_size = 64

    def __init__(self, files: dict[str, Path | bytes], uploads: dict[str, bytes]) -> None:
        super().__init__(("127.0.0.1", 0), JobRequest)
        self.files = files
        self.uploads = uploads
        self.outcomes: queue.Queue[dict[str, Any]] = queue.Queue()


class JobRequest(BaseHTTPRequestHandler):
    server: JobServer

    def do_GET(self) -> None:
        source = self.server.files.get(self.path.removeprefix("/"))
        if source is None:
            self.send_error(HTTPStatus.NOT_FOUND)
            return
        body = source.read_bytes() if isinstance(source, Path) else source
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", guess_type(self.path)[0] or "application/octet-stream")
        self.send_header("Content-Length", str(len(body)))
        # The clock of a page that is isolated has steps of 5 µs, and not of 100.
        self.send_header("Cross-Origin-Opener-Policy", "same-origin")
        self.send_header("Cross-Origin-Embedder-Policy", "require-corp")
        self.end_headers()
        self.wfile.write(body)

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path != "/outcome":
            self.server.uploads[self.path.removeprefix("/")] = body
        self.send_response(HTTPStatus.NO_CONTENT)
        self.end_headers()
        if self.path == "/outcome":
            self.server.outcomes.put(json.loads(body))

    def log_message(self, format: str, *arguments: object) -> None:
        """Requests are not logged, since the tables go to the same terminal."""
