"""Serves folders on loopback. As a script, it serves one and opens it: serve.py FOLDER."""

import sys
import threading
import webbrowser
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

PORT = 8017


def handler_for(folders: Mapping[str, Path]) -> type[SimpleHTTPRequestHandler]:
    """`folders` has a folder for each first part of a path, and under "" one for all other paths."""

    class Handler(SimpleHTTPRequestHandler):
        def translate_path(self, path: str) -> str:
            first, _, rest = path.removeprefix("/").partition("/")
            if first not in folders:
                first, rest = "", path
            self.directory = str(folders[first])
            return super().translate_path(rest)

        def end_headers(self) -> None:
            self.send_header("Cache-Control", "no-cache")
            super().end_headers()

        def handle(self) -> None:
            # A page drops the connection if it finds the file in its cache.
            with suppress(ConnectionError):
                super().handle()

        def log_message(self, format: str, *args: object) -> None:
            pass

    return Handler


@contextmanager
def serving(handler: type[SimpleHTTPRequestHandler], port: int = 0) -> Iterator[str]:
    """Gives the server's address, without a slash at its end."""
    with ThreadingHTTPServer(("127.0.0.1", port), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def main() -> None:
    # The port is always the same, since the browser keeps its cache of models by origin.
    try:
        with serving(handler_for({"": Path(sys.argv[1])}), PORT) as address, suppress(KeyboardInterrupt):
            print(f"The page is at {address}/. Ctrl-C stops the server.", flush=True)
            webbrowser.open(address)
            threading.Event().wait()
    except OSError as error:
        raise SystemExit(f"error: cannot serve on port {PORT}: {error.strerror}") from error


if __name__ == "__main__":
    main()
