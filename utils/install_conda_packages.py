"""Install conda-forge packages into a directory, without conda.

usage: install_conda_packages.py PREFIX SPEC...

utils/setup.sh runs this with the machine's own Python, so it must stay valid in Python 3.10.
"""

import asyncio
import os
import sys

from rattler import VirtualPackage, install, solve


async def install_packages(prefix: str, specs: list[str]) -> None:
    """Install the conda match specifications `specs` and their dependencies into `prefix`."""
    records = await solve(["conda-forge"], specs, virtual_packages=VirtualPackage.detect())
    await install(records, prefix, show_progress=False)


if __name__ == "__main__":
    try:
        asyncio.run(install_packages(sys.argv[1], sys.argv[2:]))
    except Exception as error:  # rattler's errors share no narrower base class
        sys.exit(f"Cannot install {sys.argv[2:]} from conda-forge: {error}")
    os._exit(0)  # rattler's threads can crash an interpreter that is shutting down
