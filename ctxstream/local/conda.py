"""`python conda.py PREFIX SPEC...` installs packages from conda-forge. A process of its own can be interrupted."""

import asyncio
import sys
import tempfile
from pathlib import Path

import rattler


async def install(prefix: Path, specs: list[str]) -> None:
    records = await rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())
    # Files are hard links into the package cache, and a shared cache may have been unpacked under a private umask.
    with tempfile.TemporaryDirectory(dir=prefix) as packages:
        await rattler.install(records, prefix, cache_dir=Path(packages), show_progress=False)


if __name__ == "__main__":
    asyncio.run(install(Path(sys.argv[1]), sys.argv[2:]))
