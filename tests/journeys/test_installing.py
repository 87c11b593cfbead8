"""What a user installs runs outside the checkout, with no `temporal` and nothing cached."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.graphs import ROOT

pytestmark = pytest.mark.slow


def pip(*args):
    subprocess.run([sys.executable, "-m", "pip", "--quiet", *map(str, args)], check=True)


def built_wheel(folder):
    pip("wheel", "--no-deps", "--wheel-dir", folder, ROOT)
    return next(folder.glob("*.whl"))


def git_url(folder):
    return f"git+{ROOT.as_uri()}"


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """A bare virtualenv. The two installs share it, since dependencies take most of the time."""
    folder = tmp_path_factory.mktemp("venv")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    yield folder / "bin" / "python"
    shutil.rmtree(folder)


@pytest.mark.parametrize("source", [built_wheel, git_url])
def test_the_shipped_graphs_run_from_an_install(app, python, source, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    pip("--python", python, "uninstall", "--yes", "smythe-temporal")
    pip("--python", python, "install", "--no-compile", source(app.folder))
    path = [each for each in os.get_exec_path() if not Path(each, "temporal").exists()]
    app.env = {k: v for k, v in app.env.items() if not k.startswith(("PYTHON", "ANTHROPIC_"))}
    app.env |= {"PATH": os.pathsep.join(path), "HOME": str(app.folder / "user")}
    app.env |= {"XDG_CACHE_HOME": str(app.folder / "user" / ".cache")}
    installed = {"command": python.with_name("smythe-temporal"), "seconds": 300}

    done = app.call("run", "acquisition", "--model", "offline", **installed)
    assert done.returncode == 0 and "Installing Temporal's server" in done.stderr, done.stderr
    assert done.stdout.startswith("[offline") and "memo: completed" in done.stderr

    app.ok("init", "credit-memo", **installed)
    own_code = ["--app", "activities.app:swarm", "--model", "offline", "--yes"]
    assert app.ok("run", "credit-memo.yaml", *own_code, **installed).startswith("Filed as")
    app.crash()
    shutil.rmtree(app.folder / "user")
