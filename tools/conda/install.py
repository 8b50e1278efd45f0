"""Installs packages from conda-forge, without those that they depend on.

Usage: install.py FOLDER SPEC...
"""

import asyncio
import os
import sys
from pathlib import Path

import rattler


async def install(folder: Path, specs: list[str]) -> None:
    records = await rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())
    names = {spec.split()[0] for spec in specs}
    named = [record for record in records if record.name.normalized in names]
    await rattler.install(named, folder, show_progress=False)


if __name__ == "__main__":
    asyncio.run(install(Path(sys.argv[1]), sys.argv[2:]))
    # Rattler's threads cannot be joined, and one that calls into Python while it shuts down crashes the
    # process: https://github.com/PyO3/pyo3-async-runtimes/issues/40. So leave without shutting Python down.
    os._exit(0)
