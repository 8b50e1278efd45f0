"""Starts the machine's own Chromium without a window, to test, time and take pictures of the pages."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from playwright.sync_api import Browser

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
def headless(webgpu: bool = False) -> Iterator["Browser"]:
    # A machine that only times the GPU finds its Chromium here, and may lack Playwright.
    from playwright.sync_api import sync_playwright

    program = find_program()
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=WEBGPU_FLAGS if webgpu else FLAGS)
