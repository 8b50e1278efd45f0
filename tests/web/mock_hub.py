"""A Hub on loopback, with the real one's paths, error headers, CORS and redirect to a content server."""

import json
import re
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from urllib.parse import quote, unquote

COMMIT = "0123456789abcdef0123456789abcdef01234567"
REVISIONS = {"main", "refs/pr/3", COMMIT}
INFO = re.compile(r"/api/models/([^/]+/[^/]+)/revision/([^/?]+)\?blobs=true")
RESOLVE = re.compile(r"/([^/]+/[^/]+)/resolve/([^/]+)/(.+)")
CONTENT = re.compile(r"/content/([^/]+/[^/]+)/(.+)")
# A file with these contents is never finished.
ENDLESS = b"endless"
ENDLESS_BYTES = 10**9


class MockHub:
    """`repositories` has each one's files by their paths. One whose name is `gated` or `busy` is so."""

    def __init__(self, repositories):
        self.repositories = repositories
        self.requests = []
        self.download_was_dropped = threading.Event()

    def handler(self):
        return type("Handler", (HubRequest,), {"hub": self})


class HubRequest(BaseHTTPRequestHandler):
    hub: MockHub

    def do_GET(self):
        self.hub.requests.append(self.path)
        with suppress(ConnectionError):
            if match := INFO.fullmatch(self.path):
                self.describe(*map(unquote, match.groups()))
            elif match := CONTENT.fullmatch(self.path):
                self.send_content(*map(unquote, match.groups()))
            else:
                self.resolve(*map(unquote, RESOLVE.fullmatch(self.path).groups()))

    def describe(self, repository, revision):
        if repository.endswith("/busy"):
            self.answer(429)
        elif repository not in self.hub.repositories:
            self.answer(401, {"X-Error-Message": "Invalid username or password."})
        elif revision not in REVISIONS:
            self.answer(404, {"X-Error-Code": "RevisionNotFound"})
        else:
            files = self.hub.repositories[repository]
            siblings = [{"rfilename": path, "size": len(contents)} for path, contents in files.items()]
            self.answer(200, body=json.dumps({"sha": COMMIT, "siblings": siblings}).encode())

    def resolve(self, repository, revision, path):
        # Anybody may list a gated repository. Only its files are refused.
        if repository.endswith("/gated"):
            self.answer(401, {"X-Error-Code": "GatedRepo"})
        elif revision in REVISIONS and path in self.hub.repositories[repository]:
            other_origin = f"http://localhost:{self.server.server_port}"
            self.answer(302, {"Location": f"{other_origin}/content/{repository}/{quote(path)}"})
        else:
            self.answer(404, {"X-Error-Code": "EntryNotFound"})

    def send_content(self, repository, path):
        contents = self.hub.repositories[repository][path]
        if contents != ENDLESS:
            self.answer(200, body=contents)
            return
        self.answer(200, {"Content-Length": ENDLESS_BYTES}, bytes(2_000_000))
        # The browser sends nothing more, so this returns when it closes the connection.
        with suppress(ConnectionError):
            self.rfile.read(1)
        self.hub.download_was_dropped.set()

    def answer(self, status, headers=None, body=b""):
        self.send_response(status)
        usual = {
            "Access-Control-Allow-Origin": self.headers["Origin"],
            "Access-Control-Expose-Headers": "X-Error-Code,X-Error-Message",
            "Content-Length": len(body),
        }
        for name, value in (usual | (headers or {})).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format, *arguments):
        pass
