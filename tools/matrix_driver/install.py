"""Installs a software Vulkan driver that has cooperative matrices. Debian's is too old for them.

Usage: install.py FOLDER
"""

import asyncio
import sys
from pathlib import Path

import rattler

PACKAGES = Path(__file__).with_name("packages.txt")


async def install(folder: Path) -> None:
    specs = [line for line in PACKAGES.read_text().splitlines() if not line.startswith("#")]
    records = await rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, folder, show_progress=False)


if __name__ == "__main__":
    asyncio.run(install(Path(sys.argv[1])))
