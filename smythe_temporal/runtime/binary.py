"""Finds Temporal's command, or installs it from conda-forge into the user's cache."""

import asyncio
import os
import shutil
import subprocess
import sys
from pathlib import Path

from platformdirs import user_cache_path

from smythe_temporal.runtime.locks import hold, open_lock
from smythe_temporal.spec.errors import BadInput


def temporal_binary() -> str:
    """Returns the path of the `temporal` command, which it installs if need be."""
    if found := shutil.which("temporal"):
        return found
    cache = user_cache_path("smythe-temporal", ensure_exists=True)
    prefix = cache / "temporal-cli"
    with open_lock(cache / "install.lock") as lock:
        hold(lock)
        if not (prefix / "installed").exists():
            _install_in_a_child(prefix)
    return str(prefix / "bin" / "temporal")


def _install_in_a_child(prefix: Path) -> None:
    print(f"Installing Temporal's server from conda-forge, once, in {prefix}", file=sys.stderr)
    shutil.rmtree(prefix, ignore_errors=True)
    command = [sys.executable, "-P", "-m", __name__, str(prefix)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        reason = done.stderr.strip().rpartition("\n")[2]
        raise BadInput(
            f"Temporal's server could not be installed: {reason} Put the `temporal` command on "
            "PATH, or set TEMPORAL_ADDRESS to a cluster."
        )
    (prefix / "installed").touch()


async def _install(prefix: str) -> None:
    from rattler import VirtualPackage, install, solve

    records = await solve(
        ["conda-forge"], ["temporalio-cli >=1.7,<2"], virtual_packages=VirtualPackage.detect()
    )
    await install(records, target_prefix=prefix, show_progress=False)


if __name__ == "__main__":
    asyncio.run(_install(sys.argv[1]))
    os._exit(0)  # py-rattler can crash while the interpreter shuts down
