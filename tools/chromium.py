"""Starts the machine's own Chromium without a window, to test, time and take pictures of the pages."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Browser, sync_playwright

# Playwright's own flags already turn off Chromium's background networking, updates and sync.
FLAGS = ["--disable-gpu", "--disable-quic"]
# This gives WebGPU on SwiftShader, where there is no GPU.
WEBGPU_FLAGS = ["--enable-unsafe-webgpu", "--disable-quic"]


def find_program() -> str:
    name = os.environ.get("CHROMIUM", "chromium")
    program = shutil.which(name)
    if program is None:
        raise SystemExit(f"error: there is no '{name}' on PATH. Set CHROMIUM to Chromium or Chrome.")
    return program


@contextmanager
def headless(webgpu: bool = False) -> Iterator[Browser]:
    program = find_program()
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=WEBGPU_FLAGS if webgpu else FLAGS)
