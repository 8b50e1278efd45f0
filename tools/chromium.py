"""Starts the machine's own Chromium without a window, for the tests of the pages and for their pictures."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Browser, sync_playwright

# Playwright's own flags already turn off Chromium's background networking, updates and sync.
FLAGS = ["--disable-gpu", "--disable-quic"]


@contextmanager
def headless() -> Iterator[Browser]:
    name = os.environ.get("CHROMIUM", "chromium")
    program = shutil.which(name)
    if program is None:
        raise SystemExit(f"error: there is no '{name}' on PATH. Set CHROMIUM to Chromium or Chrome.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=FLAGS)
