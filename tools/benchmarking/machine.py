"""Names the machine that a table was measured on."""

import datetime
import os
import platform
import re
from pathlib import Path

STARTED = datetime.datetime.now(datetime.UTC)
# Where NVIDIA's driver, Mesa and everything else keep compiled shaders.
SHADER_CACHE_VARIABLES = ["__GL_SHADER_DISK_CACHE_PATH", "MESA_SHADER_CACHE_DIR", "XDG_CACHE_HOME"]


def caption(device: str) -> str:
    """The time tells one run from another, as two machines with the same parts can differ in speed."""
    return f"*{device}; {processor()}, {os.cpu_count()} threads; {STARTED:%Y-%m-%d %H:%M} UTC.*"


def default_adapter(devices: str) -> str:
    """The name and the driver in the first row that `kernscope devices` printed."""
    header, first_row = devices.splitlines()[:2]
    cells = dict(zip(split_columns(header), split_columns(first_row), strict=False))
    if cells["name"] == "cpu":
        return "No GPU"
    return f"{cells['name']}, {cells['driver']}"


def split_columns(line: str) -> list[str]:
    return re.split(r" {2,}", line.strip())


def processor() -> str:
    # On Linux, `platform` knows only the architecture.
    cpuinfo = Path("/proc/cpuinfo")
    if cpuinfo.exists() and (found := re.search(r"model name\s*: (.+)", cpuinfo.read_text())):
        return found[1]
    return platform.processor() or platform.machine()
