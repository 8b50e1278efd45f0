"""Installs conda-forge's Rust with the standard library for WebAssembly, where rustup cannot add that.

Usage: install_wasm_rust.py FOLDER
"""

import asyncio
import sys
from pathlib import Path

import rattler

SPECS = ["rust ==1.96.0", "rust-std-wasm32-unknown-unknown ==1.96.0"]


async def install(folder: Path) -> None:
    records = await rattler.solve(["conda-forge"], SPECS, virtual_packages=rattler.VirtualPackage.detect())
    # The others are a C toolchain, which a machine that runs xtask already has.
    of_rust = [record for record in records if record.name.normalized.startswith("rust")]
    await rattler.install(of_rust, folder, show_progress=False)


if __name__ == "__main__":
    asyncio.run(install(Path(sys.argv[1])))
