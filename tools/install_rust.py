"""Installs conda-forge's Rust with the standard library for another target, where rustup cannot add that.

Usage: install_rust.py TARGET FOLDER
"""

import asyncio
import sys
from pathlib import Path

import rattler

VERSION = "1.96.0"


async def install(target: str, folder: Path) -> None:
    specs = [f"rust =={VERSION}", f"rust-std-{target} =={VERSION}"]
    records = await rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())
    # The others are a C toolchain, which a machine that runs xtask already has.
    of_rust = [record for record in records if record.name.normalized.startswith("rust")]
    await rattler.install(of_rust, folder, show_progress=False)


if __name__ == "__main__":
    asyncio.run(install(sys.argv[1], Path(sys.argv[2])))
