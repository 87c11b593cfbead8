"""Installs programs from conda-forge into the user's cache, each once."""

import asyncio
import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path

from platformdirs import user_cache_path

from smythe_temporal.spec.errors import SmytheError


class NotInstalled(SmytheError):
    """A program could not be installed. The message is the installer's reason."""


def program(command: str, package: str, folder: str, title: str) -> str:
    """Returns a command from PATH, or else from a package that it installs in the cache."""
    if found := shutil.which(command):
        return found
    return str(install(package, user_cache_path("smythe-temporal") / folder, title) / command)


def install(package: str, prefix: Path, title: str) -> Path:
    """Returns the folder of a package's commands. The first process to ask installs it."""
    if not (prefix / "installed").exists():
        try:
            prefix.parent.mkdir(parents=True, exist_ok=True)
            with prefix.with_name(f"{prefix.name}.lock").open("a") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                if not (prefix / "installed").exists():
                    _install_in_a_child(package, prefix, title)
        except OSError as error:
            raise NotInstalled(f"{prefix} cannot be written ({error.strerror}).") from error
    return prefix / "bin"


def _install_in_a_child(package: str, prefix: Path, title: str) -> None:
    print(f"Installing {title} from conda-forge, once, in {prefix}", file=sys.stderr)
    shutil.rmtree(prefix, ignore_errors=True)
    command = [sys.executable, "-P", "-m", __name__, package, str(prefix)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise NotInstalled(done.stderr.strip().rpartition("\n")[2])
    (prefix / "installed").touch()


async def _install(package: str, prefix: str) -> None:
    import rattler

    virtual = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], [package], virtual_packages=virtual)
    await rattler.install(records, target_prefix=prefix, show_progress=False)


if __name__ == "__main__":
    asyncio.run(_install(*sys.argv[1:]))
    os._exit(0)  # py-rattler can crash while the interpreter shuts down
